package inventory

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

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

// wideEncoding recognises UTF-16 and UTF-32 by a byte-order mark, or by the zero bytes of ASCII.
func wideEncoding(data []byte) encoding.Encoding {
	has := func(prefix string) bool { return bytes.HasPrefix(data, []byte(prefix)) }
	switch {
	case len(data) < 2:
		return nil
	case has("\xff\xfe\x00\x00"):
		return utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)
	case has("\x00\x00\xfe\xff"):
		return utf32.UTF32(utf32.BigEndian, utf32.UseBOM)
	case has("\xff\xfe"), data[0] != 0 && data[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case has("\xfe\xff"), data[0] == 0 && data[1] != 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	}
	return nil
}

// A byte-order mark also turns up at the start of a line, where files were joined.
var lineEnds = strings.NewReplacer("\r\n\ufeff", "\n", "\n\ufeff", "\n", "\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

func decodeText(file string, data []byte) (string, error) {
	if wide := wideEncoding(data); wide != nil {
		var err error
		if data, err = wide.NewDecoder().Bytes(data); err != nil {
			return "", Origin{File: file, Line: 1}.errorf("cannot decode the text: %w; save it as UTF-8", err)
		}
	}
	// Ctrl-Z is the end-of-file mark of DOS tools.
	text := strings.TrimSuffix(strings.TrimLeft(string(data), "\ufeff"), "\x1a")
	lines := strings.Split(lineEnds.Replace(text), "\n")
	for i, line := range lines {
		at := Origin{File: file, Line: i + 1}
		if strings.Contains(line, "\x00") {
			return "", at.errorf("this is not a text file: it has a zero byte")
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

// expandHome does what the shell does not do after = or @.
func expandHome(path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		if home, err := os.UserHomeDir(); err == nil {
			return filepath.Join(home, rest)
		}
	}
	return path
}
