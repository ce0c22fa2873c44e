package controlplane

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Settings holds the settings of the three static pods.
type Settings struct {
	APIServer, ControllerManager, Scheduler Component
	KubeadmFeatureGates                     map[string]bool
	Encryption                              EncryptionSettings
}

// Of returns the settings of c's control plane.
func Of(c *spec.Cluster) *Settings { return spec.Part[Settings](c) }

// Component is what one static pod gets on top of kubeadm's own settings.
type Component struct {
	Args    map[string]string
	Volumes []spec.Volume
	Files   []spec.File // that Args refer to, such as an audit policy
	// Kept are those of Args that come from the cluster's earlier installer.
	Kept map[string]string
}

// program holds the variables that each of the three static pods has.
type program struct {
	name    string
	flags   []vars.Binding
	gates   *vars.Variable[map[string]bool]
	args    *vars.Variable[map[string]string]
	volumes *vars.Variable[[]spec.Volume]
}

// Configure reads the settings of the three static pods.
func (Role) Configure(r *spec.Reader, c *spec.Cluster) {
	apiServer := program{release.APIServer, apiServerFlags, apiServerGates, apiServerArgs, apiServerVolumes}
	manager := program{release.ControllerManager, controllerFlags, controllerGates, controllerArgs, controllerVolumes}
	scheduler := program{release.Scheduler, schedulerFlags, schedulerGates, schedulerArgs, schedulerVolumes}
	cp := Settings{
		APIServer:           readComponent(r, c, apiServer, withCloud(c, readAPIServer(r, c))),
		ControllerManager:   readComponent(r, c, manager, withCloud(c, controllerManager(c))),
		Scheduler:           readComponent(r, c, scheduler, Component{Args: map[string]string{}}),
		KubeadmFeatureGates: kubeadmGates.Get(r),
	}
	c.PatchesDir, c.Patches = readPatches(r, c)
	checkStartable(r, c, cp)
	checkCiphers(r)
	cp.Encryption = encryptionSettings(r, c, cp)
	// A running cluster is spared the pod ranges that its Nodes have never had.
	const allocate = "allocate-node-cidrs"
	if args := cp.ControllerManager.Args; r.LiveNetwork().NoNodeRanges && args[allocate] == "" {
		args[allocate] = "false"
	}
	spec.SetPart(c, cp)
}

// readComponent adds to base what all three programs take.
func readComponent(r *spec.Reader, c *spec.Cluster, p program, base Component) Component {
	args := base.Args
	maps.Copy(args, vars.Bound(r, p.flags))
	args["profiling"] = strconv.FormatBool(profiling.Get(r))
	setList(args, "tls-cipher-suites", spec.TLSCiphers.Get(r))
	if version := spec.TLSMinVersion.Get(r); version != "" {
		args["tls-min-version"] = version
	}
	base.Kept = keepFlags(r, c, p.name, args, keepableFlags(p, args))
	// The scheduler and the controller manager serve TLS from 1.13.
	if p.name != release.APIServer && !c.Release.Kubernetes.AtLeast(1, 13) {
		maps.DeleteFunc(args, func(name, _ string) bool { return name == "bind-address" || strings.HasPrefix(name, "tls-") })
	}

	gates, gatesVar := r.Gates(p.gates)
	r.ReportVersionProblems(c.Release.CheckFeatureGates(gates), gatesVar)
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(gates)) {
		pairs = append(pairs, fmt.Sprintf("%s=%t", name, gates[name]))
	}
	setList(args, "feature-gates", pairs)

	extra := p.args.Get(r)
	r.ReportVersionProblems(c.Release.CheckControlPlaneFlags(p.name, extra), p.args)
	for name, value := range extra {
		if owner, owned := ownedFlags[p.name][name]; owned {
			r.Refuse(fmt.Sprintf("sets %s, which the rest of the cluster has to agree with", name), "use "+owner.Decl().Name, p.args)
		}
		if p.name == release.APIServer && name == "bind-address" && value != "0.0.0.0" && value != "::" {
			r.Refuse("sets bind-address, but the API is also reached through 127.0.0.1", "use kube_apiserver_bind_address", p.args)
		}
		args[name] = r.HideLogin(value)
		delete(base.Kept, name)
	}
	if p.name == release.Scheduler && extra["config"] == "" {
		schedulerConfig(r, c, &base)
	}

	base.Volumes = append(base.Volumes, p.volumes.Get(r)...)
	for i, v := range base.Volumes {
		if slices.ContainsFunc(base.Volumes[:i], func(o spec.Volume) bool { return o.Name == v.Name || o.MountPath == v.MountPath }) {
			r.Refuse(fmt.Sprintf("the volume %s at %s repeats another's name or mount path", v.Name, v.MountPath), "change or remove it", p.volumes)
		}
	}
	return base
}

