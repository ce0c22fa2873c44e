package spec

import (
	"fmt"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

// proxyFieldSince has the first minor of the fields that not every version has.
var proxyFieldSince = map[string]int{"ipvs.strictARP": 14, "ipvs.tcpTimeout": 18, "ipvs.tcpFinTimeout": 18, "ipvs.udpTimeout": 18}

func (r *reader) kubeProxy(c *Cluster) KubeProxy {
	k := KubeProxy{Enabled: !proxyRemove.get(r) && !r.pluginReplacesProxy() && !c.Network.Cilium.ReplacesProxy, Mode: proxyMode.get(r)}
	if !k.Enabled {
		return k
	}
	version := c.Release.Kubernetes
	gates, gatesVar := r.gates(proxyGates)
	r.suit(c.Release.CheckFeatureGates(gates), gatesVar)
	if r.knowsVersion() && !slices.Contains(c.Release.ProxyModes, k.Mode) && !gates["NFTablesProxyMode"] {
		r.refuse(fmt.Sprintf("Kubernetes %s has no %s mode", version.Line(), k.Mode), "set iptables or ipvs", proxyMode.declaration)
	}

	r.checkSyncPeriods()

	top := map[string]value{
		"apiVersion":  valueOf("kubeproxy.config.k8s.io/v1alpha1"),
		"kind":        valueOf("KubeProxyConfiguration"),
		"mode":        valueOf(k.Mode),
		"clusterCIDR": valueOf(c.Network.Pods),
	}
	if len(gates) > 0 {
		top["featureGates"] = valueOf(gates)
	}
	if addresses := proxyNodePorts.get(r); len(addresses) > 0 {
		top["nodePortAddresses"] = valueOf(addresses)
	}
	if r.isSet(proxyNodePorts.declaration) {
		k.Given = append(k.Given, "nodePortAddresses")
	}
	nested := map[string]map[string]value{"clientConnection": {"kubeconfig": valueOf("/var/lib/kube-proxy/kubeconfig.conf")}}
	for _, b := range proxyFields {
		v, set := b.read(r)
		section, field, isNested := strings.Cut(b.target, ".")
		if set {
			k.Given = append(k.Given, strings.Replace(b.target, "MODE", choose(k.Mode == "ipvs" && strings.HasPrefix(field, "masquerade"), "iptables", k.Mode), 1))
		}
		switch {
		case v.blank() || section == "ipvs" && k.Mode != "ipvs":
			continue
		case version.Minor < proxyFieldSince[b.target]:
			if !v.is("false") {
				r.refuse(fmt.Sprintf("kube-proxy %s has no %s", version.Line(), b.target), "remove it", b.declaration)
			}
			continue
		case !isNested:
			top[b.target] = v
			continue
		case section == "MODE" && k.Mode == "ipvs" && strings.HasPrefix(field, "masquerade"):
			section = "iptables" // IPVS leaves masquerading to iptables
		case section == "MODE":
			section = k.Mode
		}
		if nested[section] == nil {
			nested[section] = map[string]value{}
		}
		nested[section][field] = v
	}
	for section, fields := range nested {
		top[section] = valueOf(fields)
	}
	k.Scheduler, _ = nested["ipvs"]["scheduler"].scalar()
	k.Config = r.yaml(valueOf(top))
	return k
}

// pluginReplacesProxy keeps kube-proxy off a running cluster whose plugin does that work.
func (r *reader) pluginReplacesProxy() bool {
	cilium, router := ciliumReplaces.get(r), routerReplaces.get(r)
	on, _ := parseBool(cilium)
	plugin := networkPlugin.get(r)
	return plugin == "cilium" && (on || cilium == "strict") || plugin == "kube-router" && router
}

// gates returns a component's feature gates, and the variable that they come from.
func (r *reader) gates(own *variable[map[string]bool]) (map[string]bool, *declaration) {
	if gates := own.get(r); len(gates) > 0 {
		return gates, own.declaration
	}
	return commonGates.get(r), commonGates.declaration
}

func (r *reader) yaml(v value) []byte {
	data, err := yaml.JSONToYAML(v.json)
	if err != nil {
		r.refuse("a setting cannot be written as YAML: "+err.Error(), "")
	}
	return data
}
