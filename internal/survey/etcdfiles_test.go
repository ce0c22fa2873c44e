package survey

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/certfile"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/render"
)

func TestEtcdSettingsOfAFileAndOfAPod(t *testing.T) {
	const odd = "a \"b\" $c \\d"
	want := map[string]string{"ETCD_NAME": "etcd1", "ETCD_ENABLE_V2": "true", "ETCD_MAX_WALS": "7", "ODD": odd}
	file := "# ETCD_DEBUG=true\nETCD_MAX_WALS=5\n\n  ETCD_NAME='etcd1' \nETCD_ENABLE_V2=true\r\nETCD_MAX_WALS=7\n" + render.EnvLine("ODD", odd)
	if diff := cmp.Diff(want, parseEnv([]byte(file))); diff != "" {
		t.Error(diff)
	}
	pod := &corev1.Container{Command: []string{"etcd", "--name=etcd1", "--enable-v2", "--max-wals", "7"}, Env: []corev1.EnvVar{{Name: "ODD", Value: odd}}}
	if diff := cmp.Diff(want, podSettings(pod)); diff != "" {
		t.Error(diff)
	}
}

func TestReissueChangesOnlyWhatIsDue(t *testing.T) {
	keys, err := pki.Generate(time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	issue := func(a pki.Pair, validity time.Duration) pki.Pair {
		pair, err := a.Issue(pki.Request{CommonName: "name", Groups: []string{"group"}, Names: []string{"etcd.kube-system.svc"}, Validity: validity})
		if err != nil {
			t.Fatal(err)
		}
		return pair
	}
	expired, fresh, foreign := issue(keys.Etcd, -time.Minute), issue(keys.Etcd, time.Hour), issue(keys.FrontProxy, -time.Minute)
	config, err := pki.Kubeconfig{Cluster: "c", User: "u", Server: "https://load balancer", Client: expired}.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	host, step := stepstest.New(t), certfile.Reissue{CAs: []pki.Pair{keys.Cluster, keys.Etcd}, Validity: time.Hour, Kubeconfigs: []string{"/etc/admin", "/etc/copy", "/etc/absent"}}
	host.Write(map[string]string{"/etc/admin": string(config), "/etc/copy": string(config)})
	for name, pair := range map[string]pki.Pair{"/etc/expired": expired, "/etc/fresh": fresh, "/etc/foreign": foreign} {
		host.Write(map[string]string{name + ".crt": string(pair.Cert), name + ".key": string(pair.Key)})
		step.Pairs = append(step.Pairs, layout.PairFiles{Cert: name + ".crt", Key: name + ".key"})
	}
	host.Sh("chmod 640 /etc/expired.*")
	const secret = " (secret, not shown)\n"
	host.Changes("write /etc/expired.key"+secret+"write /etc/expired.crt\nwrite /etc/admin"+secret+"write /etc/copy (secret, not shown)", step)
	host.Want("stat -c %a /etc/expired.*", "640\n640")

	renewed := []byte(host.Sh("cat /etc/admin"))
	request := pki.Request{CommonName: "name", Groups: []string{"group"}, Names: []string{"etcd.kube-system.svc"}}
	if err := keys.Etcd.Check(pki.Client(renewed), request); err != nil || !bytes.Contains(renewed, []byte("https://load balancer")) {
		t.Errorf("the kubeconfig is not the same with a new certificate: %v", err)
	}
	if !slices.Equal(renewed, []byte(host.Sh("cat /etc/copy"))) {
		t.Error("the copy is none any more")
	}
}
