package controlplane

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var (
	admissionOn = vars.Declare(spec.ControlVars, vars.Words, "kube_apiserver_enable_admission_plugins", "",
		"The admission plugins to turn on. NodeRestriction is added unless `kube_apiserver_disable_admission_plugins` has it.")
	admissionOff  = vars.Declare(spec.ControlVars, vars.Words, "kube_apiserver_disable_admission_plugins", "", "The admission plugins to turn off.")
	admissionFile = vars.Declare(spec.ControlVars, vars.Boolean, "kube_apiserver_admission_control_config_file", "true",
		"Give the API server a file with the settings of its admission plugins."+spec.SafeHelp)
	admissionConfigured = vars.Declare(spec.ControlVars, vars.ListOf("a list of plugins", vars.OneOf("EventRateLimit", "PodNodeSelector", "PodSecurity", "ResourceQuota")),
		"kube_apiserver_admission_plugins_needs_configuration", "[EventRateLimit, PodNodeSelector, PodSecurity, ResourceQuota]",
		"The admission plugins whose settings go into that file.")
	eventLimits = vars.Declare(spec.ControlVars, vars.MapOf("a map of name to {type, qps, burst, cache_size}", vars.Text, eventLimit), "kube_apiserver_admission_event_rate_limits", "",
		"The limits of the admission plugin EventRateLimit.")
	nodeSelector = vars.Declare(spec.ControlVars, vars.Selector, "kube_apiserver_admission_plugins_podnodeselector_default_node_selector", "",
		"The node selector that the admission plugin PodNodeSelector gives to pods whose namespace has none.")
	quotaResources = vars.Declare(spec.ControlVars, records, "kube_resource_quota_limited_resources", "", "The `limitedResources` of the admission plugin ResourceQuota.")

	podSecurityOn = vars.Declare(spec.ControlVars, vars.Boolean, "kube_pod_security_use_default", "",
		"With true, the `kube_pod_security_default_*` levels apply to each namespace without labels of its own. With false, no level does. "+
			"While it is unset, `baseline` warns and is audited, and rejects nothing."+spec.SafeHelp)
	podSecurityModes = []podSecurityMode{
		declareMode("enforce", "baseline", "privileged", "rejected"), declareMode("audit", "restricted", "baseline", "marked in the audit log"),
		declareMode("warn", "restricted", "baseline", "answered with a warning"),
	}
	podSecurityExempt = map[string]*vars.Variable[[]string]{
		"namespaces":     vars.Declare(spec.ControlVars, vars.Words, "kube_pod_security_exemptions_namespaces", "[kube-system]", "The namespaces to which Pod Security does not apply."),
		"usernames":      vars.Declare(spec.ControlVars, vars.Words, "kube_pod_security_exemptions_usernames", "", "The users to whom Pod Security does not apply."),
		"runtimeClasses": vars.Declare(spec.ControlVars, vars.Words, "kube_pod_security_exemptions_runtime_class_names", "", "The RuntimeClasses to which Pod Security does not apply."),
	}
)

var eventLimit = vars.RecordOf("{type, qps, burst, cache_size}", func(rec *vars.Record) fields {
	limit := fields{
		"type": vars.ValueOf(vars.Need(rec, "type", vars.OneOf("Server", "Namespace", "User", "SourceAndObject"))),
		"qps":  vars.ValueOf(vars.Need(rec, "qps", vars.Positive)), "burst": vars.ValueOf(vars.Need(rec, "burst", vars.Positive)),
	}
	if size := vars.Optional(rec, "cache_size", vars.Count); size != nil {
		limit["cacheSize"] = vars.ValueOf(*size)
	}
	return limit
})

// podSecurityMode has the variables of one of Pod Security's three modes, and its level where the inventory asks for none.
type podSecurityMode struct {
	name, unasked  string
	level, version *vars.Variable[string]
}

func declareMode(name, asked, unasked, effect string) podSecurityMode {
	variable := "kube_pod_security_default_" + name
	return podSecurityMode{name, unasked,
		vars.Declare(spec.ControlVars, vars.OneOf("privileged", "baseline", "restricted"), variable, asked,
			"With `kube_pod_security_use_default: true`, a pod beyond this level is "+effect+"."),
		vars.Declare(spec.ControlVars, vars.Matching("latest, or a minor such as v1.34", `latest|v+1\.\d+`), variable+"_version", "latest",
			"The Kubernetes minor by whose rules `"+variable+"` goes."),
	}
}

// readAdmission gives the API server its admission plugins, and their settings.
func readAdmission(r *spec.Reader, c *spec.Cluster, s *Component) {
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
		s.Args["enable-admission-plugins"] = strings.Join(on, ",")
	case len(on) > 0:
		s.Args["enable-admission-plugins"] = strings.Join(vars.SortedSet(append([]string{kubeadmPlugin}, on...)), ",")
	}
	setList(s.Args, "disable-admission-plugins", off)
	configureAdmission(r, c, s, on, off)
}

