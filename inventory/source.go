package inventory

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/spray/spray/internal/localfile"
	"github.com/spray/spray/inventory/internal/vault"
	"github.com/spray/spray/inventory/internal/yamldoc"
)

func (inv *Inventory) readSource(ctx context.Context, source string) error {
	if source == "" {
		return errors.New("-i is empty; name an inventory file")
	}
	path := localfile.ExpandHome(source)
	info, err := os.Stat(path)
	switch {
	case err != nil && strings.Contains(source, ","):
		return inv.readHostList(source)
	case errors.Is(err, fs.ErrNotExist):
		return Origin{File: source}.errorf("%w; check the path given to -i (a list of hosts needs a comma: -i host,)", fs.ErrNotExist)
	case err != nil:
		return Origin{File: path}.wrap(err)
	case !info.IsDir():
		if err := inv.readSourceFile(ctx, path); err != nil {
			return err
		}
		if isStream(path) {
			return nil
		}
		return inv.addVarDir(filepath.Dir(path))
	}
	return inv.readDirectory(ctx, path)
}

// isStream reports whether path is /dev/stdin or the shell's <(command), which lie in no inventory's directory.
func isStream(path string) bool {
	return path == "/dev/stdin" || strings.HasPrefix(path, "/dev/fd/") || strings.HasPrefix(path, "/proc/self/fd/")
}

func (inv *Inventory) readDirectory(ctx context.Context, path string) error {
	files, err := sourceFiles(path, 0)
	if err != nil {
		return err
	}
	// Beside another source, a directory may be there for its variables alone.
	if len(files) == 0 && len(inv.sources) == 1 {
		return Origin{File: path}.errorf("the directory holds no inventory file")
	}
	// Ansible skips .ini files here, and Kubespray's sample leaves a stale one beside hosts.yaml.
	// They are read only if the directory would otherwise have no hosts.
	var ini []string
	before := len(inv.hostList)
	for _, file := range files {
		if filepath.Ext(file) == ".ini" {
			ini = append(ini, file)
		} else if err := inv.readSourceFile(ctx, file); errors.Is(err, errNotInventory) {
			inv.warnings.add(err.Error() + "; it is skipped")
		} else if err != nil {
			return err
		}
	}
	hasHosts := len(inv.hostList) > before
	for _, file := range ini {
		if hasHosts {
			inv.warn(Origin{File: file}, "skipped, as Ansible skips .ini files in a directory; to read it, name it with -i")
		} else if err := inv.readSourceFile(ctx, file); err != nil {
			return err
		}
	}
	return inv.addVarDir(path)
}

// notASource is what Ansible and Kubespray's ansible.cfg skip in a directory, and Terraform's own files.
var notASource = regexp.MustCompile(`^\.|^(?:host_vars|group_vars|vars_plugins|artifacts|credentials|patches)$|` +
	`(?:~|\.(?:orig|bak|swp|rpm|md|txt|rst|cfg|retry|pyc|pyo|creds|gpg|tf|tfvars|backup))$`)

func sourceFiles(dir string, depth int) ([]string, error) {
	at := Origin{File: dir}
	if depth > maxDirDepth {
		return nil, at.errorf("directories are nested more than %d deep; is there a loop of links?", maxDirDepth)
	}
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, at.wrap(err)
	}
	var files []string
	for _, e := range entries {
		if notASource.MatchString(e.Name()) {
			continue
		}
		path := filepath.Join(dir, e.Name())
		switch info, err := os.Stat(path); {
		case err != nil:
			return nil, Origin{File: path}.wrap(err)
		case info.IsDir():
			more, err := sourceFiles(path, depth+1)
			if err != nil {
				return nil, err
			}
			files = append(files, more...)
		case info.Mode().IsRegular():
			files = append(files, path)
		}
	}
	return files, nil
}

func (inv *Inventory) readHostList(list string) error {
	at := Origin{File: "-i"}
	for item := range strings.SplitSeq(list, ",") {
		if item = strings.TrimSpace(item); strings.Contains(item, "/") {
			return at.errorf("%q is neither a file nor a list of hosts; for several files, repeat -i", list)
		} else if item != "" {
			if err := inv.addHosts(item, inv.ungrouped, at, "", nil); err != nil {
				return err
			}
		}
	}
	return nil
}

