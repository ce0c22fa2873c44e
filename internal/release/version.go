// Package release holds what differs between versions of Kubernetes and its
// components, as data, and plans upgrades across them. It does no I/O.
package release

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// Version is the version of any component. The zero value means "none".
type Version struct{ Major, Minor, Patch int }

// String returns the version as a tag: "v1.34.3".
func (v Version) String() string { return "v" + v.Bare() }

// Bare returns the version without its v: "1.34.3".
func (v Version) Bare() string { return fmt.Sprintf("%d.%d.%d", v.Major, v.Minor, v.Patch) }

// Line returns the release line: "1.34".
func (v Version) Line() string { return fmt.Sprintf("%d.%d", v.Major, v.Minor) }

// compare returns -1, 0 or +1 as v is older than, equal to or newer than o.
func (v Version) compare(o Version) int {
	return cmp.Or(cmp.Compare(v.Major, o.Major), cmp.Compare(v.Minor, o.Minor), cmp.Compare(v.Patch, o.Patch))
}

// Before reports whether v is older than o.
func (v Version) Before(o Version) bool { return v.compare(o) < 0 }

// AtLeast reports whether v belongs to the line major.minor or a later one.
func (v Version) AtLeast(major, minor int) bool { return !v.Before(Version{major, minor, 0}) }

// SameLine reports whether v and o differ at most in their patch.
func (v Version) SameLine(o Version) bool { return v.Major == o.Major && v.Minor == o.Minor }

// IsZero reports whether v is unset.
func (v Version) IsZero() bool { return v == Version{} }

// MarshalText writes the tag, and nothing for the zero value.
func (v Version) MarshalText() ([]byte, error) {
	if v.IsZero() {
		return []byte{}, nil
	}
	return []byte(v.String()), nil
}

// UnmarshalText reads what ParseVersion does, and empty text as the zero value.
func (v *Version) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*v = Version{}
		return nil
	}
	parsed, err := ParseVersion(string(text))
	if err != nil {
		return err
	}
	*v = parsed
	return nil
}

var (
	versionPattern    = regexp.MustCompile(`^[vV]?(\d{1,6})\.(\d{1,6})(?:\.(\d{1,6}))?([-+~][0-9A-Za-z.+~_-]+)?$`)
	prereleasePattern = regexp.MustCompile(`(?i)^[-~](alpha|beta|rc)`)
)

// written is a version as somebody spelt it.
type written struct {
	Version
	hasPatch bool
	suffix   string
}

func parse(s string) (written, bool) {
	m := versionPattern.FindStringSubmatch(strings.TrimSpace(s))
	if m == nil {
		return written{}, false
	}
	// The pattern admits only short runs of digits; an absent patch reads as 0.
	number := func(digits string) int { n, _ := strconv.Atoi(digits); return n }
	return written{Version{number(m[1]), number(m[2]), number(m[3])}, m[3] != "", m[4]}, true
}

// ParseVersion reads any component's version. It tolerates a leading v or V, a
// missing patch (0), and packagers' suffixes such as -0, +k3s1 and ~ds1.
func ParseVersion(s string) (Version, error) {
	w, ok := parse(s)
	if !ok {
		return Version{}, fmt.Errorf("%q is not a version: write major.minor.patch, such as 1.2.3", s)
	}
	return w.Version, nil
}

// ParseKubernetes reads a Kubernetes version that the user asks for. A bare minor
// means its newest known patch; patches newer than the table's are accepted.
func ParseKubernetes(s string) (Version, error) {
	w, ok := parse(s)
	if !ok {
		return Version{}, fmt.Errorf("%q is not a Kubernetes version: write it like %s, or %s for that minor's newest known patch",
			s, Default(), Default().Line())
	}
	if err := mistakenForKubespray(w); err != nil {
		return Version{}, err
	}
	r, err := lookup(w.Version)
	if err != nil {
		// YAML reads an unquoted 1.30 as the number 1.3.
		if tenfold := (Version{w.Major, w.Minor * 10, 0}); !w.hasPatch && supported(tenfold) {
			err = fmt.Errorf("%w. If you meant %s, quote it: unquoted, YAML drops the final 0", err, tenfold.Line())
		}
		return Version{}, err
	}
	if prereleasePattern.MatchString(w.suffix) {
		return Version{}, fmt.Errorf("%q is a pre-release, which spray does not install: use a release such as %s", s, r.Kubernetes)
	}
	if !w.hasPatch {
		return r.Kubernetes, nil
	}
	return w.Version, nil
}

