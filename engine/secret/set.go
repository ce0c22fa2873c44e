// Package secret keeps secrets out of what a run shows.
//
// A value is added to a Set where it enters the program. A step that writes it to a host leaves
// Marks there, by which a later run finds it in the old content when nothing else knows it any more.
package secret

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Mask stands in for a secret.
const Mask = "[redacted]"

// Set holds secrets. The zero value is ready, and safe for concurrent use.
type Set struct {
	parent *Set

	mu       sync.RWMutex
	added    map[string]bool
	patterns []pattern
}

type contextKey struct{}

// NewContext returns a context whose steps mask and mark the secrets of s.
func NewContext(ctx context.Context, s *Set) context.Context {
	return context.WithValue(ctx, contextKey{}, s)
}

// From returns the context's Set, or else an empty one.
func From(ctx context.Context) *Set {
	if s, ok := ctx.Value(contextKey{}).(*Set); ok {
		return s
	}
	return &Set{}
}

// Add makes a value secret, however it is quoted, escaped or folded.
func (s *Set) Add(secret string) {
	if secret = strings.TrimSpace(secret); secret == "" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.added == nil {
		s.added = map[string]bool{}
	}
	if !s.added[secret] {
		s.added[secret], s.patterns = true, append(s.patterns, patternsOf(secret)...)
	}
}

// FoundIn reports whether text holds a secret that has been added.
func (s *Set) FoundIn(text string) bool { return len(s.known(text)) > 0 }

// Redact masks the added secrets, private keys, kubeconfig credentials, kubeadm's tokens
// and certificate keys, and passwords in URLs.
func (s *Set) Redact(text string) string {
	return replace(text, s.find(text), func(string) string { return Mask })
}

// shapes are the secrets that can be told by their look. Group 1 is the secret, and hint spares most texts the search.
var shapes = []struct {
	hint string
	*regexp.Regexp
}{
	{"PRIVATE KEY", regexp.MustCompile(`(?s)-----BEGIN [A-Z0-9 ]*PRIVATE KEY-----\s*(.+?)\s*(?:-----END |\z)`)},
	// The end of a key, as in the context of a diff or the tail of a log.
	{"PRIVATE KEY", regexp.MustCompile(`(?m)((?:^[-+]?[ \t]*[A-Za-z0-9+/=]+\r?\n)+)[-+]?[ \t]*-----END [A-Z0-9 ]*PRIVATE KEY`)},
	// "-----BEGIN " and then "RSA PRIV", "EC PRIVA", "PRIVATE ", "OPENSSH " or "ENCRYPTE", in base64.
	{"LS0tLS1CRUdJTi", regexp.MustCompile(`(LS0tLS1CRUdJTi(?:BSU0EgUFJJ|BFQyBQUklW|BQUklWQVRF|BPUEVOU1NI|BFTkNSWVBU)[A-Za-z0-9+/=]*)`)},
	{"AGE-SECRET-KEY-", regexp.MustCompile(`AGE-SECRET-KEY-([A-Z0-9-]+)`)},
	{"key-data", regexp.MustCompile(`key-data"?:[ \t]*["']?([A-Za-z0-9+/=]+)`)},
	{"token", regexp.MustCompile(`\btoken(?:-secret)?"?:[ \t]*["']?([A-Za-z0-9+/=._-]{16,})`)},
	{".", regexp.MustCompile(`\b([a-z0-9]{6}\.[a-z0-9]{16})\b`)},
	{"certificate", regexp.MustCompile(`certificate[- ]?[Kk]ey"?[:=\s]+["']?([0-9a-f]{64})`)},
	{"://", regexp.MustCompile(`://[^/\s:]*:([^/\s]+)@`)},
}

type span struct{ start, end int }

// find returns the places of all secrets. All are found before any is masked, or masking one could hide another that overlaps it.
func (s *Set) find(text string) []span {
	spans := s.known(text)
	for _, shape := range shapes {
		if strings.Contains(text, shape.hint) {
			for _, match := range shape.FindAllStringSubmatchIndex(text, -1) {
				spans = append(spans, span{match[2], match[3]})
			}
		}
	}
	return joined(spans)
}

func (s *Set) known(text string) (spans []span) {
	for ; s != nil; s = s.parent {
		s.mu.RLock()
		patterns := s.patterns
		s.mu.RUnlock()
		for _, p := range patterns {
			if strings.Contains(text, p.hint) {
				spans = append(spans, p.find(text)...)
			}
		}
	}
	return joined(spans)
}

// joined sorts spans, and makes one of those that touch.
func joined(spans []span) (all []span) {
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	for _, s := range spans {
		if last := len(all) - 1; last >= 0 && s.start <= all[last].end {
			all[last].end = max(all[last].end, s.end)
		} else {
			all = append(all, s)
		}
	}
	return all
}

func replace(text string, spans []span, with func(secret string) string) string {
	if len(spans) == 0 {
		return text
	}
	var b strings.Builder
	end := 0
	for _, s := range spans {
		b.WriteString(text[end:s.start] + with(text[s.start:s.end]))
		end = s.end
	}
	return b.String() + text[end:]
}

// RedactWords masks each word that text shares with one of the secrets.
// It is for a message about a value that was taken apart, which may quote any part of it.
func RedactWords(text string, secrets ...string) string {
	var spans []span
	all := strings.ToLower(strings.Join(secrets, " "))
	for _, w := range word.FindAllStringIndex(text, -1) {
		if w[1]-w[0] >= shortest && strings.Contains(all, strings.ToLower(text[w[0]:w[1]])) {
			spans = append(spans, span{w[0], w[1]})
		}
	}
	var s Set
	for _, secret := range secrets {
		s.Add(secret)
	}
	return replace(text, joined(append(spans, s.known(text)...)), func(string) string { return Mask })
}
