//go:build e2e && long

package e2e

import (
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"
)

// TestScaleWorkers goes from three workers to six and back, behind an HTTP proxy and with etcd on hosts of its own.
func TestScaleWorkers(t *testing.T) {
	l := newLab(t, shape{name: "workers", controlPlanes: 2, etcd: 3, workers: 6, ini: true})
	oldWorkers, newWorkers := numbered("worker", 3), []string{"worker4", "worker5", "worker6"}
	members, allNodes := numbered("etcd", 3), without(l.hosts(), numbered("etcd", 3)...)
	first := without(l.hosts(), newWorkers...)
	proxy := l.serveProxy(t)

	l.step("install", func(t *testing.T) {
		l.enlist(t, first...)
		l.setVars(t, "proxy", "http_proxy: http://"+bridge+":3128\nhttps_proxy: http://"+bridge+":3128\n")
		l.spray(t, exitDone, "cluster")
		l.wantNodes(t, without(allNodes, newWorkers...)...)
		l.wantEtcd(t, members...)
	})
	noWriteLost := l.keepWriting(t)

	l.step("status_names_hosts_that_have_not_joined", func(t *testing.T) {
		l.enlist(t, append(slices.Clone(first), "worker4")...)
		s := l.status(t, exitFailed)
		if h := s.host(t, "worker4"); !h.Reachable || h.Joined || !s.host(t, "worker3").Joined {
			t.Errorf("status: %+v", s)
		}
	})
	l.step("unreachable_worker_stops_no_other", func(t *testing.T) {
		l.settle(t)
		unchanged := l.watch(t, everything, oldWorkers...)
		l.enlist(t, without(l.hosts(), "worker5")...)
		l.do(t, "stop", "worker6")
		t.Cleanup(func() { l.do(t, "start", "worker6") })
		r := l.spray(t, exitFailed, "scale", "--timeout", "5")
		r.says(t, "worker6")
		equal(t, "unreachable hosts", r.recap(t).Unreachable, 1)
		l.wantNodes(t, without(allNodes, "worker5", "worker6")...)
		unchanged()
	})
	l.step("scale_to_six", func(t *testing.T) {
		l.settle(t)
		unchanged := l.watch(t, everything, first...)
		l.enlist(t, l.hosts()...)
		l.spray(t, exitDone, "scale")
		l.wantNodes(t, allNodes...)
		unchanged()
		l.wantNoJoinCredentials(t, newWorkers...)
		l.wantTraffic(t, "worker6", "worker1")
		proxy.wantOnlyDownloads(t, "worker5", "worker6")
		// Had the new workers entered the others' proxy exceptions, this would restart them.
		l.wantConverged(t, l.hosts())
	})
	l.step("replaced_worker", func(t *testing.T) {
		knownHosts := filepath.Join(l.dir, "known_hosts")
		keys, err := os.ReadFile(knownHosts)
		must(t, err)
		l.do(t, "wipe", "worker5")
		must(t, os.WriteFile(knownHosts, keys, 0o600)) // the lab forgets the old key, which an operator's machine would not
		l.spray(t, exitFailed, "scale", "--limit", "worker5").advises(t, "forget the old key with: ssh-keygen -R").has(t, knownHosts)
		l.wantBlank(t, "worker5")
		l.do(t, "run", "--", "ssh-keygen", "-R", address("worker5"), "-f", knownHosts)
		l.spray(t, exitDone, "scale")
		l.awaitBoot(t, "worker5")
		l.wantTraffic(t, "worker5", "worker1")
	})
	l.step("removal_that_costs_quorum", func(t *testing.T) {
		l.arrange(t, "etcd3", "systemctl stop etcd", "systemctl start etcd")
		l.wantNoChange(t, files+services, l.hosts(), exitFailed, "remove-node", "etcd1", "--yes").says(t, "quorum", "etcd3")
	})
	l.step("stray_node", func(t *testing.T) {
		l.awaitHealth(t)
		l.wantEtcd(t, members...)
		l.enlist(t, without(l.hosts(), "worker5")...)
		l.spray(t, exitDone, "cluster").says(t, "remove-node worker5")
		l.wantNodes(t, allNodes...)
		status := l.start(t, "status", "-o", "json")
		<-status.ended // whether a stray is unhealthy is not promised
		equal(t, "strays", decodeReport(t, status).Strays, []string{"worker5"})
	})
	l.step("back_to_three", func(t *testing.T) {
		unchanged := l.watch(t, files+services, oldWorkers...)
		l.spray(t, exitDone, "remove-node", "worker5", "--yes") // which the inventory has no more
		l.wantBlank(t, "worker5")
		l.do(t, "stop", "worker5")

		l.deploy(t, server("evicted", 1, "worker4"))
		l.spray(t, exitDone, "remove-node", "worker4", "--yes")
		l.wantBlank(t, "worker4")
		for _, pod := range list(t, l.api(t).CoreV1().Pods(namespace).List).Items {
			if pod.Spec.NodeName == "worker4" {
				t.Errorf("the pod %s was not drained", pod.Name)
			}
		}
		remove(t, l.api(t).AppsV1().Deployments(namespace).Delete, "evicted")
		l.enlist(t, without(l.hosts(), "worker4", "worker5")...)

		notReset := l.watch(t, files, "worker6")
		l.spray(t, exitDone, "remove-node", "-e", "node=worker6", "-e", "reset_nodes=false", "--yes")
		notReset()
		l.do(t, "stop", "worker6")

		l.enlist(t, first...)
		l.wantNodes(t, without(allNodes, newWorkers...)...)
		unchanged()
		l.awaitHealth(t)
	})
	l.step("no_write_is_lost", noWriteLost)
	l.step("status_with_the_api_down", func(t *testing.T) {
		l.do(t, "stop", "cp1", "cp2")
		s := l.status(t, exitFailed, "--timeout", "3")
		if s.Healthy || s.host(t, "cp1").Reachable || !s.host(t, "worker1").Reachable || !s.host(t, "etcd1").Etcd.Healthy {
			t.Errorf("status: %+v", s)
		}
	})
}

