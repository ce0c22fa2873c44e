package kubeproxy

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Settings holds kube-proxy's settings.
type Settings struct {
	// Config is a whole KubeProxyConfiguration. Its kubeconfig is /var/lib/kube-proxy/kubeconfig.conf.
	Config []byte
	// Given has the dotted paths of the fields that the inventory sets.
	Given []string
}

// Of returns the settings of c's kube-proxy.
func Of(c *spec.Cluster) *Settings { return spec.Part[Settings](c) }

var nodePortAddress = vars.TextWhere("a range such as 10.0.0.0/8, or primary", func(s string) bool {
	_, err := vars.IPRange.Parse(vars.ValueOf(s))
	return err == nil || s == "primary"
})

const modeHelp = "MODE is the section that `kube_proxy_mode` reads it from."

var (
	proxyRemove = vars.Declare(spec.ProxyVars, vars.Boolean, "kube_proxy_remove", "false", "Run no kube-proxy.")
	proxyMode   = spec.DefaultFromCluster(vars.Declare(spec.ProxyVars, vars.OneOf("iptables", "ipvs", "nftables"), "kube_proxy_mode", "iptables",
		"How kube-proxy routes to Services. Unset, a running cluster keeps its mode."),
		func(l *spec.Live) string { return vars.If(l.KubeProxyMode == "userspace", "", l.KubeProxyMode) })
	proxyGates = vars.Declare(spec.ProxyVars, vars.FeatureGates, "kube_proxy_feature_gates", "",
		"kube-proxy's feature gates, in place of `kube_feature_gates`.")
	proxyNodePorts = vars.Declare(spec.ProxyVars, vars.ListOf("a list of ranges", nodePortAddress), "kube_proxy_nodeport_addresses kube_proxy_nodeport_addresses_cidr", "",
		"The addresses on which NodePorts answer. The default is all of them.")

	proxyFields = []vars.Binding{
		vars.Bind("bindAddress", spec.ProxyVars, vars.AnyIP, "kube_proxy_bind_address", "0.0.0.0", ""),
		vars.Bind("healthzBindAddress", spec.ProxyVars, vars.IPAndPort, "kube_proxy_healthz_bind_address", "0.0.0.0:10256", ""),
		vars.Bind("metricsBindAddress", spec.ProxyVars, vars.IPAndPort, "kube_proxy_metrics_bind_address", "127.0.0.1:10249", ""),
		vars.Bind("enableProfiling", spec.ProxyVars, vars.Boolean, "kube_proxy_enable_profiling", "", ""),
		vars.Bind("oomScoreAdj", spec.ProxyVars, vars.Between("a number from -1000 to 1000", -1000, 1000), "kube_proxy_oom_score_adj", "", ""),
		vars.Bind("configSyncPeriod", spec.ProxyVars, vars.Period, "kube_proxy_config_sync_period", "", ""),
		vars.Bind("clientConnection.qps", spec.ProxyVars, vars.Count, "kube_proxy_client_qps", "", ""),
		vars.Bind("clientConnection.burst", spec.ProxyVars, vars.Count, "kube_proxy_client_burst", "", ""),
		vars.Bind("conntrack.maxPerCore", spec.ProxyVars, vars.Count, "kube_proxy_conntrack_max_per_core", "", "0 leaves the kernel's limit alone."),
		vars.Bind("conntrack.min", spec.ProxyVars, vars.Count, "kube_proxy_conntrack_min", "", ""),
		vars.Bind("conntrack.tcpCloseWaitTimeout", spec.ProxyVars, vars.Period, "kube_proxy_conntrack_tcp_close_wait_timeout", "", "0s keeps the kernel's value."),
		vars.Bind("conntrack.tcpEstablishedTimeout", spec.ProxyVars, vars.Period, "kube_proxy_conntrack_tcp_established_timeout", "", "0s keeps the kernel's value."),
		vars.Bind("MODE.masqueradeAll", spec.ProxyVars, vars.Boolean, "kube_proxy_masquerade_all", "", modeHelp),
		vars.Bind("MODE.masqueradeBit", spec.ProxyVars, vars.Between("a number from 0 to 31", 0, 31), "kube_proxy_masquerade_bit", "", modeHelp),
		vars.Bind("MODE.syncPeriod", spec.ProxyVars, vars.Period, "kube_proxy_sync_period", "", modeHelp),
		vars.Bind("MODE.minSyncPeriod", spec.ProxyVars, vars.Period, "kube_proxy_min_sync_period", "", modeHelp),
		vars.Bind("ipvs.scheduler", spec.ProxyVars, vars.OneOf("rr", "wrr", "lc", "wlc", "lblc", "lblcr", "sh", "dh", "sed", "nq", "mh"), "kube_proxy_scheduler", "rr", ""),
		vars.Bind("ipvs.strictARP", spec.ProxyVars, vars.Boolean, "kube_proxy_strict_arp", "", "MetalLB and kube-vip need it."),
		vars.Bind("ipvs.excludeCIDRs", spec.ProxyVars, vars.ListOf("a list of ranges", vars.IPRange), "kube_proxy_exclude_cidrs", "", ""),
		vars.Bind("ipvs.tcpTimeout", spec.ProxyVars, vars.Period, "kube_proxy_tcp_timeout", "", ""),
		vars.Bind("ipvs.tcpFinTimeout", spec.ProxyVars, vars.Period, "kube_proxy_tcp_fin_timeout", "", ""),
		vars.Bind("ipvs.udpTimeout", spec.ProxyVars, vars.Period, "kube_proxy_udp_timeout", "", ""),
	}
)

