package leftovers

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/spray/spray/engine/steps/stepstest"
)

func mounting(node, hostPath string, args ...string) corev1.Pod {
	return corev1.Pod{Spec: corev1.PodSpec{
		NodeName: node, Containers: []corev1.Container{{Args: args}},
		Volumes: []corev1.Volume{{VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: hostPath}}}},
	}}
}

func TestAWorkersEtcdKey(t *testing.T) {
	const key = "/etc/ssl/etcd/ssl/node-w1-key.pem"
	for name, c := range map[string]struct {
		script    string
		configMap string
		data      map[string]string
		pods      []corev1.Pod
		down      bool
		goes      bool
	}{
		"flannel":                     {goes: true, pods: []corev1.Pod{mounting("w1", "/"), mounting("w1", "/etc/ssl/certs"), mounting("cp1", "/etc/ssl/etcd/ssl")}},
		"Calico on Kubernetes' API":   {goes: true, configMap: "calico-config", data: map[string]string{"calico_backend": "bird"}, script: "mkdir -p /etc/calico/certs; : > /etc/calico/certs/typha-client.key"},
		"Calico on etcd":              {configMap: "calico-config", data: map[string]string{"etcd_endpoints": "https://10.0.0.1:2379"}},
		"Cilium with the kvstore":     {configMap: "cilium-config", data: map[string]string{"kvstore": "etcd"}},
		"a second link":               {script: "ln " + key + " /tmp/key"},
		"Canal's copy":                {script: "mkdir -p /etc/canal/certs; cp " + key + " /etc/canal/certs/key.pem"},
		"a CNI file":                  {script: `mkdir -p /etc/cni/net.d; echo '{"etcd_endpoints": "https://a"}' > /etc/cni/net.d/10-a.conflist`},
		"a setting of the operator's": {script: "echo 'key_file: " + key + "' > /etc/monitor.yml"},
		"a pod on another worker":     {pods: []corev1.Pod{mounting("w2", "/etc/ssl/etcd")}},
		"a pod that mounts the root":  {pods: []corev1.Pod{mounting("w1", "/", "--key=/host"+key)}},
		"no answer":                   {down: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Content-Type", "application/json")
				switch {
				case c.down:
					w.WriteHeader(http.StatusForbidden)
				case r.URL.Path == "/api/v1/pods":
					_ = json.NewEncoder(w).Encode(corev1.PodList{Items: c.pods})
				case r.URL.Query().Get("fieldSelector") == "metadata.name="+c.configMap:
					_ = json.NewEncoder(w).Encode(corev1.ConfigMapList{Items: []corev1.ConfigMap{{Data: c.data}}})
				default:
					_ = json.NewEncoder(w).Encode(corev1.ConfigMapList{})
				}
			}))
			defer server.Close()
			host := stepstest.New(t)
			touch(host, key+" /etc/ssl/etcd/ssl/node-w1.pem /etc/ssl/etcd/ssl/ca.pem")
			host.Sh(c.script)
			keys := workerKeys{API: must(kubernetes.NewForConfig(&rest.Config{Host: server.URL})), IsWorker: func(node string) bool { return node != "cp1" }}
			host.Converge(keys.remove(machine("w1")))
			want := "ca.pem node-w1-key.pem node-w1.pem"
			if c.goes {
				want = "ca.pem"
			}
			host.Want("ls /etc/ssl/etcd/ssl", lines(want))
		})
	}
}
