package inventory

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/spray/spray/inventory/internal/vault"
	"github.com/spray/spray/inventory/internal/yamldoc"
)

var errTooLarge = fmt.Errorf("larger than the limit of %d MiB", maxFileSize>>20)

func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	if info, err := f.Stat(); err == nil && info.Size() > maxFileSize {
		return nil, errTooLarge
	}
	data, err := io.ReadAll(io.LimitReader(f, maxFileSize+1))
	if len(data) > maxFileSize {
		return nil, errTooLarge
	}
	return data, err
}

// document is a file's text: decoded, with plain line ends, and decrypted.
type document struct {
	file      string
	text      string
	encrypted bool
}

func (inv *Inventory) readDocument(path string) (document, error) {
	data, err := readFile(path)
	if err != nil {
		return document{}, Origin{File: path}.wrap(err)
	}
	return inv.newDocument(path, data)
}

func (inv *Inventory) newDocument(file string, data []byte) (document, error) {
	text, err := decodeText(file, data)
	if strings.HasPrefix(firstStatement(text), "```") {
		line := 1 + strings.Count(text[:strings.Index(text, "```")], "\n")
		return document{}, Origin{file, line}.errorf("the text was pasted with its Markdown fence; remove the ``` lines")
	}
	if err != nil || !vault.IsEncrypted(text) {
		return document{file: file, text: text}, err
	}
	if data, err = inv.decrypt(text); err != nil {
		return document{}, Origin{File: file, Line: 1}.wrap(err)
	}
	text, err = decodeText(file, data)
	inv.decrypted.Store(file, text)
	return document{file: file, text: text, encrypted: true}, err
}

func (inv *Inventory) parseYAML(doc document) (*yamldoc.Node, error) {
	root, err := yamldoc.Parse(doc.text, func(key string, line, earlier int) {
		inv.warn(originIn(doc.file, line), "%s is also set on line %d; the later value wins", key, earlier)
	})
	if e, ok := errors.AsType[*yamldoc.Error](err); ok {
		return nil, originIn(doc.file, e.Line).errorf("%s", e.Cause)
	}
	if err == nil && doc.encrypted {
		inv.keepSecret(root.Value)
	}
	return root, err
}

// A byte-order mark also turns up at the start of a line, where files were joined.
var lineEnds = strings.NewReplacer("\r\n\ufeff", "\n", "\n\ufeff", "\n", "\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// decodeText returns the text of UTF-8, or of UTF-16 with a byte-order mark, with plain line ends.
func decodeText(file string, data []byte) (string, error) {
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", Origin{File: file, Line: 1}.errorf("cannot decode the text: %w; save it as UTF-8", err)
	}
	// Ctrl-Z is the end-of-file mark of DOS tools.
	text := strings.TrimSuffix(strings.TrimLeft(string(data), "\ufeff"), "\x1a")
	lines := strings.Split(lineEnds.Replace(text), "\n")
	for i, line := range lines {
		at := Origin{File: file, Line: i + 1}
		if strings.Contains(line, "\x00") {
			return "", at.errorf("this is not a text file: it has a zero byte; if it is UTF-16 or UTF-32, save it as UTF-8")
		}
		if utf8.ValidString(line) {
			continue
		}
		if start := strings.TrimSpace(line); start[0] != '#' && start[0] != ';' {
			return "", at.errorf("the line is not valid UTF-8; save the file as UTF-8")
		}
		lines[i] = strings.ToValidUTF8(line, "?")
	}
	return strings.Join(lines, "\n"), nil
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}
