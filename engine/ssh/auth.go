package ssh

import (
	"cmp"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/agent"
)

// login chooses what to offer one server, and remembers it for the error.
type login struct {
	target   *target
	hostKey  *hostKeyCheck
	clock    *clock
	keys     []identity
	tried    []string
	problems []string
	allowed  []string
	asked    bool // a password method has been started
	sent     bool // and the password has gone out
}

// keysBeforePassword leaves the password within sshd's default MaxAuthTries of 6.
const keysBeforePassword = 4

var errLoginRefused = errors.New("refused the login")

func (l *login) next(c *ssh.ClientAuthContext) (ssh.AuthMethod, error) {
	l.allowed = c.AllowedMethods
	keysLeft := len(l.keys) > 0 && l.may("publickey", "pubkeyauthentication")
	if !keysLeft || len(l.tried) >= keysBeforePassword {
		if method := l.passwordMethod(); method != nil {
			return method, nil
		}
	}
	if !keysLeft {
		return nil, errLoginRefused
	}
	id := l.keys[0]
	l.keys, l.tried = l.keys[1:], append(l.tried, id.label)
	return ssh.PublicKeysCallback(func() ([]ssh.Signer, error) { return l.offer(id) }), nil
}

func (l *login) may(method, option string) bool {
	preferred := l.target.settings.get("preferredauthentications")
	return slices.Contains(l.allowed, method) && !l.target.settings.no(option) &&
		(preferred == "" || slices.Contains(strings.Split(preferred, ","), method))
}

// passwordMethod returns a way to send the password, or nil. It is sent once at most: failures lock accounts.
func (l *login) passwordMethod() ssh.AuthMethod {
	if l.asked || l.target.password == "" {
		return nil
	}
	var method ssh.AuthMethod
	switch {
	case l.hostKey.distrust:
		l.problems = append(l.problems, "the password is not sent to a host whose key has changed")
	case l.may("password", "passwordauthentication"):
		l.sent, method = true, ssh.Password(l.target.password)
	case l.may("keyboard-interactive", "kbdinteractiveauthentication"):
		method = ssh.KeyboardInteractive(l.answer)
	default:
		return nil
	}
	if l.asked = true; method != nil {
		l.tried = append(l.tried, "the password")
	}
	return method
}

func (l *login) answer(_, _ string, questions []string, echo []bool) ([]string, error) {
	answers := make([]string, len(questions))
	for i, question := range questions {
		if l.sent || echo[i] {
			l.problems = append(l.problems, fmt.Sprintf("the server asks %q, which spray cannot answer", question))
			return nil, errLoginRefused
		}
		l.sent, answers[i] = true, l.target.password
	}
	return answers, nil
}

func (l *login) offer(id identity) ([]ssh.Signer, error) {
	unlock := func() (ssh.Signer, error) {
		defer l.clock.pause()() // a person may be typing
		signer, err := id.unlock()
		if err != nil {
			l.problems = append(l.problems, fmt.Sprintf("the key %s is unusable: %v", id.label, err))
		}
		return signer, err
	}
	if id.public == nil {
		signer, err := unlock()
		return []ssh.Signer{signer}, err
	}
	return []ssh.Signer{lateSigner{id.public, func(rand io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
		signer, err := unlock()
		if err != nil {
			return nil, err
		}
		if s, ok := signer.(ssh.AlgorithmSigner); ok {
			return s.SignWithAlgorithm(rand, data, algorithm)
		}
		return signer.Sign(rand, data)
	}}}, nil
}

func (l *login) refusal() error {
	tried := "no key or password to try"
	if len(l.tried) > 0 {
		tried = "tried " + strings.Join(l.tried, ", ")
	}
	details := append([]string{tried, "it accepts " + strings.Join(l.allowed, ", ")}, l.problems...)
	err := fmt.Errorf("%s %w as %s (%s); check ansible_user, and give a key with --private-key or a password with -k",
		l.target.address(), errLoginRefused, l.target.user, strings.Join(details, "; "))
	if l.sent {
		return finalError{err}
	}
	return err
}

