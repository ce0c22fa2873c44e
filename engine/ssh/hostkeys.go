package ssh

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"

	"github.com/spray/spray/engine"
)

// hostKeys is what the handshakes of a Pool share.
type hostKeys struct {
	mu       sync.Mutex
	unstored map[string]ssh.PublicKey // accepted, but the file could not be written
}

// hostKeyCheck verifies one server.
type hostKeyCheck struct {
	pool      *Pool
	target    *target
	principal string // as in a certificate
	name      string // as in known_hosts
	own       []string
	known     []knownKey
	distrust  bool // the key has changed, and StrictHostKeyChecking=no lets that pass
}

func (p *Pool) newHostKeyCheck(t *target) (*hostKeyCheck, error) {
	alias := t.settings.get("hostkeyalias")
	h := &hostKeyCheck{pool: p, target: t, principal: strings.ToLower(cmp.Or(alias, t.host))}
	if h.name = h.principal; alias == "" && t.port != 22 {
		h.name = fmt.Sprintf("[%s]:%d", h.principal, t.port)
	}
	if p.options.IgnoreHostKeys {
		return h, nil
	}
	h.own = t.paths("userknownhostsfile", "~/.ssh/known_hosts", "~/.ssh/known_hosts2")
	files := slices.Concat(h.own, t.paths("globalknownhostsfile", filepath.Join(p.tune.systemDir, "ssh_known_hosts")))
	var err error
	if h.known, err = lookUp(files, h.name); err != nil || h.name == h.principal {
		return h, err
	}
	// OpenSSH lets a line without a port vouch for any port, but not refuse it.
	portless, err := lookUp(files, h.principal)
	for _, k := range portless {
		k.marker = cmp.Or(k.marker, otherPort)
		h.known = append(h.known, k)
	}
	return h, err
}

const otherPort = "other-port"

// algorithms lists the host key algorithms, first those that the known keys can verify.
// Otherwise a server would show a key of another type, and seem to have changed.
func (h *hostKeyCheck) algorithms() []string {
	plain := []string{ssh.KeyAlgoED25519, ssh.KeyAlgoECDSA256, ssh.KeyAlgoECDSA384, ssh.KeyAlgoECDSA521,
		ssh.KeyAlgoRSASHA512, ssh.KeyAlgoRSASHA256, ssh.KeyAlgoRSA}
	certs := []string{ssh.CertAlgoED25519v01, ssh.CertAlgoECDSA256v01, ssh.CertAlgoECDSA384v01, ssh.CertAlgoECDSA521v01,
		ssh.CertAlgoRSASHA512v01, ssh.CertAlgoRSASHA256v01}
	rank := func(algorithm string) int {
		if strings.HasPrefix(algorithm, "rsa-") {
			algorithm = ssh.KeyAlgoRSA
		}
		for i, marker := range []string{"", otherPort} {
			if slices.ContainsFunc(h.known, func(k knownKey) bool { return k.marker == marker && k.key.Type() == algorithm }) {
				return i
			}
		}
		return 2
	}
	slices.SortStableFunc(plain, func(a, b string) int { return rank(a) - rank(b) })
	if slices.ContainsFunc(h.known, func(k knownKey) bool { return k.marker == "cert-authority" }) {
		return append(certs, plain...)
	}
	return append(plain, certs...)
}

func sameKey(a, b ssh.PublicKey) bool { return bytes.Equal(a.Marshal(), b.Marshal()) }

func (h *hostKeyCheck) lists(marker string, key ssh.PublicKey) bool {
	return slices.ContainsFunc(h.known, func(k knownKey) bool { return k.marker == marker && sameKey(k.key, key) })
}

func (h *hostKeyCheck) verify(key ssh.PublicKey) error {
	if h.pool.options.IgnoreHostKeys {
		return nil
	}
	cert, certified := key.(*ssh.Certificate)
	if certified {
		key = cert.Key
	}
	if h.lists("revoked", key) || certified && h.lists("revoked", cert.SignatureKey) {
		return fmt.Errorf("the host key of %s (%s) is marked as revoked; give the host a new key", h.name, ssh.FingerprintSHA256(key))
	}
	if h.lists("", key) {
		return nil
	}
	if certified && h.lists("cert-authority", cert.SignatureKey) {
		checker := ssh.CertChecker{IsHostAuthority: func(ssh.PublicKey, string) bool { return true }}
		if err := checker.CheckHostKey("["+h.principal+"]:22", nil, cert); err != nil {
			return fmt.Errorf("the host certificate of %s is not valid (%w); have it signed again", h.name, err)
		}
		return nil
	}
	if i := slices.IndexFunc(h.known, func(k knownKey) bool { return k.marker == "" }); i >= 0 {
		return h.changed(h.known[i], key)
	}
	if h.lists(otherPort, key) {
		return nil
	}
	if h.target.settings.yes("stricthostkeychecking") {
		return fmt.Errorf("the host key of %s (%s) is not known and StrictHostKeyChecking is on; "+
			"add it to known_hosts, or set StrictHostKeyChecking=accept-new", h.name, ssh.FingerprintSHA256(key))
	}
	return h.accept(key)
}

