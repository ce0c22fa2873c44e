// Package ssh implements engine.Conn: one connection per host, carrying a
// long-lived root shell, root SFTP and tunnels. docs/ssh.md describes it.
package ssh

import (
	"time"

	"github.com/spray/spray/engine"
)

// Config says how to reach one host. Zero values fall back to Args, then to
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
	crowd            int // open connections above which idle ones are closed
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
		crowd:      512,
	}
}
