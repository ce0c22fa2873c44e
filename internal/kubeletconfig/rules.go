package kubeletconfig

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/kubelet/config/v1beta1"

	"github.com/spray/spray/internal/vars"
)

// Check returns the reasons for which a kubelet would not start with c, whatever its host is like.
// Absent fields count with the kubelet's defaults.
func Check(c *v1beta1.KubeletConfiguration) []Problem {
	r := rules{c: c}
	for _, check := range []func(){r.ranges, r.choices, r.images, r.reservations, r.enforcement, r.eviction, r.shutdown, r.files, r.gates} {
		check()
	}
	return r.problems
}

type rules struct {
	c        *v1beta1.KubeletConfiguration
	problems []Problem
}

// refuse records a problem if broken holds. fields are separated by spaces.
func (r *rules) refuse(broken bool, fields, cause, fix string) {
	if broken {
		r.problems = append(r.problems, Problem{strings.Fields(fields), cause, fix})
	}
}

func or[T int32 | bool](p *T, fallback T) T {
	if p == nil {
		return fallback
	}
	return *p
}

func (r *rules) ranges() {
	const most = 1<<31 - 1
	c := r.c
	for _, f := range []struct {
		name            string
		value, from, to int32
	}{
		{"port", c.Port, 0, 65535}, {"readOnlyPort", c.ReadOnlyPort, 0, 65535}, {"healthzPort", or(c.HealthzPort, 0), 0, 65535},
		{"oomScoreAdj", or(c.OOMScoreAdj, 0), -1000, 1000},
		{"imageGCHighThresholdPercent", or(c.ImageGCHighThresholdPercent, 0), 0, 100},
		{"imageGCLowThresholdPercent", or(c.ImageGCLowThresholdPercent, 0), 0, 100},
		{"iptablesMasqueradeBit", or(c.IPTablesMasqueradeBit, 0), 0, 31}, {"iptablesDropBit", or(c.IPTablesDropBit, 0), 0, 31},
		{"maxPods", c.MaxPods, 0, most}, {"podsPerCore", c.PodsPerCore, 0, most},
		{"eventRecordQPS", or(c.EventRecordQPS, 0), 0, most}, {"eventBurst", c.EventBurst, 0, most},
		{"kubeAPIQPS", or(c.KubeAPIQPS, 0), 0, most}, {"kubeAPIBurst", c.KubeAPIBurst, 0, most},
		{"registryPullQPS", or(c.RegistryPullQPS, 0), 0, most}, {"registryBurst", c.RegistryBurst, 0, most},
		{"nodeLeaseDurationSeconds", c.NodeLeaseDurationSeconds, 0, most}, {"nodeStatusMaxImages", or(c.NodeStatusMaxImages, 0), -1, most},
		{"maxParallelImagePulls", or(c.MaxParallelImagePulls, 1), 1, most},
		{"containerLogMaxFiles", or(c.ContainerLogMaxFiles, 2), 2, most}, {"containerLogMaxWorkers", or(c.ContainerLogMaxWorkers, 1), 1, most},
	} {
		fix := fmt.Sprintf("give %d to %d", f.from, f.to)
		if f.to == most {
			fix = fmt.Sprintf("give at least %d", f.from)
		}
		r.refuse(f.value < f.from || f.value > f.to, f.name, fmt.Sprintf("%s cannot be %d", f.name, f.value), fix)
	}
	r.refuse(c.RunOnce, "runOnce", "runOnce makes the kubelet exit", "remove it")
	for _, address := range c.ClusterDNS {
		_, err := netip.ParseAddr(address)
		r.refuse(err != nil, "clusterDNS", fmt.Sprintf("clusterDNS holds %q", address), "give IP addresses")
	}
}

