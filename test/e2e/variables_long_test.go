//go:build e2e && long

package e2e

import (
	"context"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"strings"
	"sync"
	"testing"
)

const proxyCA = "/etc/operator-proxy-ca.pem"

// The two example.com names are in the certificate of the test's own TLS server, and resolve nowhere in the lab.
const effectiveVars = `
https_proxy: http://` + bridge + `:3128
https_proxy_cert_file: ` + proxyCA + `
dl_k8s_io_url: https://files.example.com/dl.k8s.io
containerd_registries_mirrors:
  - {prefix: registry.k8s.io, server: "https://images.example.com", mirrors: [{host: "https://images.example.com"}]}
  - {prefix: docker.io, server: "https://images.example.com", mirrors: [{host: "https://images.example.com"}]}
kube_apiserver_bind_address: "{{ main_ip }}"
kube_api_anonymous_auth: false
kubernetes_audit: true
supplementary_addresses_in_ssl_keys: [api.example.test]
kube_kubeadm_apiserver_extra_args: {goaway-chance: 0.001}
apiserver_extra_volumes: [{name: mine, hostPath: /etc/systemd, mountPath: /mine}]
kube_feature_gates: [ContextualLogging=false]
kube_apiserver_node_port_range: 20000-20100
etcd_quota_backend_bytes: 3000000000
etcd_metrics_port: 2381
kube_proxy_metrics_bind_address: 127.0.0.1:10299
kubelet_max_pods: 77
kube_memory_reserved: 123Mi
node_labels: {example.test/zone: a}
additional_sysctl: [{name: net.ipv4.tcp_keepalive_time, value: 777}]
`

// TestVariablesTakeEffect asks the running components, not their files.
func TestVariablesTakeEffect(t *testing.T) {
	l := newLab(t, shape{name: "variables", controlPlanes: 1})
	l.setVars(t, "effective", effectiveVars)
	proxied := l.serveInterceptingProxy(t, "3128", "cp1")
	l.step("install", func(t *testing.T) { l.spray(t, exitDone, "cluster") })

	const kubectl = "kubectl --kubeconfig " + adminConf + " "
	ip := address("cp1")
	listeners := "ss -Hltn 'sport = :6443' | while read -r _ _ _ local _; do echo $local; done | sort | xargs"
	for name, c := range map[string]struct{ script, want string }{
		"bind_address":     {listeners, ip + ":6443 127.0.0.1:6443"},
		"anonymous_auth":   {"curl -sk -o /dev/null -w '%{http_code}' https://127.0.0.1:6443/livez", "401"},
		"probes_pass":      {kubectl + "-n kube-system wait --for condition=Ready --timeout 40s pod/kube-apiserver-cp1", "condition met"},
		"audit":            {kubectl + "get secret audited || :; for i in $(seq 50); do grep -m 1 secrets/audited /var/log/kubernetes/audit/*.log && break; sleep 0.1; done", `"code":404`},
		"certificate_name": {kubectl + "--tls-server-name api.example.test get --raw /livez", "ok"},
		"extra_args":       {"pgrep -a kube-apiserver", "--goaway-chance=0.001"},
		"extra_volume":     {"ls /proc/$(pgrep kube-apiserver)/root/mine", "system.conf"},
		"feature_gate":     {kubectl + "get --raw /metrics | grep 'feature_enabled.*ContextualLogging'", "} 0"},
		"node_ports":       {kubectl + "create service nodeport x --tcp 80 --node-port 30000 2>&1 || :", "20000-20100"},
		"etcd":             {"curl -s http://127.0.0.1:2381/metrics | grep ^etcd_server_quota_backend_bytes", "3e+09"},
		"kube_proxy":       {"curl -s http://127.0.0.1:10299/proxyMode", "iptables"},
		"max_pods":         {kubectl + "get node cp1 -o jsonpath={.status.capacity.pods}", "77"},
		"reservation":      {kubectl + "get --raw /api/v1/nodes/cp1/proxy/configz", `"memory":"123Mi"`},
		"label":            {kubectl + "get node -l example.test/zone=a -o name", "node/cp1"},
		"sysctl":           {"cat /proc/sys/net/ipv4/tcp_keepalive_time", "777"},
	} {
		t.Run(name, func(t *testing.T) { contains(t, c.script, l.sh(t, "cp1", c.script), c.want) })
	}
	t.Run("proxy_and_mirrors", func(t *testing.T) {
		for _, name := range []string{"files.example.com:443", "images.example.com:443"} {
			if _, asked := proxied.Load(name); !asked {
				t.Errorf("nothing came through the proxy from %s", name)
			}
		}
	})
	t.Run("second_run_changes_nothing", func(t *testing.T) { l.wantConverged(t, l.hosts()) })
	t.Run("back_to_every_address", func(t *testing.T) {
		l.spray(t, exitDone, "cluster", "-e", "kube_apiserver_bind_address=0.0.0.0")
		equal(t, "listeners", l.sh(t, "cp1", listeners), "*:6443")
	})
	t.Run("reset", func(t *testing.T) {
		l.spray(t, exitDone, "reset", "--yes")
		l.wantBlank(t, "cp1")
	})
}

// serveInterceptingProxy answers every CONNECT itself, from the lab's mirror, and gives the host its CA.
// It notes the addresses that were asked for.
func (l *lab) serveInterceptingProxy(t *testing.T, port, host string) *sync.Map {
	mirror := httptest.NewTLSServer(&httputil.ReverseProxy{
		Transport: &http.Transport{DialContext: l.dial},
		Rewrite: func(r *httputil.ProxyRequest) {
			r.Out.URL.Scheme, r.Out.URL.Host = "http", bridge+":8080"
			if strings.HasPrefix(r.In.Host, "images.") {
				r.Out.URL.Host = bridge + ":5000"
			}
		},
	})
	t.Cleanup(func() { mirror.CloseClientConnections(); mirror.Close() })
	l.put(t, host, proxyCA, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: mirror.Certificate().Raw})))

	asked := new(sync.Map)
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // however it ends, both sides are closed
		_, _ = to.Close(), from.Close()
	}
	tunnel := func(w http.ResponseWriter, r *http.Request) {
		asked.Store(r.Host, true)
		backend, err := new(net.Dialer).DialContext(context.Background(), "tcp", mirror.Listener.Addr().String())
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		client, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			_ = backend.Close()
			return
		}
		_, _ = io.WriteString(client, "HTTP/1.1 200 OK\r\n\r\n") // a failure ends the copies too
		go pass(backend, client)
		pass(client, backend)
	}
	listener := l.listen(t, port)
	go func() { _ = http.Serve(listener, http.HandlerFunc(tunnel)) }() // until the listener is closed
	return asked
}