func (h *hostKeyCheck) changed(old knownKey, key ssh.PublicKey) error {
	err := fmt.Errorf("the host key of %s has changed: it is now %s, unlike %s:%d. "+
		"If the machine was replaced, forget the old key with: ssh-keygen -R %s -f %s",
		h.name, ssh.FingerprintSHA256(key), old.file, old.line, engine.Quote(h.name), engine.Quote(old.file))
	if !h.target.settings.no("stricthostkeychecking") {
		return err
	}
	h.distrust = true
	h.pool.warn("going on because of StrictHostKeyChecking=no, though " + err.Error())
	return nil
}

func (h *hostKeyCheck) accept(key ssh.PublicKey) error {
	if len(h.own) == 0 {
		return nil
	}
	shared, file := &h.pool.hostKeys, h.own[0]
	shared.mu.Lock()
	defer shared.mu.Unlock()
	if first, ok := shared.unstored[h.name]; ok && !sameKey(first, key) {
		return fmt.Errorf("the host key of %s has changed during this run; if the machine was replaced, run again", h.name)
	}
	// Another handshake may have recorded this server in the meantime.
	recent, err := lookUp([]string{file}, h.name)
	if err != nil {
		return err
	}
	if h.known = append(h.known, recent...); h.lists("", key) {
		return nil
	}
	if i := slices.IndexFunc(recent, func(k knownKey) bool { return k.marker == "" }); i >= 0 {
		return h.changed(recent[i], key)
	}
	if err := record(file, h.name, key, h.target.settings.yes("hashknownhosts")); err != nil {
		shared.unstored[h.name] = key
		h.pool.warn(fmt.Sprintf("new host keys are accepted but cannot be recorded: %v", err))
	}
	return nil
}

// knownKey is a line of a known_hosts file.
type knownKey struct {
	marker string // "", "cert-authority" or "revoked"
	key    ssh.PublicKey
	file   string
	line   int
}

// lookUp returns the lines about name. Like OpenSSH, and unlike the knownhosts
// package, it skips a damaged line instead of rejecting the file.
func lookUp(files []string, name string) ([]knownKey, error) {
	var found []knownKey
	for _, file := range files {
		data, err := os.ReadFile(file)
		// A file that exists and cannot be read may hold the key that would refuse this host.
		if _, statErr := os.Stat(file); err != nil && statErr == nil {
			return nil, fmt.Errorf("cannot read the known host keys: %w", err)
		}
		number := 0
		for line := range bytes.Lines(data) {
			number++
			if !namesHost(line, name) {
				continue
			}
			if marker, _, key, _, _, err := ssh.ParseKnownHosts(withoutComment(line)); err == nil {
				found = append(found, knownKey{marker, key, file, number})
			}
		}
	}
	return found, nil
}

func withoutComment(line []byte) []byte {
	fields, keep := bytes.Fields(line), 3
	if fields[0][0] == '@' {
		keep++
	}
	return bytes.Join(fields[:min(keep, len(fields))], []byte(" "))
}

func namesHost(line []byte, name string) bool {
	for field := range bytes.FieldsSeq(line) {
		switch field[0] {
		case '#':
			return false
		case '@':
			continue
		case '|':
			return matchHashed(string(field), name)
		}
		return matchList(strings.Split(string(field), ","), name)
	}
	return false
}

func matchHashed(field, name string) bool {
	encoded, want, _ := strings.Cut(strings.TrimPrefix(field, "|1|"), "|")
	salt, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return false
	}
	mac := hmac.New(sha1.New, salt)
	mac.Write([]byte(name))
	return base64.StdEncoding.EncodeToString(mac.Sum(nil)) == want
}

// record adds a key to a known_hosts file. It appends with a single write, so that other programs may do so too.
func record(file, name string, key ssh.PublicKey, hash bool) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	f, err := os.OpenFile(file, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	if hash {
		name = knownhosts.HashHostname(name)
	}
	line := name + " " + string(ssh.MarshalAuthorizedKey(key))
	if info, err := f.Stat(); err == nil && info.Size() > 0 {
		var last [1]byte
		if _, err := f.ReadAt(last[:], info.Size()-1); err == nil && last[0] != '\n' {
			line = "\n" + line
		}
	}
	_, err = f.WriteString(line)
	return errors.Join(err, f.Close())
}
