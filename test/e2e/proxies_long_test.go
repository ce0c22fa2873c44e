//go:build e2e && long

package e2e

import (
	"context"
	"testing"
)

// TestLocalProxies takes a worker from no proxy to HAProxy, to nginx and back, and removes the control plane that it then depends on.
func TestLocalProxies(t *testing.T) {
	l := newLab(t, shape{name: "proxies", controlPlanes: 2, etcd: 1, workers: 1, with: []string{"haproxy"}})
	const none = "loadbalancer_apiserver_localhost: false\n"
	uses := func(t *testing.T, endpoint, manifest string) {
		t.Helper()
		equal(t, "the kubelet's server", serverLine(l.sh(t, "worker1", "cat /etc/kubernetes/kubelet.conf")), "https://"+endpoint+":6443")
		equal(t, "the worker's static pods", l.sh(t, "worker1", "ls /etc/kubernetes/manifests"), manifest)
		l.wantTraffic(t, "worker1", "worker1")
	}
	change := func(settings, endpoint, manifest string) func(*testing.T) {
		return func(t *testing.T) {
			l.setVars(t, "proxy", settings)
			l.spray(t, exitDone, "cluster")
			uses(t, endpoint, manifest)
			equal(t, "a second run's changes", l.spray(t, exitDone, "cluster").eventsOf("change"), nil)
		}
	}
	l.step("none", change(none, address("cp1"), ""))
	l.step("haproxy", change("loadbalancer_apiserver_type: haproxy\n", "127.0.0.1", "haproxy.yml"))
	t.Run("haproxy_fails_over", func(t *testing.T) {
		l.do(t, "stop", "cp1")
		for range 4 {
			eventually(t, "the API through HAProxy", func(context.Context) error {
				return l.prints("worker1", "curl -ksS -m 5 https://127.0.0.1:6443/livez", "ok")
			})
		}
		l.do(t, "start", "cp1")
		l.awaitHealth(t)
	})
	t.Run("a_proxy_that_fails_is_replaced_by_the_old_one", func(t *testing.T) {
		l.spray(t, exitFailed, "cluster", "-e", "loadbalancer_apiserver_type=nginx", "-e", "nginx_image_repo=docker.io/lab/probe", "-e", "nginx_image_tag=1",
			"-e", "kubeadm_init_timeout=15s").says(t, "haproxy has been put back")
		eventually(t, "the API through HAProxy", func(context.Context) error {
			return l.prints("worker1", "curl -ksS -m 5 https://127.0.0.1:6443/livez", "ok")
		})
	})
	l.step("nginx", change("", "127.0.0.1", "nginx-proxy.yml"))
	l.step("none_again", change(none, address("cp1"), ""))
	l.step("the_endpoint_is_removed", func(t *testing.T) {
		l.spray(t, exitDone, "remove-node", "cp1", "--yes")
		l.only, l.client = without(l.hosts(), "cp1"), nil
		l.enlist(t, l.hosts()...)
		l.wantNodes(t, "cp2", "worker1")
		uses(t, address("cp2"), "")
		l.wantConverged(t, l.hosts())
	})
	l.step("reset", l.resetBlank)
}
