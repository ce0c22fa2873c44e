package pki

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

const day = 24 * time.Hour

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var keys = sync.OnceValue(func() Keys { return must(Generate(3650 * day)) })

func serving() Request {
	return Request{
		CommonName: "cp1", Groups: []string{"b", "a"}, Names: []string{"cp1", "10.0.0.1", "::1"},
		Validity: 365 * day, RenewBefore: 30 * day,
	}
}

func verify(a, p Pair, o x509.VerifyOptions) error {
	o.Roots = must(cert.NewPoolFromBytes(a.Cert))
	_, err := must(Leaf(p.Cert)).Verify(o)
	return err
}

func TestGenerate(t *testing.T) {
	k := keys()
	for name, a := range map[string]Pair{"kubernetes": k.Cluster, "front-proxy-ca": k.FrontProxy, "etcd-ca": k.Etcd} {
		c := must(Leaf(a.Cert))
		if !c.IsCA || c.Subject.CommonName != name || time.Until(c.NotAfter).Round(day) != 3650*day {
			t.Errorf("%s: CA %t, named %s, until %s", name, c.IsCA, c.Subject.CommonName, c.NotAfter)
		}
		if signed := k.Cluster.Signed(must(Leaf(must(a.Issue(serving())).Cert))); signed != (name == "kubernetes") {
			t.Errorf("the cluster's CA takes a certificate of %s for its own: %t", name, signed)
		}
	}
	public := must(keyutil.ParsePublicKeysPEM(k.ServiceAccount.Cert))[0].(*rsa.PublicKey)
	if !public.Equal(must(keyutil.ParsePrivateKeyPEM(k.ServiceAccount.Key)).(crypto.Signer).Public()) {
		t.Error("the halves of the service account key do not match")
	}
}

func TestIssue(t *testing.T) {
	a := keys().Cluster
	server, client := must(a.Issue(serving())), must(a.Issue(Request{CommonName: "admin", Validity: day}))
	backdated := must(a.Issue(Request{CommonName: "node", Validity: time.Hour, Backdate: day}))
	asClient := []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth}
	for name, c := range map[string]struct {
		pair    Pair
		options x509.VerifyOptions
		valid   bool
	}{
		"serves its name":        {server, x509.VerifyOptions{DNSName: "cp1"}, true},
		"serves its address":     {server, x509.VerifyOptions{DNSName: "10.0.0.1"}, true},
		"serves IPv6":            {server, x509.VerifyOptions{DNSName: "::1"}, true},
		"serves no other name":   {server, x509.VerifyOptions{DNSName: "cp2"}, false},
		"a server is a client":   {server, x509.VerifyOptions{KeyUsages: asClient}, true},
		"a client is a client":   {client, x509.VerifyOptions{KeyUsages: asClient}, true},
		"a client cannot serve":  {client, x509.VerifyOptions{}, false},
		"a clock that is behind": {server, x509.VerifyOptions{CurrentTime: time.Now().Add(-30 * time.Minute)}, true},
		"past its end":           {server, x509.VerifyOptions{CurrentTime: time.Now().Add(366 * day)}, false},
	} {
		if err := verify(a, c.pair, c.options); (err == nil) != c.valid {
			t.Errorf("%s: %v, want valid = %t", name, err, c.valid)
		}
	}
	if c := must(Leaf(backdated.Cert)); time.Since(c.NotBefore) < day || time.Until(c.NotAfter).Round(time.Hour) != time.Hour {
		t.Errorf("a backdated certificate runs from %s to %s", c.NotBefore, c.NotAfter)
	}
}

func TestIssueNeedsAWholeCA(t *testing.T) {
	for want, a := range map[string]Pair{
		"no reachable host has the CA's key": {Cert: keys().Cluster.Cert},
		"is damaged":                         {Cert: keys().Cluster.Cert, Key: keys().Etcd.Key},
	} {
		if _, err := a.Issue(serving()); err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(err.Error(), "cp1") {
			t.Errorf("error = %v, want one that names cp1 and says %q", err, want)
		}
	}
}