// httpProxy forwards to the lab's mirror and registry, and notes all else that it is asked for.
type httpProxy struct {
	mu      sync.Mutex
	clients map[string]bool
	refused []string
}

func (l *lab) serveProxy(t *testing.T) *httpProxy {
	p := &httpProxy{clients: map[string]bool{}}
	forward := &httputil.ReverseProxy{
		Rewrite:   func(*httputil.ProxyRequest) {}, // a proxy's requests name their destination
		Transport: &http.Transport{DialContext: l.dial, DisableCompression: true},
		ErrorLog:  log.New(io.Discard, "", 0),
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		client, _, _ := net.SplitHostPort(r.RemoteAddr)
		download := r.Method != http.MethodConnect && (r.URL.Host == bridge+":8080" || r.URL.Host == bridge+":5000")
		p.mu.Lock()
		if p.clients[client] = true; !download {
			p.refused = append(p.refused, client+" "+r.Method+" "+r.RequestURI)
		}
		p.mu.Unlock()
		if download {
			forward.ServeHTTP(w, r)
		} else {
			http.Error(w, "only the mirror is behind this proxy", http.StatusBadGateway)
		}
	})}
	listener := l.listen(t, "3128")
	go func() { _ = server.Serve(listener) }() // until Close
	t.Cleanup(func() { _ = server.Close() })
	return p
}

func (p *httpProxy) wantOnlyDownloads(t *testing.T, hosts ...string) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, host := range hosts {
		if !p.clients[address(host)] {
			t.Errorf("%s did not use the proxy", host)
		}
	}
	equal(t, "requests that should have gone past the proxy", p.refused, nil)
}
