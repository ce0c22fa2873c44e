// Package ssh implements engine.Conn: one connection per host, carrying a
// long-lived root shell, root SFTP and tunnels. docs/ssh.md describes it.
package ssh

import (
	"cmp"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/spray/spray/engine"
)

// Config says how to reach one host. Zero values fall back to Args, then to DefaultArgs, then to
// ~/.ssh/config, then to OpenSSH's defaults.
type Config struct {
	Name           string
	Address        string // Name when empty
	Port           int
	User           string
	KeyFile        string
	Password       string
	BecomePassword string
	Args           []string // OpenSSH's options, as SplitArgs returns them
	Jump           *Config  // the inventory's bastion; a proxy in Args overrides it
	Local          bool     // the host is this machine
	// DefaultArgs come after Args and Jump. They cannot turn the check of host keys off,
	// nor can a file or a jump host that they name.
	DefaultArgs []string
	// Timeout, if set, replaces that of the Options.
	Timeout time.Duration
}

// Options apply to all hosts of a Pool.
type Options struct {
	// Timeout bounds connecting, logging in and becoming root, together.
	// When zero it is the host's ConnectTimeout, or else 10 s.
	Timeout time.Duration
	// IgnoreHostKeys neither checks nor records host keys.
	IgnoreHostKeys bool
	// Passphrase is asked, one call at a time, for an encrypted key that a
	// host would accept. When it is nil such keys are skipped.
	Passphrase func(keyFile string) ([]byte, error)
	// Warn receives each distinct warning once, one call at a time.
	Warn func(string)
}

const defaultTimeout = 10 * time.Second

// tuning holds the paths and periods that tests replace.
type tuning struct {
	runDir, lockPath string
	systemDir        string        // holds ssh_config and ssh_known_hosts
	sftpServers      []string      // where distributions put the program
	beat             time.Duration // between heartbeats; the shell survives six missed ones
	probe            time.Duration // between keepalives; a peer is dead after six silent ones
	grace            time.Duration // for commands that outlive their shell
	lockWait         time.Duration
	failureTTL       time.Duration
	maxLinks         int // open connections above which idle ones are closed
}

func defaultTuning() tuning {
	return tuning{
		runDir:    "/run",
		lockPath:  engine.LockPath,
		systemDir: "/etc/ssh",
		sftpServers: []string{
			"/usr/lib/openssh/sftp-server", "/usr/libexec/openssh/sftp-server", "/usr/lib/ssh/sftp-server",
			"/usr/libexec/ssh/sftp-server", "/usr/lib64/misc/sftp-server", "/usr/libexec/sftp-server",
		},
		beat:       5 * time.Second,
		probe:      2200 * time.Millisecond,
		grace:      5 * time.Minute,
		lockWait:   2 * time.Second,
		failureTTL: 3 * time.Second,
		maxLinks:   512,
	}
}

// Pool holds the connections of a run, and what they share: keys, host keys,
// configuration files and jump hosts.
type Pool struct {
	options    Options
	tune       tuning
	keys       keyring
	hostKeys   hostKeys
	configs    configFiles
	handshakes chan struct{}
	links      atomic.Int64

	mu       sync.Mutex
	conns    map[string]*Conn
	bastions map[string]*lazy[*transport]
	gates    map[string]chan struct{}

	warnMu sync.Mutex
	warned map[string]bool
}

// NewPool returns a Pool that has connected to nothing yet.
func NewPool(o Options) *Pool {
	p := &Pool{
		options: o,
		tune:    defaultTuning(),
		keys: keyring{
			passphrase: o.Passphrase,
			files:      map[string]func() (identity, error){},
			agents:     map[string]func() ([]ssh.Signer, error){},
		},
		hostKeys:   hostKeys{unstored: map[string]ssh.PublicKey{}},
		handshakes: make(chan struct{}, maxHandshakes),
		conns:      map[string]*Conn{},
		bastions:   map[string]*lazy[*transport]{},
		gates:      map[string]chan struct{}{},
		warned:     map[string]bool{},
	}
	p.configs = configFiles{files: map[string][]directive{}, warn: p.warn}
	return p
}

// Conn returns the connection to a host: the same one for the same Name,
// whatever else c says. It connects on first use.
func (p *Pool) Conn(c Config) *Conn {
	c.Name = cmp.Or(c.Name, c.Address)
	return loadOrStore(&p.mu, p.conns, c.Name, func() *Conn {
		conn := &Conn{pool: p, config: c, owner: rand.Text(), sudo: sudo{password: strings.TrimRight(c.BecomePassword, "\r\n")}}
		conn.link = lazy[*link]{open: conn.open, failureTTL: p.tune.failureTTL}
		return conn
	})
}

// loadOrStore returns the value of key in m, which mu guards, and stores one from create if there is none.
func loadOrStore[V any](mu *sync.Mutex, m map[string]V, key string, create func() V) V {
	mu.Lock()
	defer mu.Unlock()
	if _, ok := m[key]; !ok {
		m[key] = create()
	}
	return m[key]
}

// Close closes all connections at once. When it returns nil, the hosts that
// were still connected have freed their locks and removed their temporary files.
func (p *Pool) Close() error {
	p.mu.Lock()
	conns := slices.Collect(maps.Values(p.conns))
	p.mu.Unlock()
	errs := make([]error, len(conns))
	var closing sync.WaitGroup
	for i, c := range conns {
		closing.Go(func() { errs[i] = c.Close() })
	}
	closing.Wait()

	p.mu.Lock()
	bastions := slices.Collect(maps.Values(p.bastions))
	p.mu.Unlock()
	for _, b := range bastions {
		errs = append(errs, b.detach()())
	}
	p.keys.close()
	return errors.Join(errs...)
}

func (p *Pool) warn(message string) {
	p.warnMu.Lock()
	defer p.warnMu.Unlock()
	if p.options.Warn != nil && !p.warned[message] {
		p.warned[message] = true
		p.options.Warn(message)
	}
}
