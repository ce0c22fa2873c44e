package ssh

import (
	"bytes"
	"crypto/hmac"
	"crypto/sha1"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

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

// record appends with a single write, so that other programs may do so too.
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
