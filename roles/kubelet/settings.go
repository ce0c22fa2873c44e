package kubelet

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/runtime"
)

// Settings holds one kubelet's settings, in the form that its version takes.
type Settings struct {
	// Flags are all of its arguments, each one "--name=value" or "--name".
	Flags []string
	// Kept are those of Flags that it had before spray. Ended would be kept too, but its version does not take them.
	Kept, Ended []string
	// Config is the whole KubeletConfiguration, as YAML.
	Config []byte
	// KeptFields is the part of it that comes from an earlier installer, as YAML.
	KeptFields []byte

	HealthPort            int // on 127.0.0.1
	RotateCertificates    bool
	RotateServing         bool
	ProtectKernelDefaults bool
	AllowCgroupV1         bool
	ResolvConf            string
	// Slice holds the units of the kubelet and of containerd. It is empty for systemd's usual one.
	Slice string
	// Enforced are the slices on which it enforces its reservations. It does not start unless they exist.
	Enforced   []string
	FailOnSwap bool
	// Wants are more units that start with it.
	Wants []string
	// ApproveServing has the control planes approve the serving certificates of kubelets that rotate them.
	ApproveServing bool
	// Allowed are the only addresses that it may talk to, or nil.
	Allowed []string
	// Cached holds the settings for when the DNS cache answers on the node. It is nil if no such switch is due.
	Cached *Settings
}

const (
	hostResolvConf     = "/etc/resolv.conf"
	resolvedResolvConf = "/run/systemd/resolve/resolv.conf"
)

// Of returns the settings of h's kubelet.
func Of(h *spec.Host) *Settings { return spec.Part[Settings](h) }

// reader reads one node's variables.
type reader struct {
	spec.HostReader
	c *spec.Cluster
	// files and results are shared by all nodes, most of which have the same input.
	files   map[string][]configField
	results map[string]*checkedConfig
}

// Configure reads and checks the settings of each node's kubelet.
func (Role) Configure(r *spec.Reader, c *spec.Cluster) {
	files, results := map[string][]configField{}, map[string]*checkedConfig{}
	for _, h := range r.Nodes() {
		reader{h, c, files, results}.configure()
		if later := *h.Host; h.PodDNS.Cache.IsValid() {
			later.PodDNS.Servers = []netip.Addr{h.PodDNS.Cache}
			reader{spec.HostReader{Reader: h.Reader, Host: &later}, c, files, results}.configure()
			Of(h.Host).Cached = Of(&later)
		}
		if h.Faulty(spec.KubeletVars) { // no renewal is left to a kubelet whose settings are in doubt
			Of(h.Host).RotateCertificates = false
		}
		for _, b := range kubeletFields {
			if b.Target == "healthzPort" || b.Target == "readOnlyPort" {
				v, _ := b.Read(h)
				port, _ := vars.Integer.Parse(v) // its own kind has checked it
				h.ClaimPort(port, b)
			}
		}
	}
	decideVerification(r, c)
}

// configField is one top-level field, and the variable that sets it; by is nil for spray's own defaults.
type configField struct {
	name  string
	value vars.Value
	by    vars.Var
}

func (h reader) configure() {
	r := h.Reader
	doubts := r.Doubted()
	s := spec.SetPart(h.Host, Settings{})
	own, versioned := h.Release.KubeletArgs(release.KubeletSettings{
		RuntimeEndpoint: h.Runtime.Endpoint,
		PauseImage:      h.Runtime.Pause,
		VolumePluginDir: kubeletPlugins.Get(r),
		AllowCgroupV1:   !kubeletCgroupV1.Get(r),
	})
	fields, flags := h.fields(versioned), h.customFlags()
	result := h.check(fields, flags, r.Doubted() == doubts)
	kept, ended := h.keptFlags(h.allFlags(own, flags), result)
	if len(kept) > 0 {
		flags = slices.Concat(kept, flags)
		result = h.check(fields, flags, r.Doubted() == doubts)
	}
	for _, f := range result.faults {
		if f.fatal {
			r.Refuse(f.cause, f.fix, f.by...)
		} else {
			r.Warn(f.cause, f.fix, f.by...)
		}
	}

	keptFields := s.KeptFields
	*s = result.Settings
	s.Flags, s.Ended, s.KeptFields = h.allFlags(own, flags), ended, keptFields
	for _, f := range kept {
		s.Kept = append(s.Kept, f.String())
	}
	if !result.hasAddress {
		// The field sorts first, so hosts that differ in nothing else share the rest of the file.
		s.Config = slices.Concat([]byte("address: "), vars.ValueOf(kubeletAddress.Or(r, spec.AddressText(h.IP))).JSON, []byte("\n"), result.Config)
	}
	s.ApproveServing, s.Allowed = approveServing.Get(h.ControlPlanes), h.allowedAddresses()
	s.Wants = wantedUnits.Get(r)
	h.checkFit(result)
}

