package spec

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
)

// Kubelet holds one kubelet's settings, in the form that its version takes.
type Kubelet struct {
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
	Enforced []string
}

const (
	hostResolvConf  = "/etc/resolv.conf"
	stubsResolvConf = "/run/systemd/resolve/resolv.conf"
)

// kubeletField is one top-level field, and the variable that sets it; by is nil for spray's own defaults.
type kubeletField struct {
	name  string
	value value
	by    *declaration
}

// kubeletInput is all that decides a kubelet's file, but for its address.
type kubeletInput struct {
	fields []kubeletField // later ones win
	flags  []kubeletFlag  // the operator's
}

func (h hostReader) configureKubelet(s *shared) {
	r := h.reader
	doubts := len(r.doubted)
	own, fields := h.Release.KubeletArgs(release.KubeletSettings{
		RuntimeEndpoint: h.Runtime.Endpoint,
		PauseImage:      h.Containerd.Pause,
		VolumePluginDir: kubeletPlugins.get(r),
		AllowCgroupV1:   !kubeletCgroupV1.get(r),
	})
	in := kubeletInput{h.kubeletFields(s, fields), h.customFlags()}
	result := h.checkKubelet(in, len(r.doubted) == doubts)
	kept, ended := h.keptFlags(h.kubeletFlags(s, own, in.flags), result)
	if len(kept) > 0 {
		in.flags = slices.Concat(kept, in.flags)
		result = h.checkKubelet(in, len(r.doubted) == doubts)
	}
	for _, f := range result.faults {
		if f.fatal {
			r.refuse(f.cause, f.fix, f.by...)
		} else {
			r.warn(f.cause, f.fix, f.by...)
		}
	}

	keptFields := h.Kubelet.KeptFields
	h.Kubelet = result.Kubelet
	h.Kubelet.Flags, h.Kubelet.Ended, h.Kubelet.KeptFields = h.kubeletFlags(s, own, in.flags), ended, keptFields
	for _, f := range kept {
		h.Kubelet.Kept = append(h.Kubelet.Kept, f.String())
	}
	if !result.hasAddress {
		// The field sorts first, so hosts that differ in nothing else share the rest of the file.
		h.Kubelet.Config = slices.Concat([]byte("address: "), valueOf(kubeletAddress.or(r, addressText(h.IP))).json, []byte("\n"), result.Config)
	}
	h.System.DisableSwap = result.failsOnSwap
	h.checkFit(s, result)
}

// checkFit checks the settings in force against the rest of the host and the cluster.
func (h hostReader) checkFit(s *shared, result *kubeletResult) {
	r := h.reader
	if path.Clean(result.staticPods) != h.Paths.Manifests {
		r.refuse("moves staticPodPath away from "+h.Paths.Manifests+", where the static pods are", "use kube_manifest_dir", result.sources("staticPodPath")...)
	}
	if h.Containerd.SystemdCgroup != (result.cgroupDriver == "systemd") {
		r.refuse("gives the kubelet another cgroupDriver than containerd has", "use kubelet_cgroup_driver", result.sources("cgroupDriver")...)
	}
	n := s.Network
	if room := 1<<(32-n.NodePrefix) - 2; result.maxPods > room && !s.all.doubted[nodePrefix.declaration] {
		cause := fmt.Sprintf("%d pods do not fit a node's /%d, which has %d addresses", result.maxPods, n.NodePrefix, room)
		involved := append(result.sources("maxPods"), nodePrefix.declaration)
		r.limit(n.Plugin == "flannel" && (!r.static || s.all.isSet(nodePrefix.declaration)), cause, "lower kubelet_max_pods, or kube_network_node_prefix", involved...)
	}
}

