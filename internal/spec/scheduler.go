package spec

import (
	"maps"
	"path"
	"slices"

	"github.com/spray/spray/internal/release"
)

var (
	records = listOf("a list of maps", anyMap)

	schedulerProfiles  = declare(controlVars, records, "kube_scheduler_profiles", "", "The `profiles` of the scheduler's configuration file. Needs Kubernetes 1.19.")
	schedulerExtenders = declare(controlVars, records, "kube_scheduler_extenders", "", "The `extenders` of the scheduler's configuration file.")
	schedulerFields    = declare(controlVars, anyMap, "kube_scheduler_config_extra_opts", "", "More top-level fields of the scheduler's configuration file.")
	schedulerClient    = declare(controlVars, anyMap, "kube_scheduler_client_conn_extra_opts", "", "More fields under `clientConnection` in the scheduler's configuration file.")
	schedulerElection  = declare(controlVars, anyMap, "kube_scheduler_leader_elect_extra_opts", "", "More fields under `leaderElection` in the scheduler's configuration file.")
)

// schedulerConfig gives the scheduler a configuration file, if the inventory has settings for one or the cluster came with one.
// No other scheduler gets one, since it then ignores several flags.
func (r *reader) schedulerConfig(c *Cluster, s *Component) {
	file := path.Join(c.Paths.Config, "kubescheduler-config.yaml")
	fields := map[string]value{}
	for name, v := range map[string]*variable[[]map[string]value]{"profiles": schedulerProfiles, "extenders": schedulerExtenders} {
		if list := v.get(r); len(list) > 0 {
			fields[name] = valueOf(list)
		}
	}
	extra, client, election := schedulerFields.get(r), schedulerClient.get(r), schedulerElection.get(r)
	asked := len(fields)+len(extra)+len(client)+len(election) > 0
	kept := slices.ContainsFunc(c.ControlPlanes(), func(h *Host) bool { return r.seen.Kept[h.Name].Flags[release.Scheduler]["config"] == file })
	api := release.SchedulerAPI(c.Release.Kubernetes)
	if asked && api == "" && r.knowsVersion() {
		r.refuse("needs Kubernetes 1.19", "name a file of your own as config in kube_kubeadm_scheduler_extra_args", schedulerProfiles.declaration,
			schedulerExtenders.declaration, schedulerFields.declaration, schedulerClient.declaration, schedulerElection.declaration)
	}
	if !asked && !kept || api == "" {
		return
	}

	connection := map[string]value{"kubeconfig": valueOf("/etc/kubernetes/scheduler.conf")}
	leader := map[string]value{"leaseDuration": valueOf("15s"), "renewDeadline": valueOf("10s")}
	for field, flag := range map[string]string{"leaseDuration": "leader-elect-lease-duration", "renewDeadline": "leader-elect-renew-deadline"} {
		if s.Args[flag] != "" {
			leader[field] = valueOf(s.Args[flag])
		}
	}
	maps.Copy(connection, client)
	maps.Copy(leader, election)
	fields["apiVersion"], fields["kind"] = valueOf(api), valueOf("KubeSchedulerConfiguration")
	fields["clientConnection"], fields["leaderElection"], fields["enableProfiling"] = valueOf(connection), valueOf(leader), valueOf(profiling.get(r))
	maps.Copy(fields, extra)

	if s.Args["config"] = file; kept {
		s.Kept["config"] = file
	}
	s.Files = append(s.Files, File{Path: file, Content: r.yaml(valueOf(fields))})
	if !slices.ContainsFunc(schedulerVolumes.get(r), func(v Volume) bool { return v.MountPath == file }) {
		s.Volumes = append(s.Volumes, Volume{"kubescheduler-config", file, file, true})
	}
}
