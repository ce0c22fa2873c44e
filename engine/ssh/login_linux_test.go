package ssh

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
)

// startAgent serves some useless keys, and then the given ones.
func startAgent(t *testing.T, useless int, keys ...agent.AddedKey) {
	ring := agent.NewKeyring()
	for range useless {
		key, _ := newKey(t)
		must(t, ring.Add(agent.AddedKey{PrivateKey: key}))
	}
	for _, key := range keys {
		must(t, ring.Add(key))
	}
	socket := filepath.Join(t.TempDir(), "s")
	l, err := net.Listen("unix", socket)
	must(t, err)
	t.Cleanup(func() { _ = l.Close() })
	t.Setenv("SSH_AUTH_SOCK", socket)
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go func() { _ = agent.ServeAgent(ring, conn) }()
		}
	}()
}

func certify(t *testing.T, ca ssh.Signer, key ssh.PublicKey, kind uint32, principal string) *ssh.Certificate {
	cert := &ssh.Certificate{Key: key, CertType: kind, ValidPrincipals: []string{principal}, ValidBefore: ssh.CertTimeInfinity}
	must(t, cert.SignCert(rand.Reader, ca))
	return cert
}

func TestDefaultIdentityFile(t *testing.T) {
	f := newFixture(t)
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	public, err := ssh.NewPublicKey(&key.PublicKey)
	must(t, err)
	f.config.PublicKeyCallback, f.config.PublicKeyAuthAlgorithms = acceptOnly(public), []string{ssh.KeyAlgoRSASHA512}
	writeKey(t, f.home+"/.ssh/id_ed25519", f.key)
	writeFile(t, f.home+"/.ssh/id_rsa", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))
	f.host.KeyFile = ""
	run(t, f.conn(), "true")
}

func TestAgent(t *testing.T) {
	f := newFixture(t)
	startAgent(t, 10)
	run(t, f.conn(), "true") // the named key goes before MaxAuthTries is used up

	startAgent(t, 2, agent.AddedKey{PrivateKey: f.key})
	f.host.KeyFile = ""
	run(t, f.conn(), "true")

	f.host.Args = []string{"-oIdentitiesOnly=yes"}
	wantUnreachable(t, f.conn(), "refused the login as admin", "no key or password")

	f.host.KeyFile = f.home + "/only.pub"
	writeFile(t, f.host.KeyFile, string(ssh.MarshalAuthorizedKey(f.signer.PublicKey())))
	run(t, f.conn(), "true")
}

func TestEncryptedKey(t *testing.T) {
	f := newFixture(t)
	block, err := ssh.MarshalPrivateKeyWithPassphrase(f.key, "", []byte("sesame"))
	must(t, err)
	writeFile(t, f.host.KeyFile, string(pem.EncodeToMemory(block)))
	wantUnreachable(t, f.conn(), "needs a passphrase", "ssh-add")

	var asked atomic.Int32
	f.options.Passphrase = func(path string) ([]byte, error) {
		if asked.Add(1) == 1 || path != f.host.KeyFile {
			return []byte("typo"), nil
		}
		return []byte("sesame"), nil
	}
	_, stranger := newKey(t)
	other := f.host
	other.Port = newServer(t, stranger.PublicKey()).port
	wantUnreachable(t, f.pool().Conn(other), "tried "+f.host.KeyFile)
	if asked.Load() != 0 {
		t.Error("asked for a key that the server does not accept")
	}

	p := f.pool()
	var all errgroup.Group
	for i := range 3 {
		host := f.host
		host.Name = fmt.Sprint("node", i)
		all.Go(func() error { return try(p.Conn(host)) })
	}
	must(t, all.Wait())

	startAgent(t, 0, agent.AddedKey{PrivateKey: f.key})
	run(t, f.conn(), "true")
	if asked.Load() != 2 {
		t.Errorf("asked %d times, want twice for one typo", asked.Load())
	}
}

