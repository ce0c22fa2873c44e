//go:build e2e && long

package e2e

import (
	"context"
	"io"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
)

func TestAnyControlPlaneOff(t *testing.T) {
	l := newLab(t, shape{name: "any-off", controlPlanes: 3, workers: 2})
	l.step("install", func(t *testing.T) { l.spray(t, exitDone, "cluster") })
	for _, host := range numbered("cp", 3) {
		l.step(host, func(t *testing.T) {
			l.awaitBoot(t, l.hosts()...)
			l.awaitHealth(t)
			l.surviveWithout(t, host)
		})
	}
}

func TestExternalBalancer(t *testing.T) {
	l := newLab(t, shape{name: "balancer", controlPlanes: 3, workers: 1})
	l.setVars(t, "load balancer", "apiserver_loadbalancer_domain_name: api.example.test\nloadbalancer_apiserver: {address: "+bridge+", port: 8443}\n")
	clients := l.serveLoadBalancer(t, "8443")
	l.step("install", func(t *testing.T) {
		l.spray(t, exitDone, "cluster")
		l.wantNodes(t, l.hosts()...)
		l.wantTraffic(t, "worker1", "worker1")
	})
	l.step("workers_use_it", func(t *testing.T) {
		contains(t, "kubelet.conf", l.sh(t, "worker1", "grep server: /etc/kubernetes/kubelet.conf"), "https://api.example.test:8443")
		equal(t, "static pods of the worker", l.sh(t, "worker1", "ls /etc/kubernetes/manifests"), "")
		if _, used := clients.Load(address("worker1")); !used {
			t.Error("worker1 never connected to the load balancer")
		}
		contains(t, "the kubeconfig's server", serverLine(l.start(t, "kubeconfig").wait(t, exitDone).stdout.String()), ":8443")
	})
	l.step("second_run_changes_nothing", func(t *testing.T) { l.wantConverged(t, l.hosts()) })
	l.step("reset", func(t *testing.T) {
		l.spray(t, exitDone, "reset", "--yes")
		l.wantBlank(t, l.hosts()...)
		equal(t, "the load balancer in /etc/hosts", l.sh(t, "worker1", "grep example.test /etc/hosts || :"), "")
	})
}

func serverLine(kubeconfig string) string {
	_, rest, _ := strings.Cut(kubeconfig, "server: ")
	line, _, _ := strings.Cut(rest, "\n")
	return line
}

// serveLoadBalancer passes connections to the first API server that takes them, and notes the clients' addresses.
func (l *lab) serveLoadBalancer(t *testing.T, port string) *sync.Map {
	listener, clients := l.listen(t, port), new(sync.Map)
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // however it ends, both sides are closed
		_, _ = to.Close(), from.Close()
	}
	serve := func(client net.Conn) {
		ip, _, _ := net.SplitHostPort(client.RemoteAddr().String())
		clients.Store(ip, true)
		for _, host := range numbered("cp", l.controlPlanes) {
			if backend, err := l.dial(context.Background(), "tcp", address(host)+":6443"); err == nil {
				go pass(backend, client)
				pass(client, backend)
				return
			}
		}
		_ = client.Close()
	}
	go func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go serve(client)
		}
	}()
	return clients
}

func TestHalfInstalled(t *testing.T) {
	l := newLab(t, shape{name: "half", controlPlanes: 1, workers: 1})
	reset := func(t *testing.T) {
		l.spray(t, exitDone, "reset", "--yes")
		l.wantBlank(t, l.hosts()...)
	}
	killAfter := func(t *testing.T, summary string) {
		r := l.start(t, "cluster", "-o", "json")
		r.until(t, summary, func() bool { return slices.Contains(r.changed(summary), "cp1") })
		r.kill(t)
	}
	l.step("wrong_checksum", func(t *testing.T) {
		l.spray(t, exitFailed, "cluster", "-e", "kubelet_binary_checksum=sha256:"+strings.Repeat("0", 64)).says(t, "kubelet", strings.Repeat("0", 64))
		for _, host := range l.hosts() {
			l.sh(t, host, "test ! -e /usr/local/bin/kubelet")
		}
	})
	l.step("reset_after_a_failure", reset)
	l.step("reset_after_a_kill", func(t *testing.T) {
		killAfter(t, "start kubelet")
		reset(t)
	})
	l.step("killed_install_finishes", func(t *testing.T) {
		killAfter(t, "start etcd")
		l.spray(t, exitDone, "cluster")
		l.wantNodes(t, l.hosts()...)
		l.wantConverged(t, l.hosts())
	})
}
