package preflight

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
)

const (
	etcdClientPort = 2379
	etcdPeerPort   = 2380
	kubeletPort    = 10250
)

const proxyProgram = "the proxy to the API servers"

// port is one that the cluster will listen on.
type port struct {
	number  int
	udp     bool
	program string
	service service // while this runs, the port is the cluster's
}

func (p port) String() string {
	return fmt.Sprintf("%d/%s", p.number, vars.If(p.udp, "udp", "tcp"))
}

// pluginPorts returns the network plugin's ports; with between, only those that other nodes connect to.
func pluginPorts(c *spec.Cluster, between bool) (all []port) {
	for _, p := range c.Network.Ports {
		if !between || !p.Local {
			all = append(all, port{p.Number, p.UDP, c.Network.Plugin, kubeletService})
		}
	}
	return all
}

func ports(c *spec.Cluster, h *spec.Host) []port {
	var all []port
	add := func(program string, of service, numbers ...int) {
		for _, number := range numbers {
			all = append(all, port{number, false, program, of})
		}
	}
	if h.EtcdMember {
		add("etcd", etcdMember, etcdClientPort, etcdPeerPort)
	}
	if h.ControlPlane {
		add("kube-apiserver", apiServer, c.API.Port)
		add("kube-controller-manager", apiServer, c.Release.ControllerManagerHealth.Port)
		add("kube-scheduler", apiServer, c.Release.SchedulerHealth.Port)
	} else if h.Worker && c.API.Proxy {
		add(proxyProgram, kubeletService, c.API.Port, c.API.ProxyHealthPort)
	}
	if h.IsNode() {
		add("kubelet", kubeletService, kubeletPort, kubelet.Of(h).HealthPort)
		all = append(all, pluginPorts(c, false)...)
	}
	return slices.DeleteFunc(all, func(p port) bool { return p.number == 0 })
}

// holder returns the socket that holds p. One on another of the host's addresses, such as a load balancer's, does not count.
func (found *findings) holder(h *spec.Host, p port) (socket, bool) {
	for _, s := range found.sockets {
		a := s.address.Addr()
		if s.udp == p.udp && int(s.address.Port()) == p.number &&
			(a.IsUnspecified() || a.IsLoopback() || slices.Contains([]netip.Addr{h.IP, etcd.Of(h).ListenIP}, a)) {
			return s, true
		}
	}
	return socket{}, false
}

// findProcess prints the name and ID of the process that has a socket, and whether it is in a pod.
const findProcess = `ls -l /proc/[0-9]*/fd 2>/dev/null | grep -F -e /fd: -e %s | grep -m 1 -B 1 -F socket: | {
	read -r dir && p=${dir%%/fd:} && read -r name < "$p/comm" || exit 0
	printf '%%s\n' "$name" "${p#/proc/}"
	! grep -qs kubepods "$p/cgroup" || echo pod
}`

func (k *checker) heldPorts(ctx context.Context, host engine.Observer, s *subject, found *findings) (problems []problem, err error) {
	for _, p := range ports(k.c, s.Host) {
		held, isHeld := found.holder(s.Host, p)
		if !isHeld || s.serves[p.service] || p.udp && found.overlay || k.skip(gatePorts) {
			continue
		}
		out, err := host.Query(ctx, engine.Sh(findProcess, "socket:["+held.inode+"]"))
		if err != nil {
			return nil, err
		}
		holder := "the kernel, or a process that has just ended"
		if lines := strings.Split(strings.TrimSpace(out), "\n"); len(lines) > 1 {
			if inPod := len(lines) > 2; isOurs(p, lines[0], inPod) || inPod && p.program == k.c.Network.Plugin {
				continue
			}
			holder = fmt.Sprintf("%s (process %s)", lines[0], lines[1])
		}
		problems = append(problems, failure(gatePorts, "port %s, which %s needs, is held by %s; stop that, or move it to another port", p, p.program, holder)...)
	}
	return problems, nil
}

// isOurs reports whether an unfinished run started the process, or it is the proxy of a worker that becomes a control plane.
func isOurs(p port, process string, inPod bool) bool {
	const kernelKeeps = 15 // bytes of a process's name
	if process == "nginx" || process == "haproxy" {
		return inPod && (p.program == proxyProgram || p.program == "kube-apiserver")
	}
	return process == p.program[:min(len(p.program), kernelKeeps)] || process == listener[:kernelKeeps]
}