func (r *rules) choices() {
	c := r.c
	for _, f := range []struct{ name, value, allowed string }{
		{"hairpinMode", c.HairpinMode, "promiscuous-bridge hairpin-veth none"},
		{"cgroupDriver", c.CgroupDriver, "systemd cgroupfs"},
		{"cpuManagerPolicy", c.CPUManagerPolicy, "none static"},
		{"memoryManagerPolicy", c.MemoryManagerPolicy, "None Static"},
		{"topologyManagerPolicy", c.TopologyManagerPolicy, "none best-effort restricted single-numa-node"},
		{"topologyManagerScope", c.TopologyManagerScope, "container pod"},
		{"tlsMinVersion", c.TLSMinVersion, "VersionTLS10 VersionTLS11 VersionTLS12 VersionTLS13"},
		{"authorization", string(c.Authorization.Mode), "Webhook AlwaysAllow"},
		{"memorySwap", c.MemorySwap.SwapBehavior, "NoSwap LimitedSwap UnlimitedSwap"},
		{"configMapAndSecretChangeDetectionStrategy", string(c.ConfigMapAndSecretChangeDetectionStrategy), "Watch Cache Get"},
	} {
		allowed := strings.Fields(f.allowed)
		r.refuse(f.value != "" && !slices.Contains(allowed, f.value), f.name,
			fmt.Sprintf("%s cannot be %q", f.name, f.value), "give one of "+strings.Join(allowed, ", "))
	}
	for _, t := range c.RegisterWithTaints {
		bad := len(validation.IsQualifiedName(t.Key))+len(validation.IsValidLabelValue(t.Value)) > 0 ||
			!slices.Contains([]string{"NoSchedule", "PreferNoSchedule", "NoExecute"}, string(t.Effect))
		r.refuse(bad, "registerWithTaints", fmt.Sprintf("registerWithTaints holds %q", t.ToString()),
			"give a valid key and the effect NoSchedule, PreferNoSchedule or NoExecute")
	}
}

func (r *rules) images() {
	c := r.c
	low, high := or(c.ImageGCLowThresholdPercent, 80), or(c.ImageGCHighThresholdPercent, 85)
	r.refuse(low >= high, "imageGCLowThresholdPercent imageGCHighThresholdPercent",
		fmt.Sprintf("imageGCLowThresholdPercent (%d) is not below imageGCHighThresholdPercent (%d)", low, high), "set both; their defaults are 80 and 85")
	youngest, oldest := cmp.Or(c.ImageMinimumGCAge.Duration, 2*time.Minute), c.ImageMaximumGCAge.Duration
	r.refuse(oldest != 0 && oldest <= youngest, "imageMaximumGCAge imageMinimumGCAge",
		fmt.Sprintf("imageMaximumGCAge (%s) is not above imageMinimumGCAge (%s)", oldest, youngest), "raise it, or give 0s for no limit")
	r.refuse(or(c.MaxParallelImagePulls, 1) > 1 && or(c.SerializeImagePulls, false), "maxParallelImagePulls serializeImagePulls",
		"maxParallelImagePulls is above 1 while serializeImagePulls is true", "set serializeImagePulls to false")
}

func (r *rules) reservations() {
	c := r.c
	var cpu resource.Quantity
	for _, f := range []struct {
		name    string
		amounts map[string]string
	}{{"kubeReserved", c.KubeReserved}, {"systemReserved", c.SystemReserved}} {
		for _, key := range slices.Sorted(maps.Keys(f.amounts)) {
			r.refuse(!slices.Contains([]string{"cpu", "memory", "ephemeral-storage", "pid"}, key), f.name,
				fmt.Sprintf("%s cannot reserve %q", f.name, key), "give cpu, memory, ephemeral-storage or pid")
			q, err := resource.ParseQuantity(f.amounts[key])
			r.refuse(err != nil || q.Sign() < 0, f.name, fmt.Sprintf("%s.%s cannot be %q", f.name, key, f.amounts[key]), "give a quantity such as 100m or 512Mi")
			if key == "cpu" {
				cpu.Add(q)
			}
		}
	}
	r.refuse(c.CPUManagerPolicy == "static" && cpu.IsZero() && c.ReservedSystemCPUs == "", "cpuManagerPolicy",
		"the static cpuManagerPolicy needs reserved CPU", "reserve some in kubeReserved, systemReserved or reservedSystemCPUs")
	r.refuse(c.ReservedSystemCPUs != "" && c.KubeReservedCgroup+c.SystemReservedCgroup != "", "reservedSystemCPUs",
		"reservedSystemCPUs excludes kubeReservedCgroup and systemReservedCgroup", "use one or the other")
	r.refuse(c.SystemCgroups != "" && c.CgroupRoot == "", "systemCgroups", "systemCgroups needs cgroupRoot", "set cgroupRoot, such as to /")
	if c.MemoryManagerPolicy == "Static" {
		r.staticMemory()
	}
}

