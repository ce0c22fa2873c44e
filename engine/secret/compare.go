package secret

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/spray/spray/engine"
)

// Comparing returns a Set for showing how a file changes. Beside the secrets of s, it
// has the logins in addresses, and the values of the settings whose names say that they are secret.
// The file's name tells its format.
func (s *Set) Comparing(file string, old, new []byte) *Set {
	own := &Set{parent: s}
	for _, content := range []string{string(old), string(new)} {
		for _, set := range settingsOf(file, content) {
			for _, secret := range InSetting(set.name, set.value) {
				own.Add(secret)
			}
		}
	}
	return own
}

// ComparingUnmarked is Comparing for an old content that was written without marks, so that any of its values may have been secret.
// A value that the new content lacks is masked, unless it is plainly no secret, such as a number, a path or an address.
func (s *Set) ComparingUnmarked(file string, old, new []byte) *Set {
	own := s.Comparing(file, old, new)
	values, stays, isSecret, known := map[string]bool{}, map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, set := range settingsOf(file, string(new)) {
		values[set.value], stays[set.name] = true, set.name != ""
		isSecret[set.name] = isSecret[set.name] || set.name != "" && s.FoundIn(set.value)
	}
	for _, part := range partsOf(string(new)) {
		known[part] = true
	}
	var doubtful []string
	for _, set := range settingsOf(file, string(old)) {
		switch {
		case values[set.value], strings.Contains(set.name, ".spray/"): // its own annotations hold digests
		case isSecret[set.name] && !s.FoundIn(set.value):
			doubtful = append(doubtful, set.value)
		case plain(replace(set.value, own.known(set.value), func(string) string { return " " }), known):
		case (stays[set.name] || structural.MatchString(set.name)) && nameLike.MatchString(set.value):
		case set.line != "" && !stays[set.name]: // what looks like a name may be the start of a secret's line
			doubtful = append(doubtful, set.line)
		default:
			doubtful = append(doubtful, set.value)
		}
	}
	for _, value := range doubtful {
		own.Add(value)
	}
	return own
}

var numberedMask = regexp.MustCompile(regexp.QuoteMeta(Mask) + `\x01\d+\x01`)

// Diff is engine.Diff with the secrets masked. They are masked first, since a diff shows only some lines of one,
// yet a line in which only a secret changes still shows as changed.
func (s *Set) Diff(path string, old, new []byte) string {
	numbers := map[string]int{}
	masked := func(content []byte) []byte {
		text := string(content)
		return []byte(replace(text, s.find(text), func(secret string) string {
			if numbers[secret] == 0 {
				numbers[secret] = len(numbers) + 1
			}
			return fmt.Sprintf("%s\x01%d\x01%s", Mask, numbers[secret], secret[len(strings.TrimRight(secret, "\n")):])
		}))
	}
	return numberedMask.ReplaceAllLiteralString(engine.Diff(path, masked(old), masked(new)), Mask)
}

// RedactAll masks each of the lines, in place.
func (s *Set) RedactAll(lines []string) []string {
	for i, line := range lines {
		lines[i] = s.Redact(line)
	}
	return lines
}
