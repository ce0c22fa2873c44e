package ui

import (
	"cmp"
	"io"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spray/spray/internal/prose"
)

const (
	bold   = "1"
	red    = "31"
	green  = "32"
	yellow = "33"
	cyan   = "36"
)

func (s stream) paint(colour, text string) string {
	if !s.colour || colour == "" {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

// fold breaks long lines between words on a terminal, which would break them anywhere. Elsewhere lines stay whole.
func (s stream) fold(text string) string {
	if s.size == nil {
		return text
	}
	columns, _ := s.size()
	lines := strings.Split(text, "\n")
	for i, l := range lines {
		if utf8.RuneCountInString(l) > columns {
			lines[i] = prose.Fold(l, columns, len(l)-len(strings.TrimLeft(l, " "))+2)
		}
	}
	return strings.Join(lines, "\n")
}

// Fold fits text to w, if that is a terminal.
func Fold(w io.Writer, text string) string { return newStream(w).fold(text) }

// labelled returns a message that begins with a word in colour.
func (s stream) labelled(colour, label, text string) string {
	return s.paint(colour, label) + strings.TrimPrefix(s.fold(label+" "+prose.Printable(text)), label) + "\n"
}

var diffColours = map[byte]string{'+': green, '-': red, '@': cyan}

func (s stream) paintDiff(diff string) string {
	var b strings.Builder
	for l := range strings.Lines(prose.Printable(diff)) {
		b.WriteString(s.paint(diffColours[l[0]], strings.TrimSuffix(l, "\n")) + "\n")
	}
	return b.String()
}

func firstLine(text string) string {
	first, _, more := strings.Cut(strings.TrimSpace(text), "\n")
	if more {
		return strings.TrimSpace(first) + " ..."
	}
	return first
}

func truncate(text string, columns int) string {
	if runes := []rune(text); len(runes) > columns {
		return string(runes[:max(0, columns-3)]) + "..."
	}
	return text
}

func hostName(host string) string { return cmp.Or(host, "cluster") }

// anyHost takes a host's name out of a text, so that it can stand for several hosts.
func anyHost(text, host string) string { return replaceWord(text, host, "<host>") }

func replaceWord(text, word, with string) string {
	if word == "" || !strings.Contains(text, word) {
		return text
	}
	var b strings.Builder
	for i := 0; i < len(text); {
		if strings.HasPrefix(text[i:], word) && !inWord(text, i-1) && !inWord(text, i+len(word)) {
			b.WriteString(with)
			i += len(word)
		} else {
			b.WriteByte(text[i])
			i++
		}
	}
	return b.String()
}

func inWord(text string, i int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	c := text[i]
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}

// compareHosts puts node2 before node10.
func compareHosts(a, b string) int {
	stemA, stemB := strings.TrimRightFunc(a, unicode.IsDigit), strings.TrimRightFunc(b, unicode.IsDigit)
	return cmp.Or(cmp.Compare(stemA, stemB), cmp.Compare(len(a), len(b)), cmp.Compare(a, b))
}

// hostList names at most that many hosts, and counts the rest.
func hostList(hosts []string, atMost int) string {
	names := slices.SortedFunc(slices.Values(hosts), compareHosts)
	for i, host := range names {
		names[i] = hostName(host)
	}
	return prose.Some(names, atMost)
}