func TestKeep(t *testing.T) {
	a := keys().Cluster
	issued := func(edit func(*Request)) Pair {
		r := serving()
		edit(&r)
		return must(a.Issue(r))
	}
	fit := issued(func(*Request) {})
	for name, c := range map[string]struct {
		has Pair
		why string // empty if it is kept
	}{
		"the same":                {fit, ""},
		"names spelt another way": {issued(func(r *Request) { r.Names = []string{"0:0::1", "cp1", "10.0.0.1", "cp1"} }), ""},
		"groups in another order": {issued(func(r *Request) { r.Groups = []string{"a", "b"} }), ""},
		"not yet due":             {issued(func(r *Request) { r.Validity = 31 * day }), ""},
		"due":                     {issued(func(r *Request) { r.Validity = 29 * day }), "renewal"},
		"expired":                 {issued(func(r *Request) { r.Validity = -time.Minute }), "renewal"},
		"a name too few":          {issued(func(r *Request) { r.Names = r.Names[1:] }), "names differ"},
		"a name too many":         {issued(func(r *Request) { r.Names = append(r.Names, "10.0.0.9") }), "names differ"},
		"another user":            {issued(func(r *Request) { r.CommonName = "cp2" }), "subject differs"},
		"another group":           {issued(func(r *Request) { r.Groups = []string{"a"} }), "subject differs"},
		"another CA":              {must(keys().Etcd.Issue(serving())), "another CA"},
		"another's key":           {Pair{Cert: fit.Cert, Key: issued(func(*Request) {}).Key}, "does not match"},
		"cut short":               {Pair{Cert: fit.Cert[:100], Key: fit.Key}, "PEM"},
		"absent":                  {Pair{}, "PEM"},
	} {
		if err := a.Check(c.has, serving()); (err == nil) != (c.why == "") || err != nil && !strings.Contains(err.Error(), c.why) {
			t.Errorf("%s: Check = %v, want %q", name, err, c.why)
		}
		got := must(a.Keep(c.has, serving()))
		if kept, err := reflect.DeepEqual(got, c.has), a.Check(got, serving()); kept != (c.why == "") || err != nil {
			t.Errorf("%s: kept = %t, and the result is unfit: %v", name, kept, err)
		}
	}
	if _, err := (Pair{Cert: a.Cert}).Keep(fit, serving()); err != nil {
		t.Errorf("keeping a certificate needs no key: %v", err)
	}
	if err := (Pair{Cert: slices.Concat(keys().Etcd.Cert, a.Cert)}).Check(fit, serving()); err != nil {
		t.Errorf("the second CA of a bundle counts: %v", err)
	}
}

func TestKubeconfig(t *testing.T) {
	a := keys().Cluster
	k := Kubeconfig{
		Cluster: "prod: #1", Server: "https://127.0.0.1:6443", ServerName: "kubernetes", User: "system:node:w1",
		CA: a.Cert, Client: must(a.Issue(serving())),
	}
	file := must(k.Marshal())
	got := must(clientcmd.RESTConfigFromKubeConfig(file))
	if got.Host != k.Server || got.ServerName != k.ServerName || !bytes.Equal(got.CAData, a.Cert) || !bytes.Equal(got.KeyData, k.Client.Key) {
		t.Errorf("client-go reads %v", got)
	}
	if !reflect.DeepEqual(Client(file), k.Client) {
		t.Error("Client does not return the embedded pair")
	}

	k.Client, k.ClientFile = Pair{}, "/var/lib/kubelet/pki/current.pem"
	file = must(k.Marshal())
	if user := must(clientcmd.Load(file)).AuthInfos[k.User]; user.ClientCertificate != k.ClientFile || user.ClientKey != k.ClientFile {
		t.Errorf("the user is %v", user)
	}
	for _, text := range []string{string(file), "", "{", "current-context: a", "{current-context: a, contexts: [{name: a, context: {user: b}}]}"} {
		if p := Client([]byte(text)); len(p.Cert)+len(p.Key) > 0 {
			t.Errorf("Client(%q) = %s, want nothing", text, p.Cert)
		}
	}
}