// keyring loads each key file and asks each agent once for all hosts.
type keyring struct {
	passphrase func(string) ([]byte, error)
	prompt     sync.Mutex

	mu      sync.Mutex
	files   map[string]func() (identity, error)
	agents  map[string]func() ([]ssh.Signer, error)
	sockets []net.Conn
}

// identity is a key that can be offered to a server. Its private half is decrypted only when needed.
type identity struct {
	label  string
	public ssh.PublicKey // may be a certificate, or nil when only the private half can tell
	unlock func() (ssh.Signer, error)
}

var defaultIdentities = []string{"~/.ssh/id_ed25519", "~/.ssh/id_ecdsa", "~/.ssh/id_rsa"}

// identities returns the keys to offer, and why others are unusable. Named keys
// go first, as a full agent would use up the server's MaxAuthTries.
func (k *keyring) identities(t *target) (ids []identity, problems []string) {
	held, err := k.agentKeys(t)
	if err != nil {
		problems = append(problems, fmt.Sprintf("the SSH agent is unusable: %v", err))
	}
	named := t.settings["identityfile"] != nil
	certs := t.paths("certificatefile")
	var fromFiles, fromAgent []identity
	for _, path := range t.paths("identityfile", defaultIdentities...) {
		file, err := k.file(path)
		for _, signer := range held {
			if file.public != nil && sameKey(plainKey(signer.PublicKey()), file.public) {
				fromFiles = append(fromFiles, signerIdentity(signer, path))
				if sameKey(signer.PublicKey(), file.public) {
					file.unlock = func() (ssh.Signer, error) { return signer, nil }
				}
			}
		}
		if file.unlock != nil {
			fromFiles = slices.Concat(fromFiles, certified(file, append([]string{path + "-cert.pub"}, certs...)), []identity{file})
		} else if named || !errors.Is(err, fs.ErrNotExist) {
			problems = append(problems, fmt.Sprintf("the key %s is unusable: %v", path, err))
		}
	}
	if !t.settings.yes("identitiesonly") {
		for _, signer := range held {
			id := signerIdentity(signer, "agent key "+ssh.FingerprintSHA256(signer.PublicKey())[:15])
			fromAgent = slices.Concat(fromAgent, certified(id, certs), []identity{id})
		}
	}
	all := slices.Concat(fromAgent, fromFiles)
	if named {
		all = slices.Concat(fromFiles, fromAgent)
	}
	for _, id := range all {
		same := func(o identity) bool { return o.public != nil && sameKey(o.public, id.public) }
		if id.public == nil || !slices.ContainsFunc(ids, same) {
			ids = append(ids, id)
		}
	}
	return ids, problems
}

func signerIdentity(s ssh.Signer, label string) identity {
	return identity{label, s.PublicKey(), func() (ssh.Signer, error) { return s, nil }}
}

// plainKey returns the key within a certificate. An agent's keys are unparsed.
func plainKey(key ssh.PublicKey) ssh.PublicKey {
	parsed, _ := ssh.ParsePublicKey(key.Marshal())
	if cert, ok := parsed.(*ssh.Certificate); ok {
		return cert.Key
	}
	return key
}

// certified pairs id with those of the certificate files that are for its key.
func certified(id identity, paths []string) []identity {
	var ids []identity
	for _, path := range paths {
		if cert, ok := readPublicKey(path).(*ssh.Certificate); ok && id.public != nil && sameKey(cert.Key, id.public) {
			ids = append(ids, identity{path, cert, id.unlock})
		}
	}
	return ids
}

func readPublicKey(path string) ssh.PublicKey {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil
	}
	key, _, _, _, _ := ssh.ParseAuthorizedKey(data)
	return key
}

