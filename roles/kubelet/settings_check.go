package kubelet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/internal/kubeletconfig"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/vars"
)

// checkedConfig is a checked kubelet file, and what follows from it together with the flags.
type checkedConfig struct {
	Settings
	hasAddress               bool
	maxPods                  int
	staticPods, cgroupDriver string
	faults                   []fault

	// setBy has the variable behind each top-level field.
	setBy map[string]vars.Var
}

type fault struct {
	cause, fix string
	by         []vars.Var
	fatal      bool
}

// check assembles and checks a configuration, once for all hosts with the same input. The rules across fields run only if it is
// complete. Later fields win, and flags are the operator's.
func (h reader) check(fields []configField, flags []customFlag, complete bool) *checkedConfig {
	var key strings.Builder
	key.WriteString(h.Release.Kubernetes.String() + vars.If(complete, "", "?"))
	for _, f := range fields {
		key.WriteString("\x00" + f.name)
		key.Write(f.value.JSON)
		if f.by != nil {
			key.WriteString(f.by.Decl().Name)
		}
	}
	for _, f := range flags {
		key.WriteString("\x00" + f.String() + f.by.Decl().Name)
	}
	result, known := h.results[key.String()]
	if !known {
		result = &checkedConfig{setBy: map[string]vars.Var{}}
		result.assemble(fields, flags, h.Release, h.KnowsVersion(), complete)
		h.results[key.String()] = result
	}
	return result
}

func (k *checkedConfig) assemble(fields []configField, flags []customFlag, rel release.Release, knowsVersion, complete bool) {
	reportVersion := func(found []release.Problem, by vars.Var) {
		for _, p := range found {
			if knowsVersion && by != nil {
				k.faults = append(k.faults, fault{cause: p.Message, by: []vars.Var{by}, fatal: p.Fatal})
			}
		}
	}
	file := kubeletconfig.Document{}
	for _, f := range fields {
		if k.merge(file, kubeletconfig.Document{f.name: json.RawMessage(f.value.JSON)}, f.by) && f.by != nil && !f.value.Blank() {
			reportVersion(rel.CheckKubeletFields([]string{f.name}), f.by)
		}
	}
	if c, err := file.Decode(); err == nil && len(c.FeatureGates) > 0 {
		reportVersion(rel.CheckFeatureGates(c.FeatureGates), k.setBy["featureGates"])
	}

	inForce := maps.Clone(file)
	for _, f := range flags {
		info, exists := release.KubeletFlag(f.name)
		found := rel.CheckKubeletFlags([]string{strings.ReplaceAll(f.String(), " ", "")})
		if !exists && !knowsVersion && len(found) > 0 { // a misspelling is one in every version
			k.faults = append(k.faults, fault{cause: found[0].Message, by: []vars.Var{f.by}, fatal: found[0].Fatal})
		}
		reportVersion(found, f.by)
		// Flags beat the file, so the rules hold for the two together.
		if same, ok := kubeletconfig.FromFlag(info.Field, vars.If(f.bare, "true", f.value)); ok {
			k.merge(inForce, same, f.by)
		}
	}

	k.dropClashingDefaults(file, inForce)
	k.enforce(file, inForce)
	_, k.hasAddress = file["address"]
	var err error
	if k.Config, err = file.YAML(); err != nil {
		k.faults = append(k.faults, fault{cause: "the kubelet's settings cannot be written: " + err.Error(), fatal: true})
	}
	k.readBack(inForce, rel, complete)
}

// merge lays a setting over the file, and reports whether it was valid.
func (k *checkedConfig) merge(file, setting kubeletconfig.Document, by vars.Var) bool {
	found := file.Merge(setting)
	for name := range setting {
		k.setBy[name] = by
	}
	k.report(found)
	return len(found) == 0
}

func (k *checkedConfig) report(found []kubeletconfig.Problem) {
	for _, p := range found {
		k.faults = append(k.faults, fault{p.Cause, p.Fix, k.sources(p.Fields...), true})
	}
}

func (k *checkedConfig) sources(fields ...string) (by []vars.Var) {
	for _, name := range fields {
		if d := k.setBy[name]; d != nil {
			by = append(by, d)
		}
	}
	return by
}