func TestUserCertificate(t *testing.T) {
	f := newFixture(t)
	_, ca := newKey(t)
	f.config.PublicKeyCallback = (&ssh.CertChecker{IsUserAuthority: func(k ssh.PublicKey) bool { return sameKey(k, ca.PublicKey()) }}).Authenticate
	wantUnreachable(t, f.conn(), "refused the login")

	cert := certify(t, ca, f.signer.PublicKey(), ssh.UserCert, "admin")
	writeFile(t, f.host.KeyFile+"-cert.pub", string(ssh.MarshalAuthorizedKey(cert)))
	run(t, f.conn(), "true")

	must(t, os.Rename(f.host.KeyFile+"-cert.pub", f.home+"/cert"))
	f.host.Args = []string{"-o", "CertificateFile ~/cert"}
	run(t, f.conn(), "true")

	startAgent(t, 0, agent.AddedKey{PrivateKey: f.key, Certificate: cert})
	f.host.Args, f.host.KeyFile = nil, ""
	run(t, f.conn(), "true")
}

func TestPassword(t *testing.T) {
	for _, methods := range []string{"password", "keyboard-interactive", "both"} {
		t.Run(methods, func(t *testing.T) {
			f := newFixture(t)
			var attempts atomic.Int32
			check := func(_ ssh.ConnMetadata, password []byte) (*ssh.Permissions, error) {
				if attempts.Add(1); string(password) != "right" {
					return nil, errors.New("wrong")
				}
				return nil, nil
			}
			if methods != "keyboard-interactive" {
				f.config.PasswordCallback = check
			}
			if methods != "password" {
				f.config.KeyboardInteractiveCallback = func(c ssh.ConnMetadata, ask ssh.KeyboardInteractiveChallenge) (*ssh.Permissions, error) {
					answers, err := ask("", "", []string{"Password: "}, []bool{false})
					if err != nil {
						return nil, err
					}
					return check(c, []byte(answers[0]))
				}
			}
			startAgent(t, 10)
			f.host.KeyFile, f.host.Password, f.tune.failureTTL = "", "right", 0
			run(t, f.conn(), "true")

			f.host.Password = "mistyped"
			c := f.conn()
			wantUnreachable(t, c, "refused the login", "the password")
			wantUnreachable(t, c, "refused the login")
			if attempts.Load() != 2 {
				t.Errorf("%d attempts, want one right and one wrong", attempts.Load())
			}
		})
	}
}

func TestUnreachable(t *testing.T) {
	f := newFixture(t)
	f.host.KeyFile = f.home + "/missing"
	c := f.conn()
	wantUnreachable(t, c, "node1 is unreachable", "missing is unusable: no such file", "it accepts publickey")
	writeKey(t, f.home+"/.ssh/config.key", f.key)
	writeFile(t, f.home+"/.ssh/config", "IdentityFile ~/.ssh/config.key\n")
	clear(c.pool.configs.files)
	wantUnreachable(t, c) // remembered
	must(t, c.Close())
	run(t, c, "true")

	f.host.Port = closedPort(t)
	wantUnreachable(t, f.conn(), fmt.Sprint("cannot connect to 127.0.0.1:", f.host.Port), "connection refused")

	f.host.Port = listen(t, func(conn net.Conn) { _, _ = io.Copy(io.Discard, conn) }).Port
	silent := f.conn()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	if _, err := silent.Exec(ctx, engine.Command{}); !errors.Is(err, context.DeadlineExceeded) || silent.Close() != nil {
		t.Errorf("cancelling the wait gave %v", err)
	}
	f.options.Timeout = 100 * time.Millisecond
	wantUnreachable(t, f.conn(), "no answer within 100ms", "--timeout")
}

func TestMaxStartups(t *testing.T) {
	f := newFixture(t)
	f.drop.Store(3)
	run(t, f.conn(), "true")

	f.drop.Store(1000)
	f.options.Timeout = time.Second
	wantUnreachable(t, f.conn(), "closed the connection before the SSH handshake")
}
