package backup

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"
	"filippo.io/age/armor"
	"golang.org/x/crypto/ssh"

	"github.com/spray/spray/internal/localfile"
)

// EncryptedSuffix ends the names that spray gives to encrypted backups.
const EncryptedSuffix = ".age"

// ParseRecipients reads public keys, each of age's own kind or of SSH's.
func ParseRecipients(keys ...string) (all []age.Recipient, _ error) {
	for _, key := range keys {
		parse := func(key string) (age.Recipient, error) { return age.ParseX25519Recipient(key) }
		if strings.HasPrefix(key, "ssh-") {
			parse = agessh.ParseRecipient
		}
		recipient, err := parse(key)
		if err != nil {
			return nil, err
		}
		all = append(all, recipient)
	}
	return all, nil
}

// ReadKeys reads the private keys in a file of age-keygen or ssh-keygen. passphrase is asked only if a backup needs such a key.
func ReadKeys(path string, passphrase func() ([]byte, error)) ([]age.Identity, error) {
	text, err := localfile.ReadText(path)
	if err != nil {
		return nil, err
	}
	if !bytes.Contains(text, []byte("PRIVATE KEY-----")) {
		keys, err := age.ParseIdentities(bytes.NewReader(text))
		if err != nil { // its own words may quote a line
			return nil, fmt.Errorf("%s is not a private key of age or SSH; give the file that age-keygen wrote, not the public key", path)
		}
		return keys, nil
	}
	key, err := agessh.ParseIdentity(text)
	if locked, ok := errors.AsType[*ssh.PassphraseMissingError](err); ok && locked.PublicKey != nil {
		key, err = agessh.NewEncryptedSSHIdentity(locked.PublicKey, text, passphrase)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return []age.Identity{key}, nil
}

func isArmored(head []byte) bool { return bytes.HasPrefix(head, []byte(armor.Header)) }

func isEncrypted(head []byte) bool {
	return isArmored(head) || bytes.HasPrefix(head, []byte("age-encryption.org/"))
}

func decrypt(content io.Reader, head []byte, keys []age.Identity) (io.Reader, error) {
	if len(keys) == 0 {
		return nil, errors.New("it is encrypted; give the private key of one of its recipients with --identity FILE")
	}
	if isArmored(head) {
		content = armor.NewReader(content)
	}
	plain, err := age.Decrypt(content, keys...)
	if _, wrong := errors.AsType[*age.NoIdentityMatchError](err); wrong {
		return nil, errors.New("it is encrypted for another key than --identity has; give one that was in etcd_backup_recipients when the backup was taken")
	}
	return plain, explain(err)
}

type unsealed struct{ io.Writer }

func (unsealed) Close() error { return nil }

// encrypt returns a writer that encrypts for the recipients, if there are any.
func encrypt(w io.Writer, recipients []age.Recipient) (io.WriteCloser, error) {
	if len(recipients) == 0 {
		return unsealed{w}, nil
	}
	return age.Encrypt(w, recipients...)
}