// configureAdmission gives the API server one file with the settings of all plugins that are on and have any.
func configureAdmission(r *spec.Reader, c *spec.Cluster, s *Component, on, off []string) {
	const flag = "admission-control-config-file"
	wanted, asked := admissionFile.Lookup(r)
	if own := givenByHand(r, c, flag); !asked {
		wanted = r.Seen.Defaults != spec.KeptDefaults && !own
	} else if wanted && own {
		r.Refuse("is true, but the API server is given an "+flag+" of your own", "remove one of the two", admissionFile)
	}
	// Kubespray configures only the plugins that are listed, although two of these are always on.
	active := func(plugin string) bool {
		implied := r.Seen.Defaults != spec.KeptDefaults && (plugin == "PodSecurity" || plugin == "ResourceQuota") && !slices.Contains(off, plugin)
		return wanted && slices.Contains(admissionConfigured.Get(r), plugin) && (implied || slices.Contains(on, plugin))
	}
	var plugins []fields
	add := func(plugin string, settings vars.Value, by vars.Var) {
		switch {
		case settings.Blank():
		case active(plugin):
			plugins = append(plugins, fields{"name": vars.ValueOf(plugin), "configuration": settings})
		case r.IsSet(by):
			r.Warn("has no effect, since the API server gets no settings for "+plugin,
				fmt.Sprintf("list %s in %s, and set %s: true", plugin, admissionOn.Name, admissionFile.Name), by)
		}
	}
	add("EventRateLimit", readEventLimits(r, active("EventRateLimit")), eventLimits)
	if selector := nodeSelector.Get(r); selector != "" {
		add("PodNodeSelector", vars.ValueOf(map[string]map[string]string{"podNodeSelectorPluginConfig": {"clusterDefaultNodeSelector": selector}}), nodeSelector)
	}
	add("PodSecurity", readPodSecurity(r, c), podSecurityOn)
	if limited := quotaResources.Get(r); len(limited) > 0 {
		add("ResourceQuota", typed("apiserver.config.k8s.io/v1", "ResourceQuotaConfiguration", fields{"limitedResources": vars.ValueOf(limited)}), quotaResources)
	}
	if len(plugins) == 0 && (!wanted || !asked) {
		return
	}
	api := vars.If(c.Release.Kubernetes.AtLeast(1, 17), "apiserver.config.k8s.io/v1", "apiserver.k8s.io/v1alpha1")
	file := path.Join(c.Paths.Config, "admission-controls", "admission-controls.yaml")
	s.Args[flag], s.Files = file, append(s.Files, spec.File{Path: file, Content: document(r, api, "AdmissionConfiguration", fields{"plugins": vars.ValueOf(plugins)})})
	s.mount(r, "admission-control-configs", path.Dir(file))
}

// readEventLimits returns the settings of EventRateLimit, which does not start without any.
func readEventLimits(r *spec.Reader, active bool) vars.Value {
	named := eventLimits.Get(r)
	if len(named) == 0 {
		if active {
			r.Refuse("has EventRateLimit, and the API server does not start without its limits", "set "+eventLimits.Name+", or take it off the list", admissionOn, eventLimits)
		}
		return vars.Value{}
	}
	var limits []fields
	for _, name := range slices.Sorted(maps.Keys(named)) {
		limits = append(limits, named[name])
	}
	return typed("eventratelimit.admission.k8s.io/v1alpha1", "Configuration", fields{"limits": vars.ValueOf(limits)})
}

// readPodSecurity returns the settings of PodSecurity, or a blank value for none.
func readPodSecurity(r *spec.Reader, c *spec.Cluster) vars.Value {
	on, asked := podSecurityOn.Lookup(r)
	enforce := podSecurityModes[0].level
	if !asked && enforce.Get(r) == "restricted" {
		r.Refuse("rejects no pod while kube_pod_security_use_default is unset", "set that to true, or remove this", enforce)
	}
	known := c.Release.Kubernetes.AtLeast(1, 23)
	if on && !known {
		r.Refuse("needs Kubernetes 1.23", "remove it until then", podSecurityOn)
	}
	if !known || !on && (asked || !r.Seen.Defaults.Safe()) {
		return vars.Value{}
	}
	levels, exempt := map[string]string{}, map[string][]string{}
	for _, mode := range podSecurityModes {
		if levels[mode.name] = mode.unasked; on || r.IsSet(mode.level) && mode.level != enforce {
			levels[mode.name] = mode.level.Get(r)
		}
		// Kubespray's template puts a v before a version that may have one.
		levels[mode.name+"-version"] = strings.Replace(mode.version.Get(r), "vv", "v", 1)
	}
	for name, v := range podSecurityExempt {
		if list := vars.SortedSet(v.Get(r)); len(list) > 0 {
			exempt[name] = list
		}
	}
	if levels["enforce"] != "privileged" && !slices.Contains(exempt["namespaces"], metav1.NamespaceSystem) {
		r.Refuse("lacks kube-system, whose pods for the network and the proxy would be rejected", "add it", podSecurityExempt["namespaces"])
	}
	api := "pod-security.admission.config.k8s.io/" + vars.If(c.Release.Kubernetes.AtLeast(1, 25), "v1", "v1beta1")
	return typed(api, "PodSecurityConfiguration", fields{"defaults": vars.ValueOf(levels), "exemptions": vars.ValueOf(exempt)})
}