func (inv *Inventory) readSourceFile(ctx context.Context, path string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if isProgram(path) {
		return inv.readScript(ctx, path)
	}
	doc, err := inv.readDocument(path)
	if err != nil {
		return err
	}
	return inv.readSourceDocument(doc)
}

// readSourceDocument detects the format of doc from its content, and reads it.
func (inv *Inventory) readSourceDocument(doc document) error {
	first := firstStatement(doc.text)
	switch {
	case strings.HasPrefix(doc.text, "#!") && scriptLine.MatchString(doc.text):
		return Origin{doc.file, 1}.errorf("this is a script, but it is not executable; run chmod +x %s", doc.file)
	case first == "":
		inv.warn(Origin{File: doc.file}, "the file is empty")
		return nil
	case !yamlStart.MatchString(first):
		return inv.readINI(doc)
	}
	root, err := inv.parseYAML(document{file: doc.file, text: doc.text})
	switch {
	case err != nil:
		return err
	case root.Value == nil:
		inv.warn(Origin{File: doc.file}, "the file is empty")
		return nil
	case isTerraformState(root):
		return inv.readTerraform(doc.file, root)
	}
	if doc.encrypted {
		inv.recordSecretVariable("", root.Value)
	}
	if isListing(root) {
		return inv.readListing(doc.file, root, nil)
	}
	return inv.readYAML(doc.file, root)
}

var (
	yamlStart  = regexp.MustCompile(`^(?:---|%YAML|\{|- |(?:"[^"]*"|'[^']*'|[^\s=#]*[^\s=#:])\s*:(?:[\s\x{a0}]|$))`)
	scriptLine = regexp.MustCompile(`^#!\s*/\S*(?:/env\s+)?(?:python|sh\b|bash|ruby|perl|node)`)
)

func firstStatement(text string) string {
	for line := range strings.Lines(text) {
		if line = strings.TrimSpace(line); line != "" && line[0] != '#' && line[0] != ';' {
			return line
		}
	}
	return ""
}

// isProgram reports whether path is an executable script or binary.
// It checks the content too, because some file systems mark every file as executable.
func isProgram(path string) bool {
	if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return false
	}
	f, err := os.Open(path)
	if err != nil {
		return false
	}
	defer func() { _ = f.Close() }()
	head, _ := io.ReadAll(io.LimitReader(f, 4))
	switch string(head) {
	case "\x7fELF", "\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe": // Linux and macOS
		return true
	}
	return strings.HasPrefix(string(head), "#!")
}

// document is a file's text: decoded, with plain line ends, and decrypted.
type document struct {
	file      string
	text      string
	encrypted bool
}

func (inv *Inventory) readDocument(path string) (document, error) {
	data, err := readFile(inv.ctx, path)
	if err != nil {
		return document{}, Origin{File: path}.wrap(err)
	}
	if err := inv.used.addBytes(len(data), Origin{File: path}); err != nil {
		return document{}, err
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
	root, err := yamldoc.Parse(doc.text, &inv.used.values, func(key string, line, earlier int) {
		inv.warn(originIn(doc.file, line), "%s is also set on line %d; the later value wins", key, earlier)
	})
	if err == nil && doc.encrypted {
		inv.recordSecret(root.Value)
	}
	return root, placeInFile(doc.file, err)
}

// placeInFile turns the line of a *yamldoc.Error into an origin.
func placeInFile(file string, err error) error {
	if e, ok := errors.AsType[*yamldoc.Error](err); ok {
		return originIn(file, e.Line).errorf("%s", e.Cause)
	}
	return err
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
	text = lineEnds.Replace(text)
	if utf8.ValidString(text) && !strings.Contains(text, "\x00") {
		return text, nil
	}
	for number, line := range numberedLines(text) {
		at := Origin{File: file, Line: number}
		if strings.Contains(line, "\x00") {
			return "", at.errorf("this is not a text file: it has a zero byte; if it is UTF-16 or UTF-32, save it as UTF-8")
		}
		if start := strings.TrimSpace(line); !utf8.ValidString(line) && start[0] != '#' && start[0] != ';' {
			return "", at.errorf("the line is not valid UTF-8; save the file as UTF-8")
		}
	}
	return strings.ToValidUTF8(text, "?"), nil
}

// numberedLines yields the lines of text without their ends, counted from 1.
func numberedLines(text string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		number := 0
		for line := range strings.SplitSeq(text, "\n") {
			if number++; !yield(number, line) {
				return
			}
		}
	}
}

func absolute(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		return abs
	}
	return path
}
