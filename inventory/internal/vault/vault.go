// Package vault decrypts Ansible Vault's formats 1.1 and 1.2.
package vault

import (
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"
)

var errDamaged = errors.New("the vault data is damaged or cut short; restore it, or encrypt the value again")

// IsEncrypted reports whether text starts with a vault header.
func IsEncrypted(text string) bool {
	return strings.HasPrefix(strings.TrimSpace(text), "$ANSIBLE_VAULT;")
}

// Decrypt returns the plain text of vault data. It asks for the password only if text is well formed.
func Decrypt(text string, password func() ([]byte, error)) ([]byte, error) {
	if !IsEncrypted(text) {
		return nil, errors.New("a !vault value must start with $ANSIBLE_VAULT;")
	}
	words := strings.Fields(text)
	if header := strings.Split(words[0], ";"); len(header) < 3 || header[2] != "AES256" {
		return nil, fmt.Errorf("the vault header %.40q does not name AES256, the only cipher there is", words[0])
	}
	body, err := hex.DecodeString(strings.Join(words[1:], ""))
	fields := strings.Split(string(body), "\n")
	if err != nil || len(fields) != 3 {
		return nil, errDamaged
	}
	var parts [3][]byte
	for i, field := range fields {
		if parts[i], err = hex.DecodeString(field); err != nil {
			return nil, errDamaged
		}
	}
	salt, sum, data := parts[0], parts[1], parts[2]
	if len(data) == 0 || len(data)%aes.BlockSize != 0 {
		return nil, errDamaged
	}
	secret, err := password()
	if err != nil {
		return nil, err
	}
	keys, err := pbkdf2.Key(sha256.New, string(secret), salt, 10000, 80)
	if err != nil {
		return nil, err
	}
	mac := hmac.New(sha256.New, keys[32:64])
	mac.Write(data)
	if !hmac.Equal(mac.Sum(nil), sum) {
		return nil, errors.New("the vault password is wrong, or the encrypted text was changed")
	}
	block, err := aes.NewCipher(keys[:32])
	if err != nil {
		return nil, err
	}
	cipher.NewCTR(block, keys[64:]).XORKeyStream(data, data)
	padding := int(data[len(data)-1])
	if padding == 0 || padding > aes.BlockSize {
		return nil, errDamaged
	}
	return data[:len(data)-padding], nil
}
