package controlplane

import (
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Settings holds the settings of the three static pods.
type Settings struct {
	APIServer, ControllerManager, Scheduler Component
	KubeadmFeatureGates                     map[string]bool
	Encryption                              EncryptionSettings
	// HidesClusterInfo takes away the right of anyone to read the ConfigMap cluster-info.
	HidesClusterInfo bool
	// TokenFile holds static tokens, if it is set.
	TokenFile string
	Issuer    Issuer `json:",omitzero"`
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
	// RefusesProbes says that an authentication file closes the health endpoints to anonymous requests.
	RefusesProbes bool
}

// mount gives the component a path of its host, unless the inventory's own volumes have one there.
func (s *Component) mount(r *spec.Reader, name, hostPath string) {
	if !slices.ContainsFunc(slices.Concat(s.Volumes, apiServerVolumes.Get(r)), func(v spec.Volume) bool { return path.Clean(v.MountPath) == hostPath }) {
		s.Volumes = append(s.Volumes, spec.Volume{Name: name, HostPath: hostPath, MountPath: hostPath, ReadOnly: true})
	}
}

// givenByHand reports whether the inventory's extra arguments or patches give the API server a flag that begins so.
func givenByHand(r *spec.Reader, c *spec.Cluster, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool {
		named := func(flag string) bool { return strings.HasPrefix(flag, prefix) }
		return slices.ContainsFunc(slices.Collect(maps.Keys(apiServerArgs.Get(r))), named) ||
			slices.ContainsFunc(c.Patches, func(f spec.File) bool { return bytes.Contains(f.Content, []byte("--"+prefix)) })
	})
}

// fields is a part of a configuration file.
type fields = map[string]vars.Value

// document returns a configuration file of that kind.
func document(r *spec.Reader, apiVersion, kind string, body fields) []byte {
	return r.YAML(typed(apiVersion, kind, body))
}

func typed(apiVersion, kind string, body fields) vars.Value {
	body["apiVersion"], body["kind"] = vars.ValueOf(apiVersion), vars.ValueOf(kind)
	return vars.ValueOf(body)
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
	c.PatchesDir, c.Patches = readPatches(r, c)
	cp := Settings{
		APIServer:           readComponent(r, c, apiServer, withCloud(c, readAPIServer(r, c))),
		ControllerManager:   readComponent(r, c, manager, withCloud(c, controllerManager(c))),
		Scheduler:           readComponent(r, c, scheduler, Component{Args: map[string]string{}}),
		KubeadmFeatureGates: kubeadmGates.Get(r),
		HidesClusterInfo:    removeAnonymous.Get(r),
		Issuer:              readIssuer(r),
		TokenFile:           readTokenFile(r),
	}
	checkStartable(r, c, cp)
	checkCiphers(r)
	cp.Encryption = encryptionSettings(r, c, cp)
	// A running cluster is spared the pod ranges that its Nodes have never had.
	const allocate = "allocate-node-cidrs"
	allocates := allocateRanges.Get(r)
	if !allocates && c.Network.NodeRanges {
		r.Refuse(fmt.Sprintf("is false, but %s takes the pods' addresses from each Node's range", c.Network.Plugin), "set true", allocateRanges)
	}
	if args := cp.ControllerManager.Args; (!allocates || r.LiveNetwork().NoNodeRanges) && args[allocate] == "" {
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
	if c.VerifiesKubelets {
		s.Args["kubelet-certificate-authority"] = layout.KubePair(c.Paths, "ca").Cert
	}
	readAuthentication(r, c, &s)
	readAuthorization(r, c, &s)
	readAdmission(r, c, &s)
	readAudit(r, c, &s)
	readTracing(r, c, &s)
	return s
}

func controllerManager(c *spec.Cluster) Component {
	args := map[string]string{"configure-cloud-routes": "false"}
	for _, f := range c.Network.Families() {
		// With IPv6, kubeadm reads only the flag of each family.
		family := vars.If(c.Network.IPv6().Used(), vars.If(f.Is6(), "-ipv6", "-ipv4"), "")
		args["node-cidr-mask-size"+family] = strconv.Itoa(f.NodePrefix)
	}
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
