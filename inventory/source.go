package inventory

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/spray/spray/internal/localfile"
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

// isStream recognises /dev/stdin and the shell's <(command), which lie in no inventory's directory.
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

// readSourceDocument tells the format by content.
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
		inv.keepSecretVariable("", root.Value)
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

// isProgram looks at the content too, because some file systems mark every file as executable.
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
