package kubeconfig

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newCluster returns a source of kubeconfigs. Each has a new certificate, and all clusters have the same names.
func newCluster(server string) func() []byte {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	ca := &x509.Certificate{Subject: pkix.Name{CommonName: "kubernetes"}, IsCA: true, BasicConstraintsValid: true}
	sign := func(c *x509.Certificate) []byte {
		return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, c, ca, key.Public(), key))})
	}
	signed := sign(ca)
	return func() []byte {
		return must(clientcmd.Write(api.Config{
			Clusters:       map[string]*api.Cluster{"k": {Server: server, CertificateAuthorityData: signed}},
			AuthInfos:      map[string]*api.AuthInfo{"admin": {ClientCertificateData: sign(&x509.Certificate{Subject: pkix.Name{CommonName: "admin"}})}},
			Contexts:       map[string]*api.Context{"admin@k": {Cluster: "k", AuthInfo: "admin"}},
			CurrentContext: "admin@k",
		}))
	}
}

func home(t *testing.T) (file string) {
	dir := t.TempDir()
	t.Setenv("HOME", dir)
	t.Setenv("KUBECONFIG", "")
	return filepath.Join(dir, ".kube", "config")
}

// reaches checks that a context, as kubectl sees it, has the server and the certificate of want.
func reaches(t *testing.T, context string, want []byte, files ...string) {
	t.Helper()
	config, e := must((&clientcmd.ClientConfigLoadingRules{Precedence: files}).Load()), must(parseEntry(want))
	c := config.Contexts[context]
	if c == nil || config.Clusters[c.Cluster].Server != e.cluster.Server ||
		!bytes.Equal(config.AuthInfos[c.AuthInfo].ClientCertificateData, e.user.ClientCertificateData) {
		t.Errorf("%s does not reach %s with its certificate:\n%s", context, e.cluster.Server, must(clientcmd.Write(*config)))
	}
}

func TestClustersOfTheSameNameStayApart(t *testing.T) {
	file := home(t)
	first, second := newCluster("https://one")(), newCluster("https://two")
	if got := must(Merge(first, nil)); got != (Merged{file, "admin@k", true}) {
		t.Errorf("first merge: %+v", got)
	}
	for range 2 {
		renewed := second()
		if got := must(Merge(renewed, nil)); got != (Merged{file, "admin@k-2", false}) {
			t.Errorf("second cluster: %+v", got)
		}
		reaches(t, "admin@k", first, file)
		reaches(t, "admin@k-2", renewed, file)
	}
	if c := must(read(file)); len(c.Clusters) != 2 || len(c.AuthInfos) != 2 || len(c.Contexts) != 2 {
		t.Errorf("a renewal added entries:\n%s", must(os.ReadFile(file)))
	}
	if mode := must(os.Stat(file)).Mode(); mode != 0o600 {
		t.Errorf("mode %v", mode)
	}
	if left := must(os.ReadDir(filepath.Dir(file))); len(left) != 1 {
		t.Errorf("left behind: %v", left)
	}
}

func TestRenewalKeepsTheUsersSettings(t *testing.T) {
	file, cluster := home(t), newCluster("https://one")
	must(Merge(cluster(), nil))
	config := must(read(file))
	config.Contexts["admin@k"].Namespace, config.Clusters["k"].ProxyURL = "team", "socks5://localhost:1080"
	config.AuthInfos["other"] = &api.AuthInfo{ClientCertificate: "relative.crt", Token: "abc"}
	check(t, clientcmd.WriteToFile(*config, file))
	must(Merge(cluster(), nil))
	for _, want := range []string{"namespace: team", "proxy-url: socks5", "client-certificate: relative.crt", "token: abc"} {
		if text := string(must(os.ReadFile(file))); !strings.Contains(text, want) {
			t.Errorf("lost %q:\n%s", want, text)
		}
	}
}

func TestSeveralFilesAndLinks(t *testing.T) {
	dir := t.TempDir()
	absent, link, target, last := filepath.Join(dir, "absent"), filepath.Join(dir, "link"), filepath.Join(dir, "target"), filepath.Join(dir, "last")
	old, added := newCluster("https://one")(), newCluster("https://two")()
	check(t, os.WriteFile(target, nil, 0o644))
	check(t, os.Symlink("target", link))
	check(t, os.WriteFile(last, old, 0o600))
	t.Setenv("KUBECONFIG", absent+"::"+link+":"+last)
	if got := must(Merge(added, nil)); got != (Merged{link, "admin@k-2", false}) {
		t.Errorf("%+v", got)
	}
	reaches(t, "admin@k", old, link, last)
	reaches(t, "admin@k-2", added, target)
	if must(os.Readlink(link)) != "target" {
		t.Error("the link is gone")
	}
}

func TestADanglingContextGainsNoCredentials(t *testing.T) {
	file := home(t)
	check(t, clientcmd.WriteToFile(api.Config{Contexts: map[string]*api.Context{"old": {Cluster: "k", AuthInfo: "admin"}}}, file))
	must(Merge(newCluster("https://one")(), nil))
	if c := must(read(file)); c.Clusters["k"] != nil || c.AuthInfos["admin"] != nil {
		t.Errorf("the context old now reaches the new cluster:\n%s", must(os.ReadFile(file)))
	}
}

func TestRefusalsLeaveTheFile(t *testing.T) {
	for suffix, want := range map[string]string{"": "is not a kubeconfig", ".lock": "another program is writing"} {
		file := filepath.Join(t.TempDir(), "config")
		t.Setenv("KUBECONFIG", file)
		check(t, os.WriteFile(file+suffix, []byte("clusters: ["), 0o600))
		if _, err := Merge(newCluster("https://one")(), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
		if left := must(os.ReadDir(filepath.Dir(file))); len(left) != 1 || string(must(os.ReadFile(file+suffix))) != "clusters: [" {
			t.Errorf("changed: %v", left)
		}
	}
}

func TestARotatedClusterKeepsItsEntry(t *testing.T) {
	file, before, after := home(t), newCluster("https://one")(), newCluster("https://one")()
	must(Merge(before, nil))
	if got := must(Merge(after, must(parseEntry(before)).cluster.CertificateAuthorityData)); got.Context != "admin@k" {
		t.Errorf("%+v", got)
	}
	reaches(t, "admin@k", after, file)
	if !bytes.Equal(must(read(file)).Clusters["k"].CertificateAuthorityData, must(parseEntry(after)).cluster.CertificateAuthorityData) {
		t.Error("it has the old CA")
	}
}
