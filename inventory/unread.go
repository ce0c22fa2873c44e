package inventory

import (
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// notVariables matches the names that nobody takes for variables: hidden files, editors' working copies, and notes.
var notVariables = regexp.MustCompile(`^\.|~$|^#.*#$|\.sw[op]$|^(?i:readme)\b`)

const unreadEnding = "not read, because the name does not end in .yml, .yaml or .json"

// mostUnmatched is how many files of one directory get a warning each. More share one.
const mostUnmatched = 5

// Unmatched returns a warning for each entry of group_vars and host_vars that is not read because of its name.
// They are not among Warnings, because AddGroup and AddHost may yet give such a file its use.
func (inv *Inventory) Unmatched() (warnings []string) {
	for _, d := range inv.varDirs {
		warnings = slices.Concat(warnings, d.unmatched("group", inv.Groups()), d.unmatched("host", append(inv.Hosts(), "localhost")))
	}
	return warnings
}

// unmatched returns the warnings for group_vars or host_vars, given the names of the groups or hosts.
func (d *varDir) unmatched(kind string, names []string) []string {
	known, byLikeness := map[string]bool{}, map[string]string{}
	for _, name := range names {
		known[name], byLikeness[likeness(name)] = true, name
	}
	var warnings, files []string
	for _, entry := range slices.Sorted(maps.Keys(d.names)) {
		file, ofKind := strings.CutPrefix(entry, kind+"_vars/")
		stem, path := file, filepath.Join(d.path, entry)
		if ending := filepath.Ext(file); slices.Contains(varExtensions, ending) {
			stem = strings.TrimSuffix(file, ending)
		}
		if !ofKind || known[file] || known[stem] || !holdsVariables(path) {
			continue
		}
		cause := fmt.Sprintf("not read, because the inventory has no %s %s", kind, stem)
		if stem == file && startsWithName(file, known) {
			cause = unreadEnding
		} else if meant := byLikeness[likeness(stem)]; meant != "" {
			cause += "; did you mean " + meant + "?"
		}
		warnings, files = append(warnings, path+": "+cause), append(files, file)
	}
	if len(files) > mostUnmatched {
		return []string{fmt.Sprintf("%s: these are not read, because they match no %s or have another ending than .yml, .yaml or .json: %s",
			filepath.Join(d.path, kind+"_vars"), kind, strings.Join(files, ", "))}
	}
	return warnings
}

// likeness returns a key that names share which differ only in case, in dashes for underscores, or in their domain.
func likeness(name string) string {
	if strings.Trim(name, "0123456789.") != "" {
		name, _, _ = strings.Cut(name, ".")
	}
	return strings.ReplaceAll(strings.ToLower(name), "-", "_")
}

// startsWithName reports whether file is a known name with one or more endings.
func startsWithName(file string, known map[string]bool) bool {
	for filepath.Ext(file) != "" {
		if file = strings.TrimSuffix(file, filepath.Ext(file)); known[file] {
			return true
		}
	}
	return false
}

// holdsVariables reports whether path, or a file under it, may have been meant as variables.
func holdsVariables(path string) (found bool) {
	// What cannot be listed counts as found, so there is no error to return.
	_ = filepath.WalkDir(path, func(_ string, e fs.DirEntry, err error) error {
		switch {
		case err == nil && notVariables.MatchString(e.Name()) && e.IsDir():
			return fs.SkipDir
		case err == nil && (notVariables.MatchString(e.Name()) || e.IsDir()):
			return nil
		}
		found = true
		return fs.SkipAll
	})
	return found
}