// dropClashingDefaults drops those of spray's defaults that a kubelet refuses next to something that the operator chose.
func (k *checkedConfig) dropClashingDefaults(file, inForce kubeletconfig.Document) {
	c, err := inForce.Decode()
	if err != nil {
		return
	}
	drop := func(clashes bool, fields ...string) {
		for _, name := range fields {
			if clashes && k.setBy[name] == nil {
				delete(file, name)
				delete(inForce, name)
			}
		}
	}
	graceful, gated := c.FeatureGates["GracefulNodeShutdown"]
	drop(len(c.ShutdownGracePeriodByPodPriority) > 0 || gated && !graceful, "shutdownGracePeriod", "shutdownGracePeriodCriticalPods")
	drop(c.ShutdownGracePeriod.Duration < c.ShutdownGracePeriodCriticalPods.Duration, "shutdownGracePeriodCriticalPods")
	swap, gated := c.FeatureGates["NodeSwap"]
	drop(gated && !swap, "memorySwap")
	drop(c.SerializeImagePulls != nil && *c.SerializeImagePulls, "maxParallelImagePulls")
}

var topSlice = regexp.MustCompile(`^/\w+\.slice/$`)

// enforce notes the slices that the reservations are enforced on. Unless told otherwise, it puts the kubelet and the runtime into kube-reserved's.
func (k *checkedConfig) enforce(file, inForce kubeletconfig.Document) {
	c, err := inForce.Decode()
	if err != nil {
		return
	}
	for _, entry := range c.EnforceNodeAllocatable {
		who, _, _ := strings.Cut(entry, "-")
		cgroup := map[string]string{"kube": c.KubeReservedCgroup, "system": c.SystemReservedCgroup}[who]
		if cgroup == "" {
			continue
		}
		if cgroup = path.Clean(cgroup) + "/"; !topSlice.MatchString(cgroup) {
			k.faults = append(k.faults, fault{by: k.sources(who+"ReservedCgroup", "enforceNodeAllocatable"),
				cause: fmt.Sprintf("spray does not make the cgroup %s, and the kubelet does not start without it", path.Clean(cgroup)),
				fix:   fmt.Sprintf("give a slice such as /%s.slice, or have the hosts make it at each boot", who)})
			continue
		}
		k.Enforced = vars.SortedSet(append(k.Enforced, strings.Trim(cgroup, "/")))
		if who == "kube" && k.setBy["kubeletCgroups"] == nil && c.KubeletCgroups == "/system.slice/kubelet.service" {
			own := json.RawMessage(vars.ValueOf(cgroup + "kubelet.service").JSON)
			file["kubeletCgroups"], inForce["kubeletCgroups"] = own, own
		}
	}
}

// readBack fills k from the settings in force, with the kubelet's own defaults for those that are absent.
func (k *checkedConfig) readBack(inForce kubeletconfig.Document, rel release.Release, checkRules bool) {
	c, err := inForce.Decode()
	if err != nil {
		k.faults = append(k.faults, fault{cause: "the kubelet's settings cannot be read back: " + err.Error(), fatal: true})
		return
	}
	if checkRules {
		k.report(kubeletconfig.Check(c))
	}
	k.HealthPort = int(*cmp.Or(c.HealthzPort, new(int32(10248))))
	if local := slices.Contains([]string{"", "127.0.0.1", "0.0.0.0", "::"}, c.HealthzBindAddress); k.HealthPort == 0 || !local {
		k.report([]kubeletconfig.Problem{{
			Fields: []string{vars.If(local, "healthzPort", "healthzBindAddress")},
			Cause:  fmt.Sprintf("spray could not ask the kubelet for its health, which is served on %s port %d", cmp.Or(c.HealthzBindAddress, "127.0.0.1"), k.HealthPort),
			Fix:    "keep a port on 127.0.0.1",
		}})
	}
	k.RotateCertificates, k.RotateServing, k.ProtectKernelDefaults = c.RotateCertificates, c.ServerTLSBootstrap, c.ProtectKernelDefaults
	k.AllowCgroupV1 = !*cmp.Or(c.FailCgroupV1, &rel.RefusesCgroupV1)
	k.ResolvConf = *cmp.Or(c.ResolverConfig, new(hostResolvConf))
	if slice, unit := path.Split(c.KubeletCgroups); unit == "kubelet.service" && topSlice.MatchString(slice) && slice != "/system.slice/" {
		k.Slice = strings.Trim(slice, "/")
	}
	k.FailOnSwap = *cmp.Or(c.FailSwapOn, new(true))
	k.maxPods, k.staticPods, k.cgroupDriver = int(c.MaxPods), c.StaticPodPath, cmp.Or(c.CgroupDriver, "cgroupfs")
}