// ownedFlags are those that a variable decides for more than the one program.
var ownedFlags = map[string]map[string]vars.Var{
	release.APIServer: {
		"secure-port": spec.APIPort, "service-cluster-ip-range": spec.ServiceRange, "advertise-address": spec.NodeIP,
	},
	release.ControllerManager: {"cluster-cidr": spec.PodRange, "service-cluster-ip-range": spec.ServiceRange},
}

func setList(args map[string]string, name string, items []string) {
	if len(items) > 0 {
		args[name] = strings.Join(items, ",")
	}
}

func readAPIServer(r *spec.Reader, c *spec.Cluster) Component {
	s := Component{Args: map[string]string{
		"bind-address":             "0.0.0.0",
		"anonymous-auth":           strconv.FormatBool(anonymousAuth.Get(r)),
		"service-node-port-range":  c.Network.NodePorts,
		"endpoint-reconciler-type": "lease",
		"storage-backend":          "etcd3",
	}}
	for _, flag := range c.Release.PromptShutdown {
		s.Args[flag.Name] = flag.Value
	}
	if low, high := vars.PortBounds(c.Network.NodePorts); low <= c.API.Port && c.API.Port <= high {
		r.Warn(fmt.Sprintf("includes the API servers' port, %d, which a Service could then take", c.API.Port), "narrow it", spec.NodePortRange, spec.APIPort)
	}
	if modes := authorizationModes.Get(r); !slices.Equal(modes, authorizationModes.Preset) {
		if !slices.Contains(modes, "AlwaysAllow") && (!slices.Contains(modes, "Node") || !slices.Contains(modes, "RBAC")) {
			r.Refuse("lacks Node or RBAC, and the cluster's own components need both", "add them", authorizationModes)
		}
		setList(s.Args, "authorization-mode", modes)
	}
	readAdmission(r, c, s.Args)
	readOIDC(r, c, &s)
	readAudit(r, &s)
	return s
}

func readAdmission(r *spec.Reader, c *spec.Cluster, args map[string]string) {
	// The flag replaces kubeadm's, and with it the one plugin that kubeadm turns on.
	const kubeadmPlugin = "NodeRestriction"
	on, off := admissionOn.Get(r), admissionOff.Get(r)
	r.ReportVersionProblems(c.Release.CheckAdmissionPlugins(on), admissionOn)
	r.ReportVersionProblems(c.Release.CheckAdmissionPlugins(off), admissionOff)
	for _, plugin := range on {
		if slices.Contains(off, plugin) {
			r.Refuse(plugin+" is both enabled and disabled", "take it off one list", admissionOff, admissionOn)
		}
	}
	switch {
	case slices.Contains(off, kubeadmPlugin):
		args["enable-admission-plugins"] = strings.Join(on, ",")
	case len(on) > 0:
		args["enable-admission-plugins"] = strings.Join(vars.SortedSet(append([]string{kubeadmPlugin}, on...)), ",")
	}
	setList(args, "disable-admission-plugins", off)
}

