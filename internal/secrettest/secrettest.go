// Package secrettest makes awkward secrets for tests, encrypts them, and finds their pieces.
package secrettest

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
)

// Alphabets are the characters between the pieces of a secret, from the most awkward to those that nearly every variable takes.
var Alphabets = []string{"\"'$%\\ \n", "\"'$%\\ ", "\"'$%\\", "$%", "$"}

const letters = "bcdfghjklmnpqvwxz"

// Maker makes secrets, and remembers what each was for.
type Maker struct {
	random  *rand.Rand
	owners  map[string]string // by piece
	encoded map[string]string // by the start of the secret in base64
}

// New returns a Maker whose secrets follow from the seed.
func New(seed uint64) *Maker {
	return &Maker{rand.New(rand.NewPCG(seed, 0)), map[string]string{}, map[string]string{}}
}

// Make returns a secret of 32 characters that has all of the alphabet. Its pieces
// are five small letters each, so nothing but a mark tells them from other words.
func (m *Maker) Make(owner, alphabet string) string {
	var between []byte
	for _, i := range m.random.Perm(len(alphabet)) {
		between = append(between, alphabet[i])
	}
	for len(between) < 7 {
		between = append(between, alphabet[m.random.IntN(len(alphabet))])
	}
	var secret []byte
	for _, gap := range []int{2, 2, 2, 1, 0} {
		piece := []byte{'q'}
		for len(piece) < 5 {
			piece = append(piece, letters[m.random.IntN(len(letters))])
		}
		m.owners[string(piece)] = owner
		secret, between = append(append(secret, piece...), between[:gap]...), between[gap:]
	}
	m.encoded[base64.StdEncoding.EncodeToString(secret)[:16]] = owner
	return string(secret)
}

// Pieces is a regular expression that matches every piece, and little else.
const Pieces = "q[" + letters + "]{4,}"

var (
	pieceLike   = regexp.MustCompile(Pieces)
	encodedLike = regexp.MustCompile(`[A-Za-z0-9+/]{16,}`)
	// noise matches escapes, and then the base64 of keys and certificates, which has any five letters now and then.
	noise = regexp.MustCompile(`%[[:xdigit:]]{2}|\\u[[:xdigit:]]{4}|[A-Za-z0-9+/]*[A-Z][A-Za-z0-9+/]*`)
)

// Shown returns the owners of the secrets of which text has a piece, each with such a line.
func (m *Maker) Shown(text string) map[string]string {
	shown := map[string]string{}
	for line := range strings.Lines(text) {
		var runs []string
		if pieceLike.MatchString(line) {
			runs = pieceLike.FindAllString(noise.ReplaceAllString(line, " "), -1)
		}
		for _, run := range runs {
			for i := 0; i+5 <= len(run); i++ {
				if owner, known := m.owners[run[i:i+5]]; known {
					shown[owner] = strings.TrimSpace(line)
				}
			}
		}
		for _, run := range encodedLike.FindAllString(line, -1) {
			if owner, known := m.encoded[run[:16]]; known {
				shown[owner] = strings.TrimSpace(line)
			}
		}
	}
	return shown
}

// WantNone fails the test for each secret of which text has a piece.
func (m *Maker) WantNone(t testing.TB, where, text string) {
	t.Helper()
	for owner, line := range m.Shown(text) {
		t.Errorf("%s shows a secret of %s: %.300s", where, owner, line)
	}
}

// Password opens what Encrypt makes.
const Password = "open sesame"

// Encrypt returns text in the format of Ansible Vault.
func Encrypt(t testing.TB, text string) string {
	t.Helper()
	salt := sha256.Sum256([]byte(text))
	keys, err := pbkdf2.Key(sha256.New, Password, salt[:], 10000, 80)
	if err != nil {
		t.Fatal(err)
	}
	block, err := aes.NewCipher(keys[:32])
	if err != nil {
		t.Fatal(err)
	}
	padding := aes.BlockSize - len(text)%aes.BlockSize
	data := append([]byte(text), bytes.Repeat([]byte{byte(padding)}, padding)...)
	cipher.NewCTR(block, keys[64:]).XORKeyStream(data, data)
	mac := hmac.New(sha256.New, keys[32:64])
	mac.Write(data)
	return "$ANSIBLE_VAULT;1.1;AES256\n" + hex.EncodeToString(fmt.Appendf(nil, "%x\n%x\n%x", salt, mac.Sum(nil), data)) + "\n"
}
