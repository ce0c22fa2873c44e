//go:build e2e && bench

package e2e

import (
	"fmt"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

const (
	benchFrom, benchFromEtcd = "1.33.4", "3.5.33"
	benchTo, benchToEtcd     = "1.34.3", "3.6.14"

	workInstall = "Install"
	workUpgrade = "Upgrade by one minor"
)

// benchLab has the defaults that users get, without the tests' shorter timeouts.
func benchLab(t *testing.T, workers int) *lab {
	l := newLab(t, shape{name: "bench", controlPlanes: 3, workers: workers, versions: []string{benchFrom, benchTo}})
	l.setVars(t, "quick", "")
	return l
}

// serveAndSettle gives the drains of an upgrade something to move.
func (l *lab) serveAndSettle(t *testing.T) {
	l.deploy(t, server("web", 2, ""))
	l.expose(t, "web")
	l.protect(t, "web", 2)
	l.settle(t)
}

// TestBenchCluster measures a cluster's life with spray, and its install and upgrade by hand.
func TestBenchCluster(t *testing.T) {
	inTurn(t, contender{"spray", func(t *testing.T) {
		l := benchLab(t, 3)
		five := without(l.hosts(), "worker3")
		l.enlist(t, five...)
		l.timed(t, workInstall, "cluster")
		l.wantNodes(t, five...)
		l.settle(t)
		l.timed(t, "Rerun", "cluster")
		l.timed(t, "Status", "status")
		l.do(t, "delay", "250")
		l.timed(t, "Rerun at 250 ms", "cluster")
		l.timed(t, "Status at 250 ms", "status")
		l.do(t, "delay", "0")
		l.addWorker(t, "Add one worker", "worker3", five)
		l.serveAndSettle(t)
		l.timed(t, workUpgrade, "upgrade", "--to", benchTo, "--yes")
		l.wantKubelets(t, benchTo, five)
		l.timed(t, "Reset", "reset", "--yes")
		l.wantBlank(t, five...)
	}}, contender{"by_hand", func(t *testing.T) {
		l := benchLab(t, 2)
		recordBaseline(t, workInstall, l.byHand(t, "install", benchFrom, benchFromEtcd))
		l.wantNodes(t, l.hosts()...)
		l.step("upgrade", func(t *testing.T) {
			l.serveAndSettle(t)
			recordBaseline(t, workUpgrade, l.byHand(t, "upgrade", benchTo, benchToEtcd))
			l.wantKubelets(t, benchTo, l.hosts())
		})
	}})
}

// bareNodes has workers run no pod: two cores can keep 70 kubelets alive, but not their 210 pods as well.
// They reach the API at cp1, in place of a load balancer of their own. The usual pod range ends at 64 nodes.
const bareNodes = `kube_network_plugin: cni
dns_mode: none
kube_proxy_remove: true
loadbalancer_apiserver: {address: 10.77.0.11, port: 6443}
kube_pods_subnet: 10.233.128.0/17
kubelet_custom_flags: [--housekeeping-interval=1m]
kube_controller_node_monitor_grace_period: 5m
kubeadm_init_timeout: 10m
`

// bridgeNetwork makes a node Ready without a network plugin.
const bridgeNetwork = `{"cniVersion": "1.0.0", "name": "pods", "type": "bridge"}` + "\n"

// TestBenchManyNodes adds a worker to 4 nodes, joins 70 in one run, and then adds one to 60 nodes.
func TestBenchManyNodes(t *testing.T) {
	l := benchLab(t, 71)
	l.setVars(t, "bare", bareNodes)
	prepare := func(t *testing.T, host string) {
		l.put(t, host, "/etc/cni/net.d/10-bridge.conf", bridgeNetwork)
		l.sh(t, host, "systemctl mask --now systemd-logind") // it takes one of the machine's inotify instances
	}
	addTo := func(nodes int) contender {
		return contender{fmt.Sprint("add_to_", nodes), func(t *testing.T) {
			l.do(t, "wipe", "worker71")
			prepare(t, "worker71")
			l.settle(t)
			before := busy(t)
			time.Sleep(5 * time.Second)
			record(t, fmt.Sprintf("Cores that %d idle nodes use", nodes), "cores", (busy(t)-before)/5)
			l.addWorker(t, fmt.Sprintf("Add one bare worker to %d nodes", nodes), "worker71", l.hosts()[:nodes])
		}}
	}
	for _, host := range l.hosts() {
		prepare(t, host)
	}
	l.enlist(t, l.hosts()[:4]...)
	l.spray(t, exitDone, "cluster")
	inTurn(t, addTo(4))

	l.do(t, "wipe", "worker71")
	prepare(t, "worker71")
	l.enlist(t, l.hosts()...)
	l.timed(t, "Join 70 kubelets", "scale")
	l.awaitBoot(t, l.hosts()...)
	l.wantNodes(t, l.hosts()...)

	l.spray(t, exitDone, append([]string{"remove-node", "--yes"}, l.hosts()[60:]...)...)
	l.do(t, append([]string{"stop"}, l.hosts()[60:]...)...)
	inTurn(t, addTo(60))
}

// addWorker measures that, and takes the worker out again.
func (l *lab) addWorker(t *testing.T, work, worker string, present []string) {
	all := append([]string{worker}, present...)
	l.enlist(t, all...)
	l.timed(t, work, "scale")
	l.awaitBoot(t, worker)
	l.wantNodes(t, all...)
	l.spray(t, exitDone, "remove-node", worker, "--yes")
	l.enlist(t, present...)
}

func (l *lab) wantKubelets(t *testing.T, version string, hosts []string) {
	t.Helper()
	l.wantNodes(t, hosts...)
	for name, node := range l.nodes(t) {
		equal(t, "the kubelet of "+name, bare(node.Status.NodeInfo.KubeletVersion), version)
	}
}

func (l *lab) byHand(t *testing.T, work, kubernetes, etcd string) time.Duration {
	t.Helper()
	addresses := func(role string) (list string) {
		for _, host := range withRole(l.hosts(), role) {
			list += address(host) + " "
		}
		return list
	}
	cmd, p := l.command(t.Context(), "run", "--", "../bench/byhand/run.sh", work), l.pins(t)
	for name, value := range map[string]string{
		"CPS": addresses("cp"), "WORKERS": addresses("worker"), "KEY": filepath.Join(l.dir, "id_ed25519"),
		"MIRROR": "http://" + bridge + ":8080", "REGISTRY": "http://" + bridge + ":5000", "ARCH": runtime.GOARCH, "KUBE": kubernetes, "ETCD": etcd,
		"CONTAINERD": p.Containerd, "RUNC": p.Runc, "CNI": p.CNI, "CRICTL": p.Crictl, "COREDNS": p.CoreDNS, "FLANNEL": p.Flannel, "ROUTER": p.Router,
	} {
		cmd.Env = append(cmd.Env, name+"="+value)
	}
	before := busy(t)
	o := measure(t, cmd)
	said := fmt.Sprintf("%s by hand, while the machine used %.1f s of CPU:\n", work, busy(t)-before)
	for line := range strings.Lines(o.output) {
		if step, timed := strings.CutPrefix(line, "### "); timed {
			said += step
		}
	}
	t.Log(said)
	return o.took
}