func readOIDC(r *spec.Reader, c *spec.Cluster, s *Component) {
	if !oidcEnabled.Get(r) {
		return
	}
	issuer, client := oidcURL.Get(r), oidcClient.Get(r)
	if issuer == "" || client == "" {
		r.Refuse("needs both kube_oidc_url and kube_oidc_client_id", "set them", oidcEnabled, oidcURL, oidcClient)
	}
	s.Args["oidc-issuer-url"], s.Args["oidc-client-id"] = issuer, client
	maps.Copy(s.Args, vars.Bound(r, oidcFlags))
	file := oidcCAFile.Get(r)
	if pem := oidcCACert.Get(r); pem != nil {
		file = cmp.Or(file, path.Join(c.Paths.Certs, "openid-ca.pem"))
		s.Files = append(s.Files, spec.File{Path: file, Content: pem})
	}
	if file == "" {
		return
	}
	s.Args["oidc-ca-file"] = file
	// kubeadm mounts the certificate directory and the system's trust stores.
	mounted := []string{c.Paths.Certs, "/etc/ssl/certs", "/etc/ca-certificates", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates"}
	for _, v := range apiServerVolumes.Get(r) {
		mounted = append(mounted, v.MountPath)
	}
	if !slices.ContainsFunc(mounted, func(dir string) bool { return vars.Inside(file, dir) }) {
		s.Volumes = append(s.Volumes, spec.Volume{Name: "oidc-ca", HostPath: path.Dir(file), MountPath: path.Dir(file), ReadOnly: true})
	}
}

func controllerManager(c *spec.Cluster) Component {
	args := map[string]string{"configure-cloud-routes": "false", "node-cidr-mask-size": strconv.Itoa(c.Network.NodePrefix)}
	if c.Cloud.Provider != "" {
		args["cloud-provider"] = c.Cloud.Provider
	}
	return Component{Args: args}
}

// withCloud gives a component the in-tree cloud provider's flags and files. Its own extra arguments override these.
func withCloud(c *spec.Cluster, s Component) Component {
	for _, flag := range c.Cloud.Args(c.Paths) {
		s.Args[flag.Name] = flag.Value
	}
	for _, f := range c.Cloud.Files(c.Paths) {
		s.Files = append(s.Files, f)
		s.Volumes = append(s.Volumes, spec.Volume{Name: vars.If(f.Secret, "cloud-config", "openstackcacert"), HostPath: f.Path, MountPath: f.Path, ReadOnly: true})
	}
	return s
}

// standardAudit is the default audit policy. It keeps bodies out of the log where they could hold a credential.
const standardAudit = `
- level: None
  nonResourceURLs: ["/healthz*", "/livez*", "/readyz*", "/version"]
- level: None
  resources:
    - {group: "", resources: [events]}
    - {group: events.k8s.io, resources: [events]}
    - {group: coordination.k8s.io, resources: [leases]}
- level: Metadata
  omitStages: [RequestReceived]
  resources:
    - {group: "", resources: [secrets, configmaps, serviceaccounts/token]}
    - {group: authentication.k8s.io}
- level: Metadata
  omitStages: [RequestReceived]
  verbs: [get, list, watch]
- level: RequestResponse
  omitStages: [RequestReceived]
`

var auditLevel = vars.OneOf("None", "Metadata", "Request", "RequestResponse")

// auditRuleList takes the rules as a list, or as the text of one.
var auditRuleList = vars.Kind[[]vars.Value]{Name: "a list of audit rules", Parse: func(v vars.Value) ([]vars.Value, error) {
	if source, _ := v.Scalar(); v.IsText() {
		data, err := yaml.YAMLToJSON([]byte(source))
		if err != nil {
			return nil, &vars.ValueError{Cause: "is not YAML (" + err.Error() + ")", Fix: "give a list of audit rules"}
		}
		v = vars.Value{JSON: data}
	}
	return vars.ListOf("a list of audit rules", vars.RecordOf("an audit rule", func(rec *vars.Record) vars.Value {
		vars.Need(rec, "level", auditLevel)
		rec.Known = append(rec.Known, "users", "userGroups", "verbs", "resources", "namespaces", "nonResourceURLs", "omitStages", "omitManagedFields")
		return vars.ValueOf(rec.Fields)
	})).Parse(v)
}}

func readAudit(r *spec.Reader, s *Component) {
	if !auditEnabled.Get(r) {
		return
	}
	rules := auditRules.Get(r)
	if len(rules) == 0 {
		rules, _ = auditRuleList.Parse(vars.ValueOf(standardAudit))
	}
	policy, log := auditPolicy.Get(r), auditLog.Get(r)
	s.Files = append(s.Files, spec.File{Path: policy, Content: r.YAML(vars.ValueOf(map[string]json.RawMessage{
		"apiVersion": vars.ValueOf("audit.k8s.io/v1").JSON,
		"kind":       vars.ValueOf("Policy").JSON,
		"rules":      vars.ValueOf(rules).JSON,
	}))})
	s.Volumes = append(s.Volumes, spec.Volume{Name: "audit-policy", HostPath: path.Dir(policy), MountPath: path.Dir(policy), ReadOnly: true})
	s.Args["audit-policy-file"], s.Args["audit-log-path"] = policy, log
	if log != "-" {
		s.Volumes = append(s.Volumes, spec.Volume{Name: "audit-logs", HostPath: spec.AuditLogDir.Get(r), MountPath: path.Dir(log)})
		maps.Copy(s.Args, vars.Bound(r, auditFlags))
	}
}

// schedulerConfig gives the scheduler a configuration file, if the inventory has settings for one or the cluster came with one.
// No other scheduler gets one, since it then ignores several flags.
func schedulerConfig(r *spec.Reader, c *spec.Cluster, s *Component) {
	file := path.Join(c.Paths.Config, "kubescheduler-config.yaml")
	fields := map[string]vars.Value{}
	for name, v := range map[string]*vars.Variable[[]map[string]vars.Value]{"profiles": schedulerProfiles, "extenders": schedulerExtenders} {
		if list := v.Get(r); len(list) > 0 {
			fields[name] = vars.ValueOf(list)
		}
	}
	extra, client, election := schedulerFields.Get(r), schedulerClient.Get(r), schedulerElection.Get(r)
	asked := len(fields)+len(extra)+len(client)+len(election) > 0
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
	fields["apiVersion"], fields["kind"] = vars.ValueOf(api), vars.ValueOf("KubeSchedulerConfiguration")
	fields["clientConnection"], fields["leaderElection"], fields["enableProfiling"] = vars.ValueOf(connection), vars.ValueOf(leader), vars.ValueOf(profiling.Get(r))
	maps.Copy(fields, extra)

	if s.Args["config"] = file; kept {
		s.Kept["config"] = file
	}
	s.Files = append(s.Files, spec.File{Path: file, Content: r.YAML(vars.ValueOf(fields))})
	if !slices.ContainsFunc(schedulerVolumes.Get(r), func(v spec.Volume) bool { return v.MountPath == file }) {
		s.Volumes = append(s.Volumes, spec.Volume{Name: "kubescheduler-config", HostPath: file, MountPath: file, ReadOnly: true})
	}
}