func (r *rules) staticMemory() {
	c := r.c
	threshold := c.EvictionHard["memory.available"]
	if c.EvictionHard == nil || or(c.MergeDefaultEvictionSettings, false) {
		threshold = cmp.Or(threshold, "100Mi")
	}
	var want, have resource.Quantity
	for _, amount := range []string{c.KubeReserved["memory"], c.SystemReserved["memory"], threshold} {
		q, err := resource.ParseQuantity(cmp.Or(amount, "0"))
		if err != nil {
			return // a percentage depends on the host, and anything else has been reported
		}
		want.Add(q)
	}
	for _, node := range c.ReservedMemory {
		have.Add(node.Limits["memory"])
	}
	r.refuse(have.Cmp(want) != 0, "reservedMemory memoryManagerPolicy",
		fmt.Sprintf("the Static memoryManagerPolicy needs reservedMemory to total %s, not %s", &want, &have),
		"make it the sum of kubeReserved, systemReserved and the hard eviction threshold")
}

func (r *rules) enforcement() {
	const field = "enforceNodeAllocatable"
	c, all := r.c, r.c.EnforceNodeAllocatable
	if all == nil {
		all = []string{"pods"}
	}
	cgroups := map[string][2]string{
		"kube-reserved":   {"kubeReservedCgroup", c.KubeReservedCgroup},
		"system-reserved": {"systemReservedCgroup", c.SystemReservedCgroup},
	}
	for i, entry := range all {
		base, compressible := strings.CutSuffix(entry, "-compressible")
		cgroup, reserved := cgroups[base]
		r.refuse(!reserved && entry != "pods" && entry != "none", field, fmt.Sprintf("%s cannot hold %q", field, entry), "give pods, kube-reserved, system-reserved or none")
		r.refuse(reserved && cgroup[1] == "", field, fmt.Sprintf("enforcing %s needs %s", entry, cgroup[0]), "set it")
		r.refuse(entry == "none" && len(all) > 1, field, field+" has none next to other entries", "keep one or the other")
		r.refuse(slices.Contains(all[:i], entry), field, fmt.Sprintf("%s has %s twice", field, entry), "remove one")
		r.refuse(compressible && slices.Contains(all, base), field, fmt.Sprintf("%s has both %s and %s", field, base, entry), "remove one")
	}
	r.refuse(!or(c.CgroupsPerQOS, true) && len(all) > 0, "cgroupsPerQOS "+field, field+" needs cgroupsPerQOS", "set "+field+" to []")
}

var signals = []string{
	"memory.available", "allocatableMemory.available", "pid.available", "nodefs.available", "nodefs.inodesFree",
	"imagefs.available", "imagefs.inodesFree", "containerfs.available", "containerfs.inodesFree",
}

func (r *rules) eviction() {
	c := r.c
	for _, f := range []struct {
		name   string
		values map[string]string
		valid  func(string) bool
		fix    string
	}{
		{"evictionHard", c.EvictionHard, isThreshold, "give a quantity such as 200Mi, or a percentage"},
		{"evictionSoft", c.EvictionSoft, isThreshold, "give a quantity such as 200Mi, or a percentage"},
		{"evictionMinimumReclaim", c.EvictionMinimumReclaim, isThreshold, "give a quantity such as 200Mi, or a percentage"},
		{"evictionSoftGracePeriod", c.EvictionSoftGracePeriod, isPeriod, "give a duration such as 1m30s"},
	} {
		for _, signal := range slices.Sorted(maps.Keys(f.values)) {
			if !slices.Contains(signals, signal) {
				fix := vars.Nearest(signal, signals, "give one of "+strings.Join(signals, ", "))
				r.refuse(true, f.name, fmt.Sprintf("%s has the unknown signal %q", f.name, signal), fix)
			}
			r.refuse(!f.valid(f.values[signal]), f.name, fmt.Sprintf("%s of %s cannot be %q", f.name, signal, f.values[signal]), f.fix)
		}
	}
	lacking := slices.DeleteFunc(slices.Sorted(maps.Keys(c.EvictionSoft)), func(signal string) bool { return c.EvictionSoftGracePeriod[signal] != "" })
	r.refuse(len(lacking) > 0, "evictionSoft", "evictionSoft has no evictionSoftGracePeriod for "+strings.Join(lacking, ", "),
		"give each signal a period there, such as 1m30s")
}