// proxyFieldSince has the first minor of the fields that not every version has.
var proxyFieldSince = map[string]int{"ipvs.strictARP": 14, "ipvs.tcpTimeout": 18, "ipvs.tcpFinTimeout": 18, "ipvs.udpTimeout": 18}

// Role runs kube-proxy.
type Role struct{}

// Configure reads kube-proxy's variables, and renders its configuration.
func (Role) Configure(r *spec.Reader, c *spec.Cluster) {
	k := &c.KubeProxy
	if k.Enabled, k.Mode = !proxyRemove.Get(r) && !c.Network.ReplacesProxy, proxyMode.Get(r); !k.Enabled {
		return
	}
	own := spec.SetPart(c, Settings{})
	version := c.Release.Kubernetes
	gates, gatesVar := r.Gates(proxyGates)
	r.ReportVersionProblems(c.Release.CheckFeatureGates(gates), gatesVar)
	if r.KnowsVersion() && !slices.Contains(c.Release.ProxyModes, k.Mode) && !gates["NFTablesProxyMode"] {
		r.Refuse(fmt.Sprintf("Kubernetes %s has no %s mode", version.Line(), k.Mode), "set iptables or ipvs", proxyMode)
	}

	checkSyncPeriods(r)

	top := map[string]vars.Value{
		"apiVersion":  vars.ValueOf("kubeproxy.config.k8s.io/v1alpha1"),
		"kind":        vars.ValueOf("KubeProxyConfiguration"),
		"mode":        vars.ValueOf(k.Mode),
		"clusterCIDR": vars.ValueOf(c.Network.PodRanges()),
	}
	if len(gates) > 0 {
		top["featureGates"] = vars.ValueOf(gates)
	}
	if addresses := proxyNodePorts.Get(r); len(addresses) > 0 {
		top["nodePortAddresses"] = vars.ValueOf(addresses)
	}
	if r.IsSet(proxyNodePorts) {
		own.Given = append(own.Given, "nodePortAddresses")
	}
	nested := map[string]map[string]vars.Value{"clientConnection": {"kubeconfig": vars.ValueOf("/var/lib/kube-proxy/kubeconfig.conf")}}
	for _, b := range proxyFields {
		v, set := b.Read(r)
		section, field, isNested := strings.Cut(b.Target, ".")
		if section == "MODE" { // IPVS leaves masquerading to iptables
			section = vars.If(k.Mode == "ipvs" && strings.HasPrefix(field, "masquerade"), "iptables", k.Mode)
		}
		if field == "masqueradeAll" && c.Network.Masquerades {
			if set && !v.Is("true") {
				r.Refuse("is false, but with "+c.Network.Plugin+" the answers of a Service would then pass by the node", "set true", b)
			}
			v = vars.ValueOf(true)
		}
		if set {
			own.Given = append(own.Given, strings.Replace(b.Target, "MODE", section, 1))
		}
		switch {
		case v.Blank() || section == "ipvs" && k.Mode != "ipvs":
		case version.Minor < proxyFieldSince[b.Target]:
			if !v.Is("false") {
				r.Refuse(fmt.Sprintf("kube-proxy %s has no %s", version.Line(), b.Target), "remove it", b)
			}
		case !isNested:
			top[b.Target] = v
		case nested[section] == nil:
			nested[section] = map[string]vars.Value{field: v}
		default:
			nested[section][field] = v
		}
	}
	for section, fields := range nested {
		top[section] = vars.ValueOf(fields)
	}
	k.StrictARP = nested["ipvs"]["strictARP"].Is("true")
	own.Config = r.YAML(vars.ValueOf(top))
}

// checkSyncPeriods refuses a minimum sync period above the sync period, as kube-proxy does.
func checkSyncPeriods(r *spec.Reader) {
	periods := map[string]time.Duration{"MODE.syncPeriod": 30 * time.Second}
	var involved []vars.Var
	for _, b := range proxyFields {
		if !strings.HasSuffix(b.Target, ".syncPeriod") && !strings.HasSuffix(b.Target, ".minSyncPeriod") {
			continue
		}
		involved = append(involved, b)
		v, _ := b.Read(r)
		written, _ := v.Scalar()
		if d, _ := time.ParseDuration(written); d > 0 { // zero is kube-proxy's default
			periods[b.Target] = d
		}
	}
	if least, whole := periods["MODE.minSyncPeriod"], periods["MODE.syncPeriod"]; least > whole {
		r.Refuse(fmt.Sprintf("kube-proxy does not start with a minimum sync period of %s above its sync period of %s", least, whole), "keep the minimum below", involved...)
	}
}

func init() {
	vars.Ignored("kube_proxy_client_accept_content_types kube_proxy_client_content_type kube_proxy_client_kubeconfig kube_proxy_port_range kube_proxy_nodeselector",
		"off", "spray does not pass it on to kube-proxy", "set that field of its objects with addons_patches")
	vars.Ignored("kube_proxy_ipvs_modules", "off", "spray loads the modules of kube_proxy_scheduler", "load any other with hooks_before_install")
}
