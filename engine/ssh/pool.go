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

	"golang.org/x/crypto/ssh"
)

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
			files:      map[string]func() keyFile{},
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
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conns[c.Name] == nil {
		conn := &Conn{pool: p, config: c, owner: rand.Text(), sudo: sudo{password: strings.TrimRight(c.BecomePassword, "\r\n")}}
		conn.link = lazy[*link]{open: conn.open, failureTTL: p.tune.failureTTL}
		p.conns[c.Name] = conn
	}
	return p.conns[c.Name]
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
