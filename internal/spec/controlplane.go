package spec

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spray/spray/internal/release"
)

// ControlPlane holds the settings of the three static pods.
type ControlPlane struct {
	APIServer, ControllerManager, Scheduler Component
	KubeadmFeatureGates                     map[string]bool
	Patches                                 []File // kubeadm patches, in PatchesDir
	PatchesDir                              string
	CertValidity, CAValidity                time.Duration
	Encryption                              Encryption
	Cloud                                   Cloud
	// ApproveServing has the control planes approve the serving certificates of kubelets that rotate them.
	ApproveServing bool
}

// Component is what one static pod gets on top of kubeadm's own settings.
type Component struct {
	Args    map[string]string
	Volumes []Volume
	Files   []File // that Args refer to, such as an audit policy
	// Kept are those of Args that come from the cluster's earlier installer.
	Kept map[string]string
}

// Volume is a host path mounted into a static pod.
type Volume struct {
	Name, HostPath, MountPath string
	ReadOnly                  bool
}

// program holds the variables that each of the three static pods has.
type program struct {
	name    string
	flags   []binding
	gates   *variable[map[string]bool]
	args    *variable[map[string]string]
	volumes *variable[[]Volume]
}

func (r *reader) controlPlane(c *Cluster) ControlPlane {
	cloud := r.cloud(c)
	cp := ControlPlane{
		APIServer:           r.component(c, program{release.APIServer, apiServerFlags, apiServerGates, apiServerArgs, apiServerVolumes}, cloud.addTo(r.apiServer(c), c.Paths)),
		ControllerManager:   r.component(c, program{release.ControllerManager, controllerFlags, controllerGates, controllerArgs, controllerVolumes}, cloud.addTo(controllerManager(c, cloud), c.Paths)),
		Scheduler:           r.component(c, program{release.Scheduler, schedulerFlags, schedulerGates, schedulerArgs, schedulerVolumes}, Component{Args: map[string]string{}}),
		KubeadmFeatureGates: kubeadmGates.get(r),
		CertValidity:        certValidity.get(r),
		CAValidity:          caValidity.get(r),
		Cloud:               cloud,
		ApproveServing:      approveServing.get(r),
	}
	cp.PatchesDir, cp.Patches = r.patches(c)
	r.checkStartable(c, cp)
	r.checkCiphers()
	cp.Encryption = r.encryption(c, cp)
	if cp.CertValidity > cp.CAValidity {
		r.refuse("certificates would outlast their authority", "keep kube_cert_validity_period below kube_ca_cert_validity_period", certValidity.declaration, caValidity.declaration)
	}
	return cp
}

// component adds to base what all three programs take.
func (r *reader) component(c *Cluster, p program, base Component) Component {
	args := base.Args
	maps.Copy(args, bound(r, p.flags))
	args["profiling"] = strconv.FormatBool(profiling.get(r))
	setList(args, "tls-cipher-suites", tlsCiphers.get(r))
	if version := tlsMinVersion.get(r); version != "" {
		args["tls-min-version"] = version
	}
	base.Kept = r.keepFlags(c, p.name, args, keepableFlags(p, args))
	// The scheduler and the controller manager serve TLS from 1.13.
	if p.name != release.APIServer && !c.Release.Kubernetes.AtLeast(1, 13) {
		maps.DeleteFunc(args, func(name, _ string) bool { return name == "bind-address" || strings.HasPrefix(name, "tls-") })
	}

	gates, gatesVar := r.gates(p.gates)
	r.suit(c.Release.CheckFeatureGates(gates), gatesVar)
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(gates)) {
		pairs = append(pairs, fmt.Sprintf("%s=%t", name, gates[name]))
	}
	setList(args, "feature-gates", pairs)

	extra := p.args.get(r)
	r.suit(c.Release.CheckControlPlaneFlags(p.name, extra), p.args.declaration)
	for name, value := range extra {
		if owner, owned := ownedFlags[p.name][name]; owned {
			r.refuse(fmt.Sprintf("sets %s, which the rest of the cluster has to agree with", name), "use "+owner.name, p.args.declaration)
		}
		if p.name == release.APIServer && name == "bind-address" && value != "0.0.0.0" && value != "::" {
			r.refuse("sets bind-address, but the API is also reached through 127.0.0.1", "use kube_apiserver_bind_address", p.args.declaration)
		}
		args[name] = r.hideLogin(value)
		delete(base.Kept, name)
	}
	if p.name == release.Scheduler && extra["config"] == "" {
		r.schedulerConfig(c, &base)
	}

	base.Volumes = append(base.Volumes, p.volumes.get(r)...)
	for i, v := range base.Volumes {
		if slices.ContainsFunc(base.Volumes[:i], func(o Volume) bool { return o.Name == v.Name || o.MountPath == v.MountPath }) {
			r.refuse(fmt.Sprintf("the volume %s at %s repeats another's name or mount path", v.Name, v.MountPath), "change or remove it", p.volumes.declaration)
		}
	}
	return base
}

