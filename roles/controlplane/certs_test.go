package controlplane

import (
	"strings"
	"testing"
	"time"

	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

func TestReissueRenewsRootsKubeconfigOnlyIfItIsTheAdministrators(t *testing.T) {
	keys, err := pki.Generate(time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	kubeconfig := func(user string, validity time.Duration) string {
		pair, err := keys.Cluster.Issue(pki.Request{CommonName: user, Validity: validity})
		if err != nil {
			t.Fatal(err)
		}
		content, err := pki.Kubeconfig{Cluster: "c", User: user, Client: pair}.Marshal()
		if err != nil {
			t.Fatal(err)
		}
		return string(content)
	}
	host, role := stepstest.New(t), Steps{Cluster: &spec.Cluster{}, Keys: keys}
	role.Cluster.CertValidity = time.Hour
	step := role.reissue(&survey.Host{Machine: spec.Machine{Paths: layout.Paths{Config: "/etc/kubernetes"}}})
	for user, want := range map[string]bool{adminUser: true, "operator": false} {
		host.Write(map[string]string{"/etc/kubernetes/admin.conf": kubeconfig(adminUser, time.Hour), rootConfig: kubeconfig(user, -time.Minute)})
		changes, err := step.Plan(t.Context(), host)
		if got := len(changes) > 1 && strings.Contains(changes[1].Summary, rootConfig); err != nil || got != want {
			t.Errorf("the expired kubeconfig of %s is renewed: %t, %v", user, got, err)
		}
	}
}

func TestResumeChangesOnlyTheListOfMembers(t *testing.T) {
	const a, b = "https://10.0.0.1:2379", "https://10.0.0.2:2379"
	manifest := func(servers string) string { return "- --etcd-servers=" + servers + "\n- --v=2\n" }
	for has, want := range map[string]string{b + "," + a: b + "," + a, a + ",https://10.0.0.3:2379": a + "," + b, "https://127.0.0.1:2379": "https://127.0.0.1:2379"} {
		if got := string(withEtcdServers([]byte(manifest(has)), []string{a, b})); got != manifest(want) {
			t.Errorf("from %s: %s", has, got)
		}
	}
}
