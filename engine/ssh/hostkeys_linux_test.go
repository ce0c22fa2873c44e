package ssh

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/crypto/ssh"
	"golang.org/x/sync/errgroup"
)

func keyLine(name string, key ssh.Signer) string {
	return name + " " + string(ssh.MarshalAuthorizedKey(key.PublicKey()))
}

func TestNewHostKeyIsRecordedOnce(t *testing.T) {
	f := newFixture(t)
	p := f.pool()
	var all errgroup.Group
	for i := range 5 {
		host := f.host
		host.Name = fmt.Sprint("node", i)
		all.Go(func() error { return try(p.Conn(host)) })
	}
	must(t, all.Wait())
	if got := readFile(f.knownHosts()); got != keyLine(f.hostName(), f.hostKey) {
		t.Errorf("known_hosts is %q", got)
	}
}

func TestChangedHostKey(t *testing.T) {
	f := newFixture(t)
	_, old := newKey(t)
	before := "damaged line\n" + f.hostName() + " ssh-ed25519 !!!\n" + strings.TrimSpace(keyLine(f.hostName(), old)) + " a long comment here\n"
	writeFile(t, f.knownHosts(), before)
	wantUnreachable(t, f.conn(), "has changed", f.knownHosts()+":3", fmt.Sprintf("ssh-keygen -R '%s' -f %s", f.hostName(), f.knownHosts()))
	if f.logins.Load() != 0 {
		t.Error("logged in all the same")
	}

	f.options.IgnoreHostKeys = true
	run(t, f.conn(), "true")

	f.options.IgnoreHostKeys, f.host.Args = false, []string{"-o", "StrictHostKeyChecking=no"}
	run(t, f.conn(), "true")
	if !strings.Contains(f.warned(), "has changed") || readFile(f.knownHosts()) != before {
		t.Errorf("warnings %q, or the file was changed", f.warned())
	}
	f.host.KeyFile, f.host.Password = "", "secret"
	wantUnreachable(t, f.conn(), "password is not sent")
}

func TestHostKeyOptions(t *testing.T) {
	f := newFixture(t)
	f.host.Args = []string{"-oStrictHostKeyChecking=yes"}
	wantUnreachable(t, f.conn(), "is not known", "accept-new")

	f.host.Args = []string{"-oUserKnownHostsFile=/dev/null"}
	run(t, f.conn(), "true")
	if _, err := os.Stat(f.knownHosts()); err == nil || f.warned() != "" {
		t.Errorf("known_hosts was made, or warnings: %q", f.warned())
	}

	writeFile(t, f.home+"/own", "# no newline")
	f.host.Args = []string{"-oUserKnownHostsFile=~/own", "-oHostKeyAlias=k8s-m1"}
	run(t, f.conn(), "true")
	if got := readFile(f.home + "/own"); got != "# no newline\n"+keyLine("k8s-m1", f.hostKey) {
		t.Errorf("the file is %q", got)
	}

	f.host.Args = []string{"-oHashKnownHosts=yes"}
	run(t, f.conn(), "true")
	f.host.Args = []string{"-oStrictHostKeyChecking=yes"}
	run(t, f.conn(), "true")
	if got := readFile(f.knownHosts()); !strings.HasPrefix(got, "|1|") {
		t.Errorf("known_hosts is %q", got)
	}

	writeFile(t, f.knownHosts(), keyLine("@revoked *", f.hostKey)+keyLine(f.hostName(), f.hostKey))
	wantUnreachable(t, f.conn(), "revoked")

	f.host.Args = []string{"-oUserKnownHostsFile=~/own/below-a-file"}
	run(t, f.conn(), "true")
	if !strings.Contains(f.warned(), "cannot be recorded") {
		t.Errorf("warnings: %q", f.warned())
	}
}

func TestKnownKeyOfAnotherType(t *testing.T) {
	f := newFixture(t)
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must(t, err)
	signer, err := ssh.NewSignerFromKey(key)
	must(t, err)
	f.config.AddHostKey(signer)
	writeFile(t, f.knownHosts(), keyLine(f.hostName(), signer))
	run(t, f.conn(), "true")
}

func TestHostCertificate(t *testing.T) {
	f := newFixture(t)
	_, ca := newKey(t)
	signer, err := ssh.NewCertSigner(certify(t, ca, f.hostKey.PublicKey(), ssh.HostCert, "127.0.0.1"), f.hostKey)
	must(t, err)
	f.config.AddHostKey(signer)
	run(t, f.conn(), "true") // with no authority known, as a plain key

	writeFile(t, f.knownHosts(), keyLine("@cert-authority 127.0.0.*,other", ca))
	f.host.Args = []string{"-oStrictHostKeyChecking=yes"}
	run(t, f.conn(), "true")

	f.host.Args = []string{"-oHostKeyAlias=other"}
	wantUnreachable(t, f.conn(), "host certificate of other is not valid")
}
