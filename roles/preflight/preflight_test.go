package preflight

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/kubelet"
)

// world is a cluster of fake hosts, which are sound until a test spoils them.
type world struct {
	c       *spec.Cluster
	o       Options
	serving map[string]bool
	// answers replace a host's output for the scripts that hold the key.
	answers map[string]map[string]string
	// dropped says whether a firewall swallows what from sends to address.
	dropped func(from, address string) bool

	mu        sync.Mutex
	listening map[string]chan struct{}
	contacted map[string]bool
	dials     int
}

func newWorld(workers int) *world {
	w := &world{serving: map[string]bool{}, answers: map[string]map[string]string{}, listening: map[string]chan struct{}{},
		contacted: map[string]bool{}, dropped: func(_, _ string) bool { return false }}
	w.c = &spec.Cluster{
		API: spec.API{Port: 6443, Proxy: true}, KubeProxy: spec.KubeProxy{Enabled: true, Mode: "iptables"},
		Network: spec.Network{Plugin: "flannel", VXLAN: true, Ports: []spec.Port{{Number: 8472, UDP: true}}},
	}
	spec.SetPart(w.c, dns.Settings{CoreDNS: true})
	r, _ := release.For(release.Version{Major: 1, Minor: 35})
	for i := range 3 + workers {
		ip := netip.AddrFrom4([4]byte{192, 0, 2, byte(i + 1)})
		m := spec.Machine{Name: fmt.Sprint("cp", i+1), ControlPlane: true, EtcdMember: true}
		if i >= 3 {
			m = spec.Machine{Name: fmt.Sprint("w", i-2), Worker: true}
		}
		w.c.Hosts = append(w.c.Hosts, &spec.Host{Machine: m, IP: ip, AccessIP: ip, Release: r,
			Facts: &facts.Facts{Systemd: true, Arch: "arm64", MemoryMB: 4000, CgroupV2: true, Kernel: "6.8.0-45-generic"}})
		spec.SetPart(w.c.Hosts[i], settings{ProbePorts: true})
		spec.SetPart(w.c.Hosts[i], kubelet.Settings{})
	}
	w.o = Options{Hosts: w.c.Hosts, Serving: func(h *spec.Host) (bool, bool, bool) { s := w.serving[h.Name]; return s, s, s }}
	return w
}

func surveyOutput(h *spec.Host, freeMB int, resolvConf, sockets string) string {
	return "Filesystem 1024-blocks Used Available Capacity Mounted on\n" +
		strings.Repeat(fmt.Sprintf("/dev/vda1 9999999 1 %d 1%% /\n", freeMB*1024), len(demands(h))) + "---\n" + resolvConf + "\n---\n" + sockets
}

type fakeConn struct {
	engine.Conn
	w *world
	h *spec.Host
}

func wordAfter(script, word string) string {
	fields := strings.Fields(script)
	return fields[slices.Index(fields, word)+1]
}

func (c fakeConn) Exec(_ context.Context, cmd engine.Command) (engine.Result, error) {
	w, has := c.w, func(part string) bool { return strings.Contains(cmd.Script, part) }
	w.mu.Lock()
	defer w.mu.Unlock()
	w.contacted[c.h.Name] = true
	for key, answer := range w.answers[c.h.Name] {
		if has(key) {
			return engine.Result{Stdout: []byte(answer)}, nil
		}
	}
	var out string
	switch {
	case has("stat -L"):
		_, paths, _ := strings.Cut(cmd.Script, " -- ")
		return engine.Result{Status: 1, Stderr: []byte(strings.Repeat("stat: x: No such file or directory\n", len(strings.Fields(paths))))}, nil
	case has("df -Pk"):
		out = surveyOutput(c.h, 20000, "nameserver 192.0.2.53", "")
	case has("--accept"):
		address := wordAfter(cmd.Script, "--listen")
		w.listening[address], out = nil, "pid "+address+"\nListening on "+address+" as 3.\n"
	case has("kill "):
		delete(w.listening, strings.Trim(wordAfter(cmd.Script, "-TERM"), "-;"))
	case has("--datagram"):
		address, arrived := wordAfter(cmd.Script, "--listen"), make(chan struct{}, 100)
		w.listening[address] = arrived
		w.mu.Unlock()
		defer func() { w.mu.Lock(); delete(w.listening, address) }()
		select {
		case <-arrived:
		case <-time.After(dialTimeout):
			return engine.Result{Status: 124}, nil
		}
	case has("logger"):
		address := wordAfter(cmd.Script, "--server") + ":" + wordAfter(cmd.Script, "--port")
		if arrived := w.listening[address]; arrived != nil && !w.dropped(c.h.Name, address) {
			arrived <- struct{}{}
		}
	}
	return engine.Result{Stdout: []byte(out)}, nil
}