// file returns the key in an identity file. With an error it has no unlock, but may have its public half.
func (k *keyring) file(path string) (identity, error) {
	return loadOrStore(&k.mu, k.files, path, func() func() (identity, error) {
		return sync.OnceValues(func() (identity, error) { return k.readFile(path) })
	})()
}

func (k *keyring) readFile(path string) (identity, error) {
	// The public half alone is enough to pick a key in the agent.
	file := identity{label: path, public: readPublicKey(strings.TrimSuffix(path, ".pub") + ".pub")}
	data, err := os.ReadFile(path)
	if err != nil {
		return file, errors.Unwrap(err)
	}
	signer, err := ssh.ParsePrivateKey(data)
	if err == nil {
		return signerIdentity(signer, path), nil
	}
	locked, ok := errors.AsType[*ssh.PassphraseMissingError](err)
	if !ok {
		return file, fmt.Errorf("%w; name a private key, or load it with ssh-add", err)
	}
	if locked.PublicKey != nil {
		file.public = locked.PublicKey
	}
	if k.passphrase == nil {
		return file, errors.New("it needs a passphrase; load it with ssh-add")
	}
	file.unlock = sync.OnceValues(func() (ssh.Signer, error) { return k.decrypt(path, data) })
	return file, nil
}

func (k *keyring) decrypt(path string, data []byte) (ssh.Signer, error) {
	k.prompt.Lock()
	defer k.prompt.Unlock()
	for range 3 {
		phrase, err := k.passphrase(path)
		if err != nil {
			return nil, err
		}
		if len(phrase) == 0 {
			return nil, errors.New("no passphrase was given")
		}
		signer, err := ssh.ParsePrivateKeyWithPassphrase(data, phrase)
		if !errors.Is(err, x509.IncorrectPasswordError) {
			return signer, err
		}
	}
	return nil, errors.New("the passphrase is wrong")
}

func (k *keyring) agentKeys(t *target) ([]ssh.Signer, error) {
	var socket string
	switch name := cmp.Or(t.settings.get("identityagent"), "SSH_AUTH_SOCK"); {
	case name == "SSH_AUTH_SOCK" || name[0] == '$' && !strings.Contains(name, "{"):
		socket = os.Getenv(strings.TrimPrefix(name, "$"))
	case !strings.EqualFold(name, "none"):
		socket = t.paths("identityagent")[0]
	}
	if socket == "" {
		return nil, nil
	}
	return loadOrStore(&k.mu, k.agents, socket, func() func() ([]ssh.Signer, error) {
		return sync.OnceValues(func() ([]ssh.Signer, error) { return k.askAgent(socket) })
	})()
}

func (k *keyring) askAgent(socket string) ([]ssh.Signer, error) {
	conn, err := net.Dial("unix", socket)
	if err != nil {
		return nil, err
	}
	k.mu.Lock()
	k.sockets = append(k.sockets, conn)
	k.mu.Unlock()
	// A forwarded agent whose session has gone never answers.
	defer time.AfterFunc(5*time.Second, func() { _ = conn.Close() }).Stop()
	return agent.NewClient(conn).Signers()
}

func (k *keyring) close() {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, conn := range k.sockets {
		_ = conn.Close()
	}
	k.sockets = nil
	clear(k.agents)
}

// lateSigner unlocks its key only once a server has said that it would accept it.
type lateSigner struct {
	public ssh.PublicKey
	sign   func(rand io.Reader, data []byte, algorithm string) (*ssh.Signature, error)
}

func (s lateSigner) PublicKey() ssh.PublicKey { return s.public }

func (s lateSigner) Sign(rand io.Reader, data []byte) (*ssh.Signature, error) {
	return s.sign(rand, data, "")
}

func (s lateSigner) SignWithAlgorithm(rand io.Reader, data []byte, algorithm string) (*ssh.Signature, error) {
	return s.sign(rand, data, algorithm)
}
