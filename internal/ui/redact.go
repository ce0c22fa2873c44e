package ui

import (
	"encoding/base64"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

const mask = "[redacted]"

// Redactor takes secrets out of text. The zero value is ready, and safe for concurrent use.
type Redactor struct {
	mu    sync.RWMutex
	known map[string]bool
}

// Add makes a value secret, in all the spellings in which tools print one.
func (r *Redactor) Add(secret string) {
	if secret = strings.TrimSpace(secret); secret == "" {
		return
	}
	quoted := strconv.Quote(secret)
	forms := []string{
		secret, quoted[1 : len(quoted)-1], url.QueryEscape(secret), url.PathEscape(secret),
		strings.ReplaceAll(secret, "'", `'\''`), strings.ReplaceAll(secret, "'", "''"),
	}
	// A diff or an indent comes between the lines of a long secret.
	parts := strings.Split(secret, "\n")
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		forms = append(forms, encoding.EncodeToString([]byte(secret)), encoding.EncodeToString([]byte(secret+"\n")))
		// Inside a longer value, such as user:password, it is encoded in one of three alignments.
		for shift := range 3 {
			encoded := encoding.EncodeToString(append(make([]byte, shift), secret...))
			parts = append(parts, encoded[(shift*8+5)/6:(shift+len(secret))*8/6])
		}
	}
	for _, part := range parts {
		if part = strings.TrimSpace(part); len(part) >= 8 {
			forms = append(forms, part)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.known == nil {
		r.known = map[string]bool{}
	}
	for _, form := range forms {
		r.known[form] = true
	}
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
	{"key-data", regexp.MustCompile(`key-data"?:[ \t]*["']?([A-Za-z0-9+/=]+)`)},
	{"token", regexp.MustCompile(`\btoken(?:-secret)?"?:[ \t]*["']?([A-Za-z0-9+/=._-]{16,})`)},
	{".", regexp.MustCompile(`\b([a-z0-9]{6}\.[a-z0-9]{16})\b`)},
	{"certificate", regexp.MustCompile(`certificate[- ]?[Kk]ey"?[:=\s]+["']?([0-9a-f]{64})`)},
	{"://", regexp.MustCompile(`://[^/\s:]*:([^/\s]+)@`)},
}

// Redact masks known values, private keys, kubeconfig credentials, kubeadm's tokens
// and certificate keys, and passwords in URLs.
func (r *Redactor) Redact(text string) string {
	// All are found before any is masked, or masking one could hide another that overlaps it.
	spans := r.findKnown(text)
	for _, shape := range shapes {
		if strings.Contains(text, shape.hint) {
			for _, match := range shape.FindAllStringSubmatchIndex(text, -1) {
				spans = append(spans, span{match[2], match[3]})
			}
		}
	}
	if len(spans) == 0 {
		return text
	}
	slices.SortFunc(spans, func(a, b span) int { return a.start - b.start })
	var b strings.Builder
	end := 0
	for i, s := range spans {
		if i == 0 || s.start > end {
			b.WriteString(text[end:s.start] + mask)
		}
		end = max(end, s.end)
	}
	return b.String() + text[end:]
}

type span struct{ start, end int }

func (r *Redactor) findKnown(text string) []span {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var spans []span
	for secret := range r.known {
		for from := 0; ; from++ {
			i := strings.Index(text[from:], secret)
			if i < 0 {
				break
			}
			from += i
			// Masking a very short secret inside other words would wreck the text, and give it away.
			if end := from + len(secret); len(secret) >= 4 || !inWord(text, from-1) && !inWord(text, end) {
				spans = append(spans, span{from, end})
			}
		}
	}
	return spans
}

func inWord(text string, i int) bool {
	if i < 0 || i >= len(text) {
		return false
	}
	c := text[i]
	return 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z' || '0' <= c && c <= '9'
}
