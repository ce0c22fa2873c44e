package spec

import (
	"fmt"
	"strconv"
)

// values returns the settings that are known, as an inventory would write them.
func (l *Live) values() map[*declaration]string {
	if l == nil {
		return nil
	}
	values := map[*declaration]string{}
	put := func(d *declaration, known bool, value string) {
		if known {
			values[d] = value
		}
	}
	put(clusterName.declaration, l.Name != "", l.Name)
	put(dnsDomain.declaration, l.DNSDomain != "", l.DNSDomain)
	put(dnsServiceIP.declaration, l.DNSServiceIP.IsValid(), l.DNSServiceIP.String())
	put(serviceRange.declaration, l.Services.IsValid(), l.Services.Masked().String())
	put(podRange.declaration, l.Pods.IsValid(), l.Pods.Masked().String())
	put(nodePrefix.declaration, l.NodePrefix > 0 && l.NodePrefix <= 30, strconv.Itoa(l.NodePrefix))
	put(networkPlugin.declaration, l.NetworkPlugin != "", l.NetworkPlugin)
	put(proxyMode.declaration, l.KubeProxyMode != "" && l.KubeProxyMode != "userspace", l.KubeProxyMode)
	put(apiPort.declaration, l.APIPort != 0, strconv.Itoa(l.APIPort))
	return values
}

// checkLive refuses to change what every pod, Service or certificate of a running cluster depends on.
func (r *reader) checkLive(c *Cluster) {
	for d, wanted := range map[*declaration]string{
		clusterName.declaration:  c.Name,
		dnsDomain.declaration:    c.DNS.Domain,
		dnsServiceIP.declaration: c.DNS.ServiceIP.String(),
		serviceRange.declaration: c.Network.Services.String(),
		podRange.declaration:     c.Network.Pods.String(),
		nodePrefix.declaration:   strconv.Itoa(c.Network.NodePrefix),
		apiPort.declaration:      strconv.Itoa(c.API.Port),
	} {
		r.keep(d, wanted)
	}
}

func (r *reader) keep(d *declaration, wanted string) {
	if running, known := r.observed[d]; known && running != wanted && r.isSet(d) {
		r.refuse(fmt.Sprintf("cannot change on a running cluster, which has %s while the inventory has %s", running, wanted),
			fmt.Sprintf("put %s back, or reset the cluster and build it anew", running), d)
	}
}