func (c fakeConn) Dial(ctx context.Context, address string) (net.Conn, error) {
	if c.w.dropped(c.h.Name, address) {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	c.w.mu.Lock()
	defer c.w.mu.Unlock()
	c.w.dials++
	if _, open := c.w.listening[address]; !open && !c.w.serving[c.w.c.Hosts[netip.MustParseAddrPort(address).Addr().As4()[3]-1].Name] {
		return nil, errors.New("connection refused")
	}
	conn, _ := net.Pipe()
	return conn, nil
}

// run returns the failures and warnings of a dry run, which must be quick and leave no listener.
func (w *world) run(t *testing.T) (report string) {
	synctest.Test(t, func(t *testing.T) {
		var g engine.Graph
		g.Add(Nodes(w.c, w.o)...)
		began := time.Now()
		_, err := engine.Run(t.Context(), &g, engine.Options{DryRun: true, Forks: 2,
			Connect: func(name string) engine.Conn {
				return fakeConn{w: w, h: w.c.Hosts[slices.IndexFunc(w.c.Hosts, func(h *spec.Host) bool { return h.Name == name })]}
			},
			Events: func(e engine.Event) {
				if e.Kind != engine.EventStart && e.Kind != engine.EventDone {
					report += fmt.Sprintf("%s %s: %s\n", e.Kind, e.Host, e.Message)
				}
			}})
		if took := time.Since(began); err != nil || took > 3*time.Second || len(w.listening) > 0 {
			t.Errorf("error %v after %s; still listening: %v", err, took, w.listening)
		}
	})
	return report
}

func (w *world) expect(t *testing.T, parts ...string) {
	t.Helper()
	report := w.run(t)
	if strings.Count(report, "\n") != len(parts) || slices.ContainsFunc(parts, func(p string) bool { return !strings.Contains(report, p) }) {
		t.Errorf("report:\n%swant one line for each of %q", report, parts)
	}
}

func TestHostChecks(t *testing.T) {
	const nginx = "/proc/net/tcp6:   0: 00000000000000000000000000000000:192B 00000000000000000000000000000000:0000 0A 0:0 00:0 0 0 0 777 1\n"
	for name, c := range map[string]struct {
		spoil func(w *world, h *spec.Host)
		want  []string
	}{
		"sound": {func(*world, *spec.Host) {}, nil},
		"all at once": {func(_ *world, h *spec.Host) { h.Facts = &facts.Facts{Machine: "riscv64", MemoryMB: 900} },
			[]string{"--skip-gate systemd", "riscv64", "900 MB", "cgroup v1, which Kubernetes 1.35 refuses"}},
		"ignored": {func(_ *world, h *spec.Host) { h.Facts.MemoryMB, spec.Part[settings](h).IgnoreChecks = 900, true }, []string{"warning w1: it has 900 MB"}},
		"skipped": {func(w *world, h *spec.Host) {
			h.Facts.MemoryMB, w.o.Skip = 900, func(gate string) bool { return gate == "memory" }
		}, nil},
		"v1 allowed":     {func(_ *world, h *spec.Host) { h.Facts.CgroupV2, kubelet.Of(h).AllowCgroupV1 = false, true }, nil},
		"too old for v2": {func(_ *world, h *spec.Host) { h.Release.CgroupV2 = false }, []string{"cgroup v2"}},
		"CentOS 6":       {func(_ *world, h *spec.Host) { h.Facts.OS = facts.OS{ID: "centos", Version: "6"} }, []string{"runs CentOS 6, and the oldest that spray supports is CentOS 7"}},
		"Ubuntu 17.10":   {func(_ *world, h *spec.Host) { h.Facts.OS = facts.OS{ID: "ubuntu", Version: "17.10"} }, []string{"is Ubuntu 18.04; upgrade"}},
		"the oldest systems": {func(w *world, _ *spec.Host) {
			for i, os := range []facts.OS{{ID: "centos", Version: "7"}, {ID: "ubuntu", Version: "18.04"}, {ID: "debian"}, {ID: "debian", Version: "10"}, {ID: "alpine", Version: "3"}} {
				w.c.Hosts[i].Facts.OS = os
			}
		}, nil},
		"clones":     {func(w *world, h *spec.Host) { h.Facts.MachineID, w.c.Hosts[4].Facts.MachineID = "a", "a" }, []string{"warning w1: w1, w2 have the same /etc/machine-id"}},
		"old kernel": {func(w *world, h *spec.Host) { w.c.KubeProxy.Mode, h.Facts.Kernel = "nftables", "5.4.0-1-aws" }, []string{"needs 5.13"}},
		"no IPVS": {func(w *world, h *spec.Host) {
			w.c.KubeProxy.Mode = "ipvs"
			w.answers[h.Name] = map[string]string{"modules.dep": "CONFIG_BRIDGE_NETFILTER=y\nCONFIG_VXLAN=y\nCONFIG_NF_CONNTRACK=y\n"}
		}, []string{"lacks the module ip_vs, needed for kube-proxy's ipvs mode"}},
		"stub and full disk": {func(w *world, h *spec.Host) {
			w.answers[h.Name] = map[string]string{"df -Pk": surveyOutput(h, 1500, "nameserver 127.0.0.53", "")}
		}, []string{"/etc/resolv.conf names 127.0.0.53", "/ has 1500 MB free"}},
		"no resolver": {func(w *world, h *spec.Host) {
			w.answers[h.Name] = map[string]string{"df -Pk": surveyOutput(h, 9000, "", "")}
		}, []string{"names no nameserver"}},
		"upstreams instead": {func(w *world, h *spec.Host) {
			dns.Of(w.c).Upstreams, w.answers[h.Name] = []string{"192.0.2.53"}, map[string]string{"df -Pk": surveyOutput(h, 9000, "", "")}
		}, nil},
		"the operator's nginx": {func(w *world, h *spec.Host) {
			w.answers[h.Name] = map[string]string{"df -Pk": surveyOutput(h, 9000, "nameserver 192.0.2.53", nginx), "socket:[777]": "nginx\n41\n"}
		}, []string{"port 6443/tcp, which the proxy to the API servers needs, is held by nginx (process 41)"}},
		"the cluster's nginx": {func(w *world, h *spec.Host) {
			w.answers[h.Name] = map[string]string{"df -Pk": surveyOutput(h, 9000, "nameserver 192.0.2.53", nginx), "socket:[777]": "nginx\n41\npod\n"}
		}, nil},
		"clock":       {func(_ *world, h *spec.Host) { h.Facts.ClockOffset = -10 * time.Minute }, []string{"failed w1: its clock is 10m0s behind"}},
		"small drift": {func(_ *world, h *spec.Host) { h.Facts.ClockOffset = 3 * time.Second }, []string{"warning w1: its clock is 3s ahead of"}},
		"slow link":   {func(_ *world, h *spec.Host) { h.Facts.ClockOffset, h.Facts.ClockError = 3*time.Second, 4*time.Second }, nil},
		"the operator's clock": {func(w *world, _ *spec.Host) {
			for _, h := range w.c.Hosts {
				h.Facts.ClockOffset = time.Hour
			}
		}, []string{"1h0m0s ahead of that of the machine that runs spray"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(2)
			c.spoil(w, w.c.Hosts[3])
			w.expect(t, c.want...)
		})
	}
}

func TestFirewall(t *testing.T) {
	w := newWorld(2)
	w.c.Hosts[1].Facts.Firewall, w.c.Hosts[4].Facts.Firewall = facts.Firewalld, facts.UFW
	w.c.Hosts[1].Facts.MemoryMB = 1
	w.dropped = func(_, address string) bool { return address == "192.0.2.2:2380" || address == "192.0.2.5:8472" }
	w.expect(t, "it has 1 MB",
		"cp1, cp3 cannot reach port 2380/tcp of cp2 (192.0.2.2), for etcd's peers: no answer; open it on cp2, as with `firewall-cmd --permanent --add-port=2380/tcp",
		"cp1 cannot reach port 8472/udp of w2 (192.0.2.5), for flannel: no datagram arrived; open it on w2, as with `ufw allow 8472/udp`")
}

func TestRerunProbesNothing(t *testing.T) {
	w := newWorld(2)
	for _, h := range w.c.Hosts {
		w.serving[h.Name] = true
	}
	w.dropped = func(_, _ string) bool { return true }
	w.expect(t)
}

func TestNewWorkerLeavesUnsurveyedHostsAlone(t *testing.T) {
	w := newWorld(3)
	for _, h := range w.c.Hosts[:5] {
		if w.serving[h.Name] = true; h.Name != "cp1" {
			h.Facts = nil
		}
	}
	w.o.Hosts = w.c.Hosts[5:]
	w.dropped = func(_, address string) bool { return address == "192.0.2.3:6443" || address == "192.0.2.6:10250" }
	w.expect(t, "w3 cannot reach port 6443/tcp of cp3", "cp1 cannot reach port 10250/tcp of w3")
	if len(w.contacted) != 2 {
		t.Errorf("contacted %v, want only cp1 and w3", w.contacted)
	}
}

func TestProbesAreLinear(t *testing.T) {
	w := newWorld(100)
	w.expect(t)
	if want := 6 + 6 + 6 + 3*100 + 103; w.dials != want {
		t.Errorf("%d dials, want %d", w.dials, want)
	}
}