// Newer returns the newer of two versions.
func Newer(a, b Version) Version {
	if a.Before(b) {
		return b
	}
	return a
}

// Older returns the older of two versions, ignoring one that is unset.
func Older(a, b Version) Version {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

// lineBefore reports whether a belongs to an earlier release line than b.
func lineBefore(a, b Version) bool { return !a.AtLeast(b.Major, b.Minor) }

func joinVersions(versions []Version, separator string) string {
	tags := make([]string, len(versions))
	for i, v := range versions {
		tags[i] = v.String()
	}
	return strings.Join(tags, separator)
}

// kubesprayLine is one 2.N line of Kubespray and the Kubernetes that it installed by default.
type kubesprayLine struct {
	firstTag, lastTag int // patch numbers
	first, last       Version
}

var kubesprayLines = map[int]kubesprayLine{
	8:  {5, 5, Version{1, 12, 7}, Version{1, 12, 7}},
	9:  {0, 0, Version{1, 13, 5}, Version{1, 13, 5}},
	10: {0, 4, Version{1, 14, 1}, Version{1, 14, 3}},
	11: {0, 2, Version{1, 15, 3}, Version{1, 15, 11}},
	12: {0, 10, Version{1, 16, 3}, Version{1, 16, 15}},
	13: {0, 4, Version{1, 17, 5}, Version{1, 17, 12}},
	14: {0, 2, Version{1, 18, 8}, Version{1, 18, 10}},
	15: {0, 1, Version{1, 19, 7}, Version{1, 19, 9}},
	16: {0, 0, Version{1, 20, 7}, Version{1, 20, 7}},
	17: {0, 1, Version{1, 21, 5}, Version{1, 21, 6}},
	18: {0, 2, Version{1, 22, 5}, Version{1, 22, 8}},
	19: {0, 1, Version{1, 23, 7}, Version{1, 23, 7}},
	20: {0, 0, Version{1, 24, 6}, Version{1, 24, 6}},
	21: {0, 0, Version{1, 25, 6}, Version{1, 25, 6}},
	22: {0, 2, Version{1, 26, 5}, Version{1, 26, 13}},
	23: {0, 3, Version{1, 27, 5}, Version{1, 27, 10}},
	24: {0, 3, Version{1, 28, 6}, Version{1, 28, 14}},
	25: {0, 1, Version{1, 29, 5}, Version{1, 29, 10}},
	26: {0, 1, Version{1, 30, 4}, Version{1, 30, 6}},
	27: {0, 1, Version{1, 31, 4}, Version{1, 31, 9}},
	28: {0, 1, Version{1, 32, 5}, Version{1, 32, 8}},
	29: {0, 1, Version{1, 33, 5}, Version{1, 33, 7}},
	30: {0, 0, Version{1, 34, 3}, Version{1, 34, 3}},
	31: {0, 0, Version{1, 35, 4}, Version{1, 35, 4}},
}

// mistakenForKubespray returns an error for a 2.x version, and else nil. People who come from Kubespray
// are used to naming its release when they mean a Kubernetes version.
func mistakenForKubespray(w written) error {
	if w.Major != 2 {
		return nil
	}
	name := w.String()
	if !w.hasPatch {
		name = "v" + w.Line()
	}
	line, known := kubesprayLines[w.Minor]
	if !known {
		return fmt.Errorf("%s looks like a Kubespray release, not a Kubernetes version: name the Kubernetes version, from %s", name, supportedRange())
	}
	shipped := "v" + line.first.Line()
	switch {
	case !w.hasPatch || w.Patch == line.firstTag:
		shipped = line.first.String()
	case w.Patch == line.lastTag:
		shipped = line.last.String()
	}
	return fmt.Errorf("%s is a Kubespray release, not a Kubernetes version: it shipped Kubernetes %s, so ask for %[2]s", name, shipped)
}
