package secret

import (
	"encoding/base64"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode"
)

// pattern finds one form of a secret in a text that holds hint.
type pattern struct {
	hint string
	find func(text string) []span
}

const (
	// shortest is the length below which a secret is masked only as a whole word. Masking it inside others would wreck the text, and give it away.
	shortest = 4
	// shortestPart is the length from which a part of a secret is masked on its own.
	shortestPart = 8
	// longest bounds the work for one pattern. A longer secret is found as it is, and line by line.
	longest = 8 << 10

	// between is what a format can put in the place of a character that is no ASCII letter or digit.
	between = `(?:\\+(?:x[[:xdigit:]]{2}|u[[:xdigit:]]{4}|U[[:xdigit:]]{8}|[0-3][0-7]{2}|[abefnrtv])|%+(?:25)*[[:xdigit:]]{2}|[^A-Za-z0-9])`
)

var (
	word = regexp.MustCompile(`[A-Za-z0-9]+`)
	gaps = regexp.MustCompile(between + "+")
)

func patternsOf(secret string) []pattern {
	all := []pattern{literal(secret)}
	if len(secret) <= longest {
		all = append(all, escaped(secret))
	}
	// A log's prefix comes between the lines of a long secret.
	for line := range strings.Lines(secret) {
		if line = strings.TrimSpace(line); line != secret && len(line) >= shortestPart && len(line) <= longest {
			all = append(all, escaped(line))
		}
	}
	for _, w := range word.FindAllString(secret, -1) {
		if random(w) {
			all = append(all, wordPrefix(w))
		}
	}
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		all = append(all, literal(encoding.EncodeToString([]byte(secret))), literal(encoding.EncodeToString([]byte(secret+"\n"))))
		// Inside a longer value, such as user:password, it is encoded in one of three alignments.
		for shift := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, shift), secret...))
			if part := encoded[(shift*8+5)/6 : (shift+len(secret))*8/6]; len(part) >= shortestPart {
				all = append(all, literal(part))
			}
		}
	}
	return all
}

func literal(secret string) pattern {
	return pattern{secret, func(text string) (spans []span) {
		for from := 0; ; from++ {
			i := strings.Index(text[from:], secret)
			if i < 0 {
				return spans
			}
			from += i
			if s := (span{from, from + len(secret)}); len(secret) >= shortest || standsAlone(text, s) {
				spans = append(spans, s)
			}
		}
	}}
}

// wordPrefix finds a word of a secret whose other words have gone elsewhere, also where a line was cut in the middle of it.
func wordPrefix(w string) pattern {
	start := literal(w[:shortestPart])
	return pattern{start.hint, func(text string) []span {
		spans := start.find(text)
		for i := range spans {
			for s := &spans[i]; s.end < len(text) && s.end-s.start < len(w) && text[s.end] == w[s.end-s.start]; {
				s.end++
			}
		}
		return spans
	}}
}

// random reports whether a word is unlikely to turn up in a text for any other reason.
func random(w string) bool {
	return len(w) >= 3*shortestPart || len(w) >= shortestPart && strings.ContainsFunc(strings.TrimRight(w, "0123456789"), unicode.IsDigit)
}

// escaped finds a secret by its letters and digits, which no quoting, escaping or folding changes. So it needs no list of
// formats, and finds one that has passed through several. The secret may itself be escaped, as it is when read from a file.
func escaped(secret string) pattern {
	words := gaps.Split(secret, -1)
	var hint string
	for _, w := range words {
		if len(w) > len(hint) {
			hint = w
		}
	}
	if hint == secret {
		return literal(secret)
	}
	compile := sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression(secret, words)) })
	return pattern{hint, func(text string) (spans []span) {
		for _, match := range compile().FindAllStringIndex(text, -1) {
			if s := (span{match[0], match[1]}); s.end-s.start >= shortest || s.end > s.start && standsAlone(text, s) {
				spans = append(spans, s)
			}
		}
		return spans
	}}
}

// expression returns the regular expression for a secret, given its words. The first and the last may be empty.
func expression(secret string, words []string) string {
	if len(strings.Join(words, "")) < shortest {
		return charByChar(secret)
	}
	var b strings.Builder
	for i, gap := range gaps.FindAllString(secret, -1) {
		b.WriteString(words[i])
		switch atEdge := words[i] == "" || words[i+1] == ""; {
		case atEdge && strings.ContainsAny(gap, `\%$'"`): // it may be an escape
			b.WriteString("(?:" + charByChar(gap) + ")?")
		case atEdge:
			b.WriteString(charByChar(gap))
		default:
			// What looks like an escape may be plain text, whose letters then stay.
			b.WriteString("(?:" + strings.Join(append(word.FindAllString(gap, -1), between), "|") + ")")
			if isQuoting(gap) {
				b.WriteString("*")
			} else {
				b.WriteString("+")
			}
		}
	}
	return b.String() + words[len(words)-1]
}

// isQuoting reports whether splitting a command line into words would drop all of s.
func isQuoting(s string) bool { return strings.Trim(s, `'"\`) == "" }

// charByChar matches s character by character. It is for the places where no words bound a secret.
func charByChar(s string) string {
	var b strings.Builder
	for _, c := range s {
		if isLetterOrDigit(c) {
			b.WriteRune(c)
			continue
		}
		inURL := ""
		for _, part := range []byte(string(c)) {
			inURL += fmt.Sprintf("%%+(?:25)*%02x", part)
		}
		others := map[rune]string{'\'': `(?:'\\+')?\\*''?|`, '$': `\$\$|`, '%': `%%|`, ' ': `\s+|\+|`, '\n': `\\+n|\n\s*|`, '\t': `\\+t|`, '\r': `\\+r|`}[c]
		fmt.Fprintf(&b, `(?:(?i:%s|\\+(?:x|u0*)%02x)|%s\\*\x{%x})`, inURL, c, others, c)
	}
	return b.String()
}

func standsAlone(text string, s span) bool {
	return (s.start == 0 || !isLetterOrDigit(rune(text[s.start-1]))) && (s.end == len(text) || !isLetterOrDigit(rune(text[s.end])))
}

func isLetterOrDigit(c rune) bool {
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}