// checkFit checks the settings in force against the rest of the host and the cluster.
func (h reader) checkFit(result *checkedConfig) {
	r := h.Reader
	if path.Clean(result.staticPods) != h.Paths.Manifests {
		r.Refuse("moves staticPodPath away from "+h.Paths.Manifests+", where the static pods are", "use kube_manifest_dir", result.sources("staticPodPath")...)
	}
	if h.Runtime.SystemdCgroup != (result.cgroupDriver == "systemd") {
		r.Refuse("gives the kubelet another cgroupDriver than containerd has", "use kubelet_cgroup_driver", result.sources("cgroupDriver")...)
	}
	n := h.c.Network
	for _, f := range n.Families() {
		_, _, prefix := f.Vars()
		if room := f.AddressesPerNode(); result.maxPods > room && !h.ControlPlanes.Doubts(prefix) {
			cause := fmt.Sprintf("%d pods do not fit a node's /%d, which has %d addresses", result.maxPods, f.NodePrefix, room)
			involved := append(result.sources("maxPods"), prefix)
			r.RefuseOrWarn(n.NodeRanges && (!r.Static || h.ControlPlanes.IsSet(prefix)), cause, "lower kubelet_max_pods, or "+prefix.Name, involved...)
		}
	}
}

// fields lists the settings in rising order of rank: defaults, kept ones, the whole file, variables, extra fields. It stores the kept
// ones in Settings.KeptFields.
func (h reader) fields(versioned release.KubeletFields) []configField {
	r, version := h.Reader, h.Release.Kubernetes
	var defaults, chosen []configField
	put := func(name string, v vars.Value, sources ...vars.Var) {
		if i := slices.IndexFunc(sources, r.IsSet); i >= 0 {
			chosen = append(chosen, configField{name, v, sources[i]})
		} else if span, _ := release.KubeletField(name); span.Has(version) {
			defaults = append(defaults, configField{name, v, nil})
		}
	}

	put("authentication", vars.Value{JSON: fmt.Appendf(nil, `{"anonymous":{"enabled":false},"webhook":{"enabled":%t},"x509":{"clientCAFile":%s}}`,
		kubeletAuthn.Get(r), vars.ValueOf(path.Join(h.Paths.Certs, "ca.crt")).JSON)}, kubeletAuthn)
	put("authorization", vars.ValueOf(map[string]string{"mode": vars.If(kubeletAuthz.Get(r), "Webhook", "AlwaysAllow")}), kubeletAuthz)
	put("staticPodPath", vars.ValueOf(h.Paths.Manifests))
	put("cgroupDriver", vars.ValueOf(vars.If(h.Runtime.SystemdCgroup, "systemd", "cgroupfs")), runtime.KubeletCgroupDriver, runtime.SystemdCgroup)
	put("clusterDomain", vars.ValueOf(h.c.DNS.Domain))
	put("resolvConf", vars.ValueOf(h.resolvConf()), spec.KubeletResolvConf)
	if len(h.PodDNS.Servers) > 0 {
		put("clusterDNS", vars.ValueOf(h.PodDNS.Servers))
	}
	if versioned.ContainerRuntimeEndpoint != "" {
		put("containerRuntimeEndpoint", vars.ValueOf(versioned.ContainerRuntimeEndpoint))
	}
	if versioned.FailCgroupV1 != nil {
		put("failCgroupV1", vars.ValueOf(versioned.FailCgroupV1), kubeletCgroupV1)
	}
	if span, _ := release.KubeletField("maxParallelImagePulls"); span.Has(version) {
		pulls := kubeletPulls.Get(r)
		put("maxParallelImagePulls", vars.ValueOf(pulls), kubeletPulls)
		if pulls > 1 {
			put("serializeImagePulls", vars.ValueOf(false), kubeletPulls)
		}
	}
	if gates, by := r.Gates(kubeletGates); len(gates) > 0 {
		put("featureGates", vars.ValueOf(gates), by)
	}
	if least := spec.TLSMinVersion.Get(r); least != "" {
		put("tlsMinVersion", vars.ValueOf(least), spec.TLSMinVersion)
	}
	if suites := spec.TLSCiphers.Get(r); len(suites) > 0 {
		put("tlsCipherSuites", vars.ValueOf(suites), spec.TLSCiphers)
	}
	for _, b := range kubeletFields {
		// In 1.20 a graceful shutdown needs a feature gate.
		if v, set := b.Read(r); !v.Blank() && (set || version.AtLeast(1, 21) || !strings.HasPrefix(b.Target, "shutdown")) {
			put(b.Target, v, b)
		}
	}
	if limits := planeEviction.Get(r); h.ControlPlane && len(limits) > 0 {
		put("evictionHard", vars.ValueOf(limits), planeEviction)
	}
	if cgroup, by := h.ownCgroup(); cgroup != "" {
		put("kubeletCgroups", vars.ValueOf(cgroup), by...)
	}
	if v := h.swap(); !v.Blank() {
		put("memorySwap", v, swapBehavior)
	}
	if v, stated := h.tracing(); stated {
		put("tracing", v, tracingOn)
	}
	keptAmounts := kubeletconfig.Document{}
	for _, res := range reservations {
		amounts, kept, sources := h.reserved(res)
		if len(amounts) > 0 {
			put(res.field, vars.ValueOf(amounts), sources...)
		}
		if kept != nil {
			keptAmounts[res.field] = vars.ValueOf(kept).JSON
		}
		if res.enabled.Get(r) {
			put(res.field+"Cgroup", vars.ValueOf(res.cgroup.Get(r)), res.cgroup, res.slice, res.enabled)
		}
	}

	file, extra := h.fileFields(), extraFields(kubeletExtra.Get(r), kubeletExtra)
	if more := cgroupfsExtra.Get(r); !h.Runtime.SystemdCgroup {
		extra = append(extra, extraFields(more, cgroupfsExtra)...)
	}
	if h.Worker {
		extra = append(extra, extraFields(kubeletWorkerExtra.Get(r), kubeletWorkerExtra)...)
	}
	if on, stated := h.servesSigned(slices.Concat(file, extra)); stated {
		put("serverTLSBootstrap", vars.ValueOf(on), rotateServing)
	}
	given := slices.Concat(file, chosen, extra)
	kept := h.keptFields(defaults, given)
	for _, name := range slices.Sorted(maps.Keys(kept)) {
		defaults = append(defaults, configField{name, vars.Value{JSON: kept[name]}, nil})
	}
	if maps.Copy(kept, keptAmounts); len(kept) > 0 {
		Of(h.Host).KeptFields = r.YAML(vars.ValueOf(kept))
	}
	return append(defaults, given...)
}

