package release

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// Problem is a setting that does not suit a version.
type Problem struct {
	// Setting is the flag (with its dashes), field, gate or plugin at fault.
	Setting string `json:"setting"`
	// Message says what is wrong and what to do. It names the setting and the version.
	Message string `json:"message"`
	// Fatal says that the component is known not to start, or to ignore the setting.
	// Anything else deserves only a warning.
	Fatal bool `json:"fatal"`
}

// Span is the minors of Kubernetes 1 that have a setting: from Added up to, but not
// including, Removed. A bound of 0 lies outside the table.
type Span struct {
	Added, Removed int
	// An unconfirmed bound may be off, so crossing it is not a fatal Problem.
	AddedUnconfirmed, RemovedUnconfirmed bool
}

// Has reports whether v has the setting.
func (s Span) Has(v Version) bool {
	return v.Minor >= s.Added && (s.Removed == 0 || v.Minor < s.Removed)
}

// check returns the problem, if any, of giving the setting to v. What is the setting
// in words, such as "the kubelet flag --v", and advice is what to do once it is removed.
func (s Span) check(v Version, setting, what, advice string) []Problem {
	hedge := map[bool]string{true: "probably "}
	switch {
	case s.Has(v):
		return nil
	case v.Minor < s.Added:
		return []Problem{{setting, fmt.Sprintf("Kubernetes %s %slacks %s, which came with 1.%d: remove it until then",
			v.Line(), hedge[s.AddedUnconfirmed], what, s.Added), !s.AddedUnconfirmed}}
	}
	return []Problem{{setting, fmt.Sprintf("Kubernetes %s %slacks %s, which was removed in 1.%d: %s",
		v.Line(), hedge[s.RemovedUnconfirmed], what, s.Removed, advice), !s.RemovedUnconfirmed}}
}

// minorsByName inverts lists of names by minor.
func minorsByName(lists map[int]string) map[string]int {
	minors := map[string]int{}
	for minor, names := range lists {
		for name := range strings.FieldsSeq(names) {
			minors[name] = minor
		}
	}
	return minors
}

// flagName reduces "--a_b=c" to "a-b"; Kubernetes' programs read underscores as dashes.
func flagName(arg string) string {
	name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
	return strings.ReplaceAll(name, "_", "-")
}

func commaList(value string) []string {
	return strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(`, "'`, r) })
}

func replaceWith(instead string) string {
	if instead == "" {
		return "remove it"
	}
	return "use " + instead
}

var (
	gateRemovedIn = minorsByName(gatesRemoved)
	// gateLockedFrom is keyed by the value that a gate is locked to.
	gateLockedFrom = map[bool]map[string]int{true: minorsByName(gatesLockedOn), false: minorsByName(gatesLockedOff)}
)

// CheckFeatureGates finds gates that this minor has removed, or has locked to the other
// value. It does not know every gate, so a name that it has never heard of passes.
func (r Release) CheckFeatureGates(gates map[string]bool) []Problem {
	var problems []Problem
	v := r.Kubernetes
	for _, name := range slices.Sorted(maps.Keys(gates)) {
		span := Span{Removed: gateRemovedIn[name], RemovedUnconfirmed: v.Minor < gatesConfirmedFrom}
		if !span.Has(v) {
			problems = append(problems, span.check(v, name, "the feature gate "+name, "remove it")...)
		} else if from, locked := gateLockedFrom[!gates[name]][name]; locked && v.Minor >= from {
			problems = append(problems, Problem{name, fmt.Sprintf("in Kubernetes %s the feature gate %s can only be %t: remove it", v.Line(), name, !gates[name]), true})
		}
	}
	return problems
}

// checkGatesFlag checks the value of --feature-gates.
func (r Release) checkGatesFlag(value string) []Problem {
	var problems []Problem
	gates := map[string]bool{}
	for _, pair := range commaList(strings.ReplaceAll(value, " ", "")) {
		name, setting, _ := strings.Cut(pair, "=")
		on, err := strconv.ParseBool(setting)
		if err != nil {
			problems = append(problems, Problem{name, fmt.Sprintf("the feature gate %q has no value that Kubernetes can read: write %s=true or %[2]s=false", pair, name), true})
			continue
		}
		gates[name] = on
	}
	return append(problems, r.CheckFeatureGates(gates)...)
}

// SchedulerAPI returns the apiVersion of a scheduler's configuration file. It is empty before 1.19, when that was alpha.
func SchedulerAPI(kubernetes Version) string {
	const group = "kubescheduler.config.k8s.io/"
	switch {
	case kubernetes.AtLeast(1, 25):
		return group + "v1"
	case kubernetes.AtLeast(1, 22):
		return group + "v1beta2"
	case kubernetes.AtLeast(1, 19):
		return group + "v1beta1"
	}
	return ""
}

