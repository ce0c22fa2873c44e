package inventory

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math/big"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/spray/spray/internal/localfile"
	"github.com/spray/spray/inventory/internal/py"
	"github.com/spray/spray/inventory/internal/vault"
)

// passwordStore gives every host the same password for a path, stored or not.
type passwordStore struct {
	mu     sync.Mutex
	byPath map[string]string
	stored map[string]bool
}

const (
	lowercase = "abcdefghijklmnopqrstuvwxyz"
	uppercase = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	digits    = "0123456789"
)

var (
	characterSets = map[string]string{
		"ascii_letters": lowercase + uppercase, "ascii_lowercase": lowercase, "ascii_uppercase": uppercase,
		"digits": digits, "hexdigits": digits + "abcdefABCDEF", "octdigits": digits[:8],
		"punctuation": "!\"#$%&'()*+,-./:;<=>?@[\\]^_`{|}~",
	}
	passwordOption = regexp.MustCompile(`\s+(\w+)=(\S*)`)
)

func (c lookupCall) password(term string) ([]any, error) {
	options := map[string]string{"length": "20", "chars": "ascii_letters,digits,.,,:-_"}
	for name, value := range c.options {
		options[name] = py.Str(value)
		if list, ok := value.(*py.List); ok {
			options[name] = ""
			for _, item := range list.Items {
				options[name] += "," + py.Str(item)
			}
		}
	}
	for _, m := range passwordOption.FindAllStringSubmatch(term, -1) {
		options[m[1]] = unquote(m[2])
	}
	for name := range options {
		if name != "length" && name != "chars" && name != "wantlist" && name != "errors" {
			return nil, fmt.Errorf("the option %s is not supported, only length and chars", name)
		}
	}
	fresh, err := randomText(options["length"], options["chars"])
	if err != nil {
		return nil, err
	}
	inv, path := c.scope.inv, absolute(localfile.ExpandHome(strings.TrimSpace(passwordOption.ReplaceAllString(term, ""))))
	if path == os.DevNull {
		c.result.personal = true
	} else if fresh, err = inv.storedPassword(path, fresh, c.scope.world.env.WriteFiles); err != nil {
		return nil, err
	}
	inv.secrets.add(fresh)
	inv.secrets.add(strings.ToLower(fresh)) // Kubespray's sample passes its key through lower
	return []any{fresh}, nil
}

func randomText(length, chars string) (string, error) {
	n, err := strconv.Atoi(length)
	if err != nil || n < 1 || n > 4096 {
		return "", fmt.Errorf("length must be a number from 1 to 4096, not %q", length)
	}
	var alphabet []rune
	if strings.Contains(chars, ",,") {
		alphabet = append(alphabet, ',')
	}
	for set := range strings.SplitSeq(chars, ",") {
		if named, ok := characterSets[set]; ok {
			set = named
		}
		alphabet = append(alphabet, []rune(set)...)
	}
	if len(alphabet) == 0 {
		return "", errors.New("chars is empty")
	}
	text := make([]rune, n)
	for i := range text {
		at, err := rand.Int(rand.Reader, big.NewInt(int64(len(alphabet))))
		if err != nil {
			return "", err
		}
		text[i] = alphabet[at.Int64()]
	}
	return string(text), nil
}

func (inv *Inventory) storedPassword(path, fresh string, write bool) (string, error) {
	s := &inv.passwords
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byPath == nil {
		s.byPath, s.stored = map[string]string{}, map[string]bool{}
	}
	if password, ok := s.byPath[path]; ok {
		if s.stored[path] || !write {
			return password, nil
		}
		fresh = password
	}
	password, err := inv.readPassword(path)
	if errors.Is(err, fs.ErrNotExist) {
		if !write {
			s.byPath[path] = fresh
			return fresh, nil
		}
		if err = createOnce(path, fresh+"\n"); err == nil {
			password, err = inv.readPassword(path)
		}
	}
	if err == nil {
		s.byPath[path], s.stored[path] = password, true
	}
	return password, err
}

func (inv *Inventory) readPassword(path string) (string, error) {
	data, err := readFile(path)
	text := string(data)
	if vault.IsEncrypted(text) {
		text, err = inv.decryptValue(text)
	}
	text, _, _ = strings.Cut(strings.TrimRight(text, " \t\r\n"), " salt=")
	if err == nil && text == "" {
		err = fmt.Errorf("%s is empty; restore it, or delete it to have a new password made", path)
	}
	return text, err
}

// createOnce makes a file appear whole, and leaves alone one that another run has just made.
func createOnce(path, content string) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), ".password-*")
	if err != nil {
		return err
	}
	defer func() { _ = os.Remove(f.Name()) }()
	_, err = f.WriteString(content)
	if err = errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	if err := os.Link(f.Name(), path); err == nil || errors.Is(err, fs.ErrExist) {
		return nil
	}
	return os.Rename(f.Name(), path) // some file systems have no links
}