func extraFields(values map[string]vars.Value, by vars.Var) (fields []configField) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		fields = append(fields, configField{name, values[name], by})
	}
	return fields
}

// reserved returns a reservation's amounts, and the variables behind them. kept is
// the part that comes from an earlier installer, and nil if that makes no difference.
func (h reader) reserved(res reservation) (amounts, kept map[string]string, sources []vars.Var) {
	kept, known := h.keptAmounts(res)
	amounts, given := map[string]string{}, map[string]string{}
	for _, a := range res.amounts {
		from := a.amount
		if h.ControlPlane && h.IsSet(a.controlPlane) {
			from = a.controlPlane
		}
		// Process IDs can be reserved from 1.15.
		amount, set := from.Lookup(h)
		if amount != "" && (set || a.resource != "pid" || h.Release.Kubernetes.AtLeast(1, 15)) {
			amounts[a.resource], sources = amount, append(sources, from)
		}
		if set {
			given[a.resource] = amount
			delete(kept, a.resource)
		}
	}
	if maps.Copy(given, kept); !known || len(settings.Changes("", given, amounts)) == 0 {
		return amounts, nil, sources
	}
	return given, kept, sources
}

func (h reader) fileFields() []configField {
	name := kubeletFile.Get(h)
	if name == "" {
		return nil
	}
	name = h.Source.LocalPath(name)
	if fields, known := h.files[name]; known {
		return fields
	}
	var doc kubeletconfig.Document
	data, err := h.Source.ReadFile(name)
	if err == nil {
		if doc, err = kubeletconfig.Parse(data); err != nil {
			err = fmt.Errorf("%s: %w", name, err)
		}
	}
	if err != nil {
		h.Refuse(err.Error(), "name a KubeletConfiguration on this machine", kubeletFile)
		return nil
	}
	values := map[string]vars.Value{}
	for field, raw := range doc {
		values[field] = vars.Value{JSON: raw}
	}
	h.files[name] = extraFields(values, kubeletFile)
	return h.files[name]
}

// resolvConf returns the kubelet's resolv.conf. It avoids a loopback resolver, which in a pod is the pod itself: CoreDNS would loop.
func (h reader) resolvConf() string {
	if h.PodDNS.ResolvConf != "" {
		return h.PodDNS.ResolvConf
	}
	remote := func(ip netip.Addr) bool { return !ip.IsLoopback() }
	if given := spec.KubeletResolvConf.Get(h); given != "" || h.Facts == nil || slices.ContainsFunc(h.Facts.Resolvers, remote) {
		return cmp.Or(given, hostResolvConf)
	}
	if len(h.Facts.Resolvers) > 0 && slices.ContainsFunc(h.Facts.StubUpstreams, remote) {
		return resolvedResolvConf
	}
	if h.PodDNS.Forwarded {
		h.Warn("the host has no resolver other than a loopback one, so CoreDNS there has nowhere to forward to",
			"set upstream_dns_servers, or kube_resolv_conf to a file with real servers", spec.DNSUpstreams)
	}
	return hostResolvConf
}