// kubeletFields lists the settings in rising order of rank: defaults, kept ones, the whole file, variables, extra fields.
// It notes the kept ones in h.Kubelet.
func (h hostReader) kubeletFields(s *shared, versioned release.KubeletFields) []kubeletField {
	r, version := h.reader, h.Release.Kubernetes
	var defaults, chosen []kubeletField
	put := func(name string, v value, sources ...*declaration) {
		if i := slices.IndexFunc(sources, r.isSet); i >= 0 {
			chosen = append(chosen, kubeletField{name, v, sources[i]})
		} else if span, _ := release.KubeletField(name); span.Has(version) {
			defaults = append(defaults, kubeletField{name, v, nil})
		}
	}

	put("authentication", value{json: fmt.Appendf(nil, `{"anonymous":{"enabled":false},"webhook":{"enabled":%t},"x509":{"clientCAFile":%s}}`,
		kubeletAuthn.get(r), valueOf(path.Join(h.Paths.Certs, "ca.crt")).json)}, kubeletAuthn.declaration)
	put("authorization", valueOf(map[string]string{"mode": choose(kubeletAuthz.get(r), "Webhook", "AlwaysAllow")}), kubeletAuthz.declaration)
	put("staticPodPath", valueOf(h.Paths.Manifests))
	put("cgroupDriver", valueOf(choose(h.Containerd.SystemdCgroup, "systemd", "cgroupfs")), kubeletDriver.declaration, systemdCgroup.declaration)
	put("clusterDomain", valueOf(s.DNS.Domain))
	put("resolvConf", valueOf(h.resolvConf(s)), kubeletResolvConf.declaration)
	if len(s.DNS.Resolvers) > 0 {
		put("clusterDNS", valueOf(s.DNS.Resolvers))
	}
	if versioned.ContainerRuntimeEndpoint != "" {
		put("containerRuntimeEndpoint", valueOf(versioned.ContainerRuntimeEndpoint))
	}
	if versioned.FailCgroupV1 != nil {
		put("failCgroupV1", valueOf(versioned.FailCgroupV1), kubeletCgroupV1.declaration)
	}
	if span, _ := release.KubeletField("maxParallelImagePulls"); span.Has(version) {
		pulls := kubeletPulls.get(r)
		put("maxParallelImagePulls", valueOf(pulls), kubeletPulls.declaration)
		if pulls > 1 {
			put("serializeImagePulls", valueOf(false), kubeletPulls.declaration)
		}
	}
	if gates, by := r.gates(kubeletGates); len(gates) > 0 {
		put("featureGates", valueOf(gates), by)
	}
	if least := tlsMinVersion.get(r); least != "" {
		put("tlsMinVersion", valueOf(least), tlsMinVersion.declaration)
	}
	if suites := tlsCiphers.get(r); len(suites) > 0 {
		put("tlsCipherSuites", valueOf(suites), tlsCiphers.declaration)
	}
	for _, b := range kubeletFields {
		// In 1.20 a graceful shutdown needs a feature gate.
		if v, set := b.read(r); !v.blank() && (set || version.AtLeast(1, 21) || !strings.HasPrefix(b.target, "shutdown")) {
			put(b.target, v, b.declaration)
		}
	}
	keptAmounts := kubeletconfig.Document{}
	for _, res := range reservations {
		amounts, kept, sources := h.reserved(res)
		if len(amounts) > 0 {
			put(res.field, valueOf(amounts), sources...)
		}
		if kept != nil {
			keptAmounts[res.field] = valueOf(kept).json
		}
		if res.enabled.get(r) {
			put(res.field+"Cgroup", valueOf(res.cgroup.get(r)), res.cgroup.declaration, res.enabled.declaration)
		}
	}

	given := slices.Concat(h.fileFields(), chosen, extraFields(kubeletExtra.get(r), kubeletExtra.declaration))
	if h.Worker {
		given = append(given, extraFields(kubeletWorkerExtra.get(r), kubeletWorkerExtra.declaration)...)
	}
	kept := h.keptFields(defaults, given)
	for _, name := range slices.Sorted(maps.Keys(kept)) {
		defaults = append(defaults, kubeletField{name, value{json: kept[name]}, nil})
	}
	if maps.Copy(kept, keptAmounts); len(kept) > 0 {
		h.Kubelet.KeptFields = r.yaml(valueOf(kept))
	}
	return append(defaults, given...)
}

func extraFields(values map[string]value, by *declaration) []kubeletField {
	var fields []kubeletField
	for _, name := range slices.Sorted(maps.Keys(values)) {
		fields = append(fields, kubeletField{name, values[name], by})
	}
	return fields
}

// reserved returns a reservation's amounts, and the variables behind them. kept is
// the part that comes from an earlier installer, and nil if that makes no difference.
func (h hostReader) reserved(res reservation) (amounts, kept map[string]string, sources []*declaration) {
	kept, known := h.keptAmounts(res)
	amounts, given := map[string]string{}, map[string]string{}
	for _, a := range res.amounts {
		from := a.amount
		if h.ControlPlane && h.isSet(a.controlPlane.declaration) {
			from = a.controlPlane
		}
		// Process IDs can be reserved from 1.15.
		amount, set := from.lookup(h.reader)
		if amount != "" && (set || a.resource != "pid" || h.Release.Kubernetes.AtLeast(1, 15)) {
			amounts[a.resource], sources = amount, append(sources, from.declaration)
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

func (h hostReader) fileFields() []kubeletField {
	name := kubeletFile.get(h.reader)
	if name == "" {
		return nil
	}
	name = h.source.localPath(name)
	if fields, known := h.kubeletFiles[name]; known {
		return fields
	}
	var doc kubeletconfig.Document
	data, err := os.ReadFile(name)
	if err == nil {
		if doc, err = kubeletconfig.Parse(data); err != nil {
			err = fmt.Errorf("%s: %w", name, err)
		}
	}
	if err != nil {
		h.refuse(err.Error(), "name a KubeletConfiguration on this machine", kubeletFile.declaration)
		return nil
	}
	values := map[string]value{}
	for field, raw := range doc {
		values[field] = value{json: raw}
	}
	h.kubeletFiles[name] = extraFields(values, kubeletFile.declaration)
	return h.kubeletFiles[name]
}

// resolvConf keeps a loopback resolver from pods, where it would be the pod itself, and CoreDNS would loop.
func (h hostReader) resolvConf(s *shared) string {
	if s.DNS.upstreamFile != "" {
		return s.DNS.upstreamFile
	}
	remote := func(ip netip.Addr) bool { return !ip.IsLoopback() }
	if given := kubeletResolvConf.get(h.reader); given != "" || h.Facts == nil || slices.ContainsFunc(h.Facts.Resolvers, remote) {
		return cmp.Or(given, hostResolvConf)
	}
	if len(h.Facts.Resolvers) > 0 && slices.ContainsFunc(h.Facts.StubUpstreams, remote) {
		return stubsResolvConf
	}
	if s.DNS.CoreDNS && len(s.DNS.Upstreams) == 0 {
		h.warn("the host has no resolver other than a loopback one, so CoreDNS there has nowhere to forward to",
			"set upstream_dns_servers, or kube_resolv_conf to a file with real servers", dnsUpstreams.declaration)
	}
	return hostResolvConf
}