// ownedFlags are those that a variable decides for more than the one program.
var ownedFlags = map[string]map[string]*declaration{
	release.APIServer: {
		"secure-port": apiPort.declaration, "service-cluster-ip-range": serviceRange.declaration, "advertise-address": nodeIP.declaration,
	},
	release.ControllerManager: {"cluster-cidr": podRange.declaration, "service-cluster-ip-range": serviceRange.declaration},
}

func setList(args map[string]string, name string, items []string) {
	if len(items) > 0 {
		args[name] = strings.Join(items, ",")
	}
}

func (r *reader) apiServer(c *Cluster) Component {
	s := Component{Args: map[string]string{
		"bind-address":             "0.0.0.0",
		"anonymous-auth":           strconv.FormatBool(anonymousAuth.get(r)),
		"service-node-port-range":  c.Network.NodePorts,
		"endpoint-reconciler-type": "lease",
		"storage-backend":          "etcd3",
	}}
	for _, flag := range c.Release.PromptShutdown {
		s.Args[flag.Name] = flag.Value
	}
	if low, high := portBounds(c.Network.NodePorts); low <= c.API.Port && c.API.Port <= high {
		r.warn(fmt.Sprintf("includes the API servers' port, %d, which a Service could then take", c.API.Port), "narrow it", nodePortRange.declaration, apiPort.declaration)
	}
	if modes := authorizationModes.get(r); !slices.Equal(modes, authorizationModes.preset) {
		if !slices.Contains(modes, "AlwaysAllow") && (!slices.Contains(modes, "Node") || !slices.Contains(modes, "RBAC")) {
			r.refuse("lacks Node or RBAC, and the cluster's own components need both", "add them", authorizationModes.declaration)
		}
		setList(s.Args, "authorization-mode", modes)
	}
	r.admission(c, s.Args)
	r.oidc(c, &s)
	r.audit(&s)
	return s
}

func (r *reader) admission(c *Cluster, args map[string]string) {
	// The flag replaces kubeadm's, and with it the one plugin that kubeadm turns on.
	const kubeadms = "NodeRestriction"
	on, off := admissionOn.get(r), admissionOff.get(r)
	r.suit(c.Release.CheckAdmissionPlugins(on), admissionOn.declaration)
	r.suit(c.Release.CheckAdmissionPlugins(off), admissionOff.declaration)
	for _, plugin := range on {
		if slices.Contains(off, plugin) {
			r.refuse(plugin+" is both enabled and disabled", "take it off one list", admissionOff.declaration, admissionOn.declaration)
		}
	}
	switch {
	case slices.Contains(off, kubeadms):
		args["enable-admission-plugins"] = strings.Join(on, ",")
	case len(on) > 0:
		args["enable-admission-plugins"] = strings.Join(sortedSet(append([]string{kubeadms}, on...)), ",")
	}
	setList(args, "disable-admission-plugins", off)
}

func (r *reader) oidc(c *Cluster, s *Component) {
	if !oidcEnabled.get(r) {
		return
	}
	issuer, client := oidcURL.get(r), oidcClient.get(r)
	if issuer == "" || client == "" {
		r.refuse("needs both kube_oidc_url and kube_oidc_client_id", "set them", oidcEnabled.declaration, oidcURL.declaration, oidcClient.declaration)
	}
	s.Args["oidc-issuer-url"], s.Args["oidc-client-id"] = issuer, client
	maps.Copy(s.Args, bound(r, oidcFlags))
	file := oidcCAFile.get(r)
	if pem := oidcCACert.get(r); pem != nil {
		file = cmp.Or(file, path.Join(c.Paths.Certs, "openid-ca.pem"))
		s.Files = append(s.Files, File{Path: file, Content: pem})
	}
	if file == "" {
		return
	}
	s.Args["oidc-ca-file"] = file
	// kubeadm mounts the certificate directory and the system's trust stores.
	mounted := []string{c.Paths.Certs, "/etc/ssl/certs", "/etc/ca-certificates", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates"}
	for _, v := range apiServerVolumes.get(r) {
		mounted = append(mounted, v.MountPath)
	}
	if !slices.ContainsFunc(mounted, func(dir string) bool { return inside(file, dir) }) {
		s.Volumes = append(s.Volumes, Volume{"oidc-ca", path.Dir(file), path.Dir(file), true})
	}
}

func controllerManager(c *Cluster, cloud Cloud) Component {
	args := map[string]string{"configure-cloud-routes": "false", "node-cidr-mask-size": strconv.Itoa(c.Network.NodePrefix)}
	if cloud.Provider != "" {
		args["cloud-provider"] = cloud.Provider
	}
	return Component{Args: args}
}
