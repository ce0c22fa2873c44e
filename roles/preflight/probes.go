package preflight

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/etcd"
)

// probe asks whether one host can reach a port of another.
type probe struct {
	from, to   *subject
	port       port
	bind, dial netip.Addr
}

func (p probe) address() string { return netip.AddrPortFrom(p.dial, uint16(p.port.number)).String() }

// probes chooses the pairs. Their number grows in step with the number of workers.
func (k *checker) probes() []probe {
	if k.skip(gateFirewall) {
		return nil
	}
	var members, planes, nodes []*subject
	for _, s := range k.hosts {
		if s.EtcdMember {
			members = append(members, s)
		}
		if s.ControlPlane {
			planes = append(planes, s)
		}
		if s.IsNode() {
			nodes = append(nodes, s)
		}
	}
	var all []probe
	// add reports whether it found the probe possible and worth making. client is what will connect.
	add := func(from *subject, client service, to *subject, p port) bool {
		running := to.serves[p.service]
		bind, dial := to.IP, to.AccessIP
		if p.service == etcdMember {
			bind, dial = cmp.Or(etcd.Of(to.Host).ListenIP, bind), cmp.Or(etcd.Of(to.Host).AdvertiseIP, dial)
		}
		switch {
		case from == to, from.Facts == nil, !dial.IsValid():
		case !from.checked && !to.checked, from.serves[client] && running:
		case !running && !to.checked, running && p.udp: // no listener can be set up
		case !spec.Part[settings](from.Host).ProbePorts, to.Facts != nil && !spec.Part[settings](to.Host).ProbePorts:
		default:
			all = append(all, probe{from, to, p, bind, dial})
			return true
		}
		return false
	}
	for _, to := range members {
		for _, from := range members {
			add(from, etcdMember, to, port{etcdPeerPort, false, "etcd's peers", etcdMember})
		}
		for _, from := range planes {
			add(from, apiServer, to, port{etcdClientPort, false, "etcd", etcdMember})
		}
	}
	for i, node := range nodes {
		for _, plane := range planes {
			add(node, kubeletService, plane, port{k.c.API.Port, false, "the API server", apiServer})
		}
		for j := range planes {
			if add(planes[(i+j)%len(planes)], apiServer, node, port{kubeletPort, false, "the kubelet", kubeletService}) {
				break
			}
		}
		for _, p := range pluginPorts(k.c, true) {
			for j := 1; j < len(nodes) && node.checked && !node.serves[kubeletService]; j++ {
				if add(nodes[(i+j)%len(nodes)], kubeletService, node, p) {
					break
				}
			}
		}
	}
	return all
}

// participants are the hosts that must dial or listen.
func participants(probes []probe) []*subject {
	var all []*subject
	seen := map[*subject]bool{}
	for _, p := range probes {
		for _, s := range []*subject{p.from, p.to} {
			if !seen[s] && (s == p.from || !s.serves[p.port.service]) {
				seen[s], all = true, append(all, s)
			}
		}
	}
	return all
}

// blocked describes a failed probe, with the command for the firewall that the host has.
func (p probe) blocked(from, reason string) problem {
	firewalld := fmt.Sprintf("`firewall-cmd --permanent --add-port=%[1]s && firewall-cmd --add-port=%[1]s`", p.port)
	ufw := fmt.Sprintf("`ufw allow %s`", p.port)
	command := firewalld + " or " + ufw
	if f := p.to.Facts; f != nil && slices.Contains(f.Services, "firewalld.service") {
		command = firewalld
	} else if f != nil && slices.Contains(f.Services, "ufw.service") {
		command = ufw
	}
	return problem{gate: gateFirewall, mild: spec.Part[settings](p.from.Host).IgnoreChecks || spec.Part[settings](p.to.Host).IgnoreChecks, text: fmt.Sprintf(
		"%s cannot reach port %s of %s (%s), for %s: %s; open it on %s, as with %s, and in any security group between them",
		from, p.port, p.to.Name, p.dial, p.port.program, reason, p.to.Name, command)}
}

// untested says why a probe proves nothing.
func (p probe) untested(reason string) problem {
	return problem{gate: gateFirewall, mild: true, text: fmt.Sprintf("port %s of %s was not probed: %s", p.port, p.to.Name, reason)}
}
