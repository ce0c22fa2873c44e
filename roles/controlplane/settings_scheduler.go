package controlplane

import (
	"cmp"
	"maps"
	"path"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var (
	records = vars.ListOf("a list of maps", vars.AnyMap)

	schedulerProfiles  = vars.Declare(spec.ControlVars, records, "kube_scheduler_profiles", "", "The `profiles` of the scheduler's configuration file. Needs Kubernetes 1.19.")
	schedulerExtenders = vars.Declare(spec.ControlVars, records, "kube_scheduler_extenders", "", "The `extenders` of the scheduler's configuration file.")
	schedulerFields    = vars.Declare(spec.ControlVars, vars.AnyMap, "kube_scheduler_config_extra_opts", "", "More top-level fields of the scheduler's configuration file.")
	schedulerClient    = vars.Declare(spec.ControlVars, vars.AnyMap, "kube_scheduler_client_conn_extra_opts", "", "More fields under `clientConnection` in the scheduler's configuration file.")
	schedulerElection  = vars.Declare(spec.ControlVars, vars.AnyMap, "kube_scheduler_leader_elect_extra_opts", "", "More fields under `leaderElection` in the scheduler's configuration file.")
)

// asYAML reads each text that spells a number, a boolean, a list or a map as that, since Kubespray pastes these values into the file.
func asYAML(given fields) fields {
	read := fields{}
	for name, v := range given {
		read[name] = v
		if text, _ := v.Scalar(); v.IsText() {
			if data, err := yaml.YAMLToJSON([]byte(text)); err == nil && !(vars.Value{JSON: data}).Blank() {
				read[name] = vars.Value{JSON: data}
			}
		}
	}
	return read
}

// checkProfiles reports profiles with which the scheduler would not start, or would leave the cluster's own pods pending.
func checkProfiles(r *spec.Reader) {
	const usual = "default-scheduler"
	profiles := schedulerProfiles.Get(r)
	var names []string
	for _, profile := range profiles {
		name, _ := profile["schedulerName"].Scalar()
		if name == "" && len(profiles) > 1 || slices.Contains(names, name) {
			r.Refuse("has several profiles, and not a name for each", "give each a schedulerName of its own", schedulerProfiles)
		}
		names = append(names, cmp.Or(name, usual))
	}
	if len(names) > 0 && !slices.Contains(names, usual) {
		r.Warn("has no profile "+usual+", so this scheduler places no pod that does not name one, not even CoreDNS's", "add {schedulerName: "+usual+"}", schedulerProfiles)
	}
}

// schedulerConfig gives the scheduler a configuration file, if the inventory has settings for one or the cluster came with one.
// No other scheduler gets one, since it then ignores several flags.
func schedulerConfig(r *spec.Reader, c *spec.Cluster, s *Component) {
	file := path.Join(c.Paths.Config, "kubescheduler-config.yaml")
	body := fields{}
	for name, v := range map[string]*vars.Variable[[]map[string]vars.Value]{"profiles": schedulerProfiles, "extenders": schedulerExtenders} {
		if list := v.Get(r); len(list) > 0 {
			body[name] = vars.ValueOf(list)
		}
	}
	extra, client, election := asYAML(schedulerFields.Get(r)), asYAML(schedulerClient.Get(r)), asYAML(schedulerElection.Get(r))
	checkProfiles(r)
	asked := len(body)+len(extra)+len(client)+len(election) > 0
	kept := slices.ContainsFunc(c.ControlPlanes(), func(h *spec.Host) bool { return r.Seen.Kept[h.Name].Flags[release.Scheduler]["config"] == file })
	api := release.SchedulerAPI(c.Release.Kubernetes)
	if asked && api == "" && r.KnowsVersion() {
		r.Refuse("needs Kubernetes 1.19", "name a file of your own as config in kube_kubeadm_scheduler_extra_args", schedulerProfiles,
			schedulerExtenders, schedulerFields, schedulerClient, schedulerElection)
	}
	if !asked && !kept || api == "" {
		return
	}

	connection := map[string]vars.Value{"kubeconfig": vars.ValueOf("/etc/kubernetes/scheduler.conf")}
	leader := map[string]vars.Value{
		"leaseDuration": vars.ValueOf(cmp.Or(s.Args["leader-elect-lease-duration"], "15s")),
		"renewDeadline": vars.ValueOf(cmp.Or(s.Args["leader-elect-renew-deadline"], "10s")),
	}
	maps.Copy(connection, client)
	maps.Copy(leader, election)
	body["apiVersion"], body["kind"] = vars.ValueOf(api), vars.ValueOf("KubeSchedulerConfiguration")
	body["clientConnection"], body["leaderElection"], body["enableProfiling"] = vars.ValueOf(connection), vars.ValueOf(leader), vars.ValueOf(profiling.Get(r))
	maps.Copy(body, extra)

	if s.Args["config"] = file; kept {
		s.Kept["config"] = file
	}
	s.Files = append(s.Files, spec.File{Path: file, Content: r.YAML(vars.ValueOf(body))})
	if !slices.ContainsFunc(schedulerVolumes.Get(r), func(v spec.Volume) bool { return v.MountPath == file }) {
		s.Volumes = append(s.Volumes, spec.Volume{Name: "kubescheduler-config", HostPath: file, MountPath: file, ReadOnly: true})
	}
}