// The control plane's programs.
const (
	APIServer         = "kube-apiserver"
	ControllerManager = "kube-controller-manager"
	Scheduler         = "kube-scheduler"
)

// removal is a set of names that one minor dropped.
type removal struct {
	minor          int
	names, instead string
}

// klogFlags left every program together.
var klogFlags = removal{26, `add-dir-header alsologtostderr log-backtrace-at log-dir log-file log-file-max-size
	logtostderr one-output skip-headers skip-log-headers stderrthreshold`, ""}

// controlPlaneFlagsRemoved lists the flags whose removal is certain, so it is not complete.
// Where the exact minor is not certain, it gives the first that is known to lack the flag.
var controlPlaneFlagsRemoved = map[string][]removal{
	APIServer: {
		{17, "repair-malformed-updates storage-versions", ""},
		{19, "basic-auth-file", "--token-auth-file or client certificates"},
		{22, "kubelet-https ssh-keyfile ssh-user", ""},
		{24, "address insecure-bind-address insecure-port port", ""},
		klogFlags,
		{29, "service-account-api-audiences", "--api-audiences"},
		{31, "cloud-provider-gce-lb-src-cidrs", ""},
		{33, "cloud-config cloud-provider", ""},
	},
	ControllerManager: {
		{22, "horizontal-pod-autoscaler-use-rest-clients", ""},
		{24, "address", "--bind-address"},
		{24, "port", "--secure-port"},
		klogFlags,
		{27, "enable-taint-manager", ""},
		{27, "pod-eviction-timeout", "the API server's --default-not-ready-toleration-seconds and --default-unreachable-toleration-seconds"},
		{29, "deleting-pods-burst deleting-pods-qps deployment-controller-sync-period register-retry-count", ""},
		{29, "experimental-cluster-signing-duration", "--cluster-signing-duration"},
		{31, `cloud-provider-gce-lb-src-cidrs horizontal-pod-autoscaler-downscale-delay horizontal-pod-autoscaler-upscale-delay
			volume-host-allow-local-loopback volume-host-cidr-denylist`, ""},
	},
	Scheduler: {
		{17, "failure-domains", ""},
		{22, "algorithm-provider hard-pod-affinity-symmetric-weight scheduler-name", "a KubeSchedulerConfiguration"},
		{23, "policy-config-file policy-configmap policy-configmap-namespace use-legacy-policy-config", "a KubeSchedulerConfiguration"},
		{24, "address", "--bind-address"},
		{24, "port", "--secure-port"},
		klogFlags,
		{29, "lock-object-name lock-object-namespace", "--leader-elect-resource-name and --leader-elect-resource-namespace"},
	},
}

var admissionPluginsRemoved = []removal{
	{14, "Initializers", "admission webhooks"},
	{20, "PodPreset", "admission webhooks"},
	{25, "PodSecurityPolicy", "PodSecurity"},
	{30, "SecurityContextDeny", "PodSecurity"},
	{31, "PersistentVolumeLabel", ""},
	{37, "JobValidation PodGroupWorkloadExists", ""},
}

// CheckControlPlaneFlags finds the flags, feature gates and admission plugins that this minor
// has removed. program is APIServer, ControllerManager or Scheduler, and flags are values by name.
func (r Release) CheckControlPlaneFlags(program string, flags map[string]string) []Problem {
	var problems []Problem
	for _, key := range slices.Sorted(maps.Keys(flags)) {
		name := flagName(key)
		problems = append(problems, r.checkRemoved(controlPlaneFlagsRemoved[program], name, "--"+name, "the "+program+" flag --"+name)...)
		switch name {
		case "feature-gates":
			problems = append(problems, r.checkGatesFlag(flags[key])...)
		case "enable-admission-plugins", "disable-admission-plugins", "admission-control":
			problems = append(problems, r.CheckAdmissionPlugins(commaList(flags[key]))...)
		}
	}
	return problems
}

// CheckAdmissionPlugins finds the plugins that this minor has removed. The API server
// refuses an unknown plugin whether it is enabled or disabled.
func (r Release) CheckAdmissionPlugins(plugins []string) []Problem {
	var problems []Problem
	for _, name := range plugins {
		problems = append(problems, r.checkRemoved(admissionPluginsRemoved, name, name, "the admission plugin "+name)...)
	}
	return problems
}

func (r Release) checkRemoved(removals []removal, name, setting, what string) []Problem {
	for _, gone := range removals {
		if r.Kubernetes.Minor >= gone.minor && slices.Contains(strings.Fields(gone.names), name) {
			return []Problem{{setting, "Kubernetes " + r.Kubernetes.Line() + " no longer has " + what + ": " + replaceWith(gone.instead), true}}
		}
	}
	return nil
}