func isThreshold(text string) bool {
	if number, ok := strings.CutSuffix(text, "%"); ok {
		percent, err := strconv.ParseFloat(number, 64)
		return err == nil && percent >= 0 && percent <= 100
	}
	q, err := resource.ParseQuantity(text)
	return err == nil && q.Sign() >= 0
}

func isPeriod(text string) bool {
	d, err := time.ParseDuration(text)
	return err == nil && d >= 0
}

func (r *rules) shutdown() {
	const fields = "shutdownGracePeriodCriticalPods shutdownGracePeriod"
	all, critical := r.c.ShutdownGracePeriod.Duration, r.c.ShutdownGracePeriodCriticalPods.Duration
	r.refuse(critical > all, fields, fmt.Sprintf("shutdownGracePeriodCriticalPods (%s) exceeds shutdownGracePeriod (%s)", critical, all), "set both; the first is a part of the second")
	r.refuse(all != 0 && all < time.Second || critical != 0 && critical < time.Second, fields, "a shutdown grace period is under a second", "give 0s, or at least 1s")
	r.refuse(len(r.c.ShutdownGracePeriodByPodPriority) > 0 && all+critical != 0, "shutdownGracePeriodByPodPriority",
		"shutdownGracePeriodByPodPriority excludes shutdownGracePeriod and shutdownGracePeriodCriticalPods", "set those two to 0s")
}

func (r *rules) files() {
	c := r.c
	r.refuse(c.ContainerLogMonitorInterval != nil && c.ContainerLogMonitorInterval.Duration < 3*time.Second,
		"containerLogMonitorInterval", "containerLogMonitorInterval is under 3s", "give at least 3s")
	_, err := resource.ParseQuantity(cmp.Or(c.ContainerLogMaxSize, "0"))
	r.refuse(err != nil, "containerLogMaxSize", fmt.Sprintf("containerLogMaxSize cannot be %q", c.ContainerLogMaxSize), "give a quantity such as 10Mi")
	r.refuse(c.PodLogsDir != "" && (!path.IsAbs(c.PodLogsDir) || path.Clean(c.PodLogsDir) != c.PodLogsDir), "podLogsDir",
		fmt.Sprintf("podLogsDir cannot be %q", c.PodLogsDir), "give an absolute path with no trailing slash")
	r.refuse((c.TLSCertFile == "") != (c.TLSPrivateKeyFile == ""), "tlsCertFile tlsPrivateKeyFile",
		"only one of tlsCertFile and tlsPrivateKeyFile is set", "set both or neither")
}

// gates refuses a field whose feature gate is explicitly off. It ignores the gates' defaults, which move with the version.
func (r *rules) gates() {
	c := r.c
	for _, f := range []struct {
		name, gate string
		used       bool
	}{
		{"cpuCFSQuotaPeriod", "CustomCPUCFSQuotaPeriod", c.CPUCFSQuotaPeriod != nil && c.CPUCFSQuotaPeriod.Duration != 100*time.Millisecond},
		{"memorySwap", "NodeSwap", c.MemorySwap.SwapBehavior != ""},
		{"serverTLSBootstrap", "RotateKubeletServerCertificate", c.ServerTLSBootstrap},
		{"imageMaximumGCAge", "ImageMaximumGCAge", c.ImageMaximumGCAge.Duration != 0},
		{"enableSystemLogQuery", "NodeLogQuery", or(c.EnableSystemLogQuery, false)},
		{"shutdownGracePeriod", "GracefulNodeShutdown", c.ShutdownGracePeriod.Duration != 0},
	} {
		on, set := c.FeatureGates[f.gate]
		r.refuse(f.used && set && !on, f.name+" featureGates", fmt.Sprintf("%s needs the feature gate %s, which is off", f.name, f.gate), "turn the gate on, or unset the field")
	}
}
