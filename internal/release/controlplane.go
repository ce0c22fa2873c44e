package release

import (
	"maps"
	"slices"
	"strings"
)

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

// controlPlaneFlagsRemoved is not complete: it holds the flags whose removal is certain.
// Where the exact minor is not, it gives the first that is known to lack the flag.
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
