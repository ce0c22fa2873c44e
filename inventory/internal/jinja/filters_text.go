package jinja

import (
	"crypto/md5"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"hash"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/spray/spray/internal/localfile"
	"github.com/spray/spray/inventory/internal/py"
)

func textFilter(f func(string) string) filter {
	return func(r *run, v any, _ arguments) any { return f(r.str(v)) }
}

func init() {
	register(map[string]filter{
		"lower": textFilter(strings.ToLower),
		"upper": textFilter(strings.ToUpper),
		"capitalize": textFilter(func(s string) string {
			_, first := utf8.DecodeRuneInString(s)
			return strings.ToUpper(s[:first]) + strings.ToLower(s[first:])
		}),
		"title": textFilter(func(s string) string {
			return title(s, func(c rune) bool { return !unicode.IsSpace(c) && !strings.ContainsRune("-({[<", c) })
		}),
		"safe":  func(_ *run, v any, _ arguments) any { return v },
		"trim":  func(r *run, v any, a arguments) any { return r.strip(r.str(v), "strip", a.get(0, "chars", nil)) },
		"split": func(r *run, v any, a arguments) any { return r.method(v, "split", a) },
		"replace": func(r *run, v any, a arguments) any {
			s, old, replacement := r.str(v), r.str(a.need(0, "old")), r.str(a.need(1, "new"))
			checkText(strings.Count(s, old) * len(replacement))
			return strings.Replace(s, old, replacement, integer(a.get(2, "count", -1)))
		},
		"format": func(r *run, v any, a arguments) any {
			if a.named != nil {
				return r.percent(r.str(v), a.named)
			}
			return r.percent(r.str(v), py.NewTuple(a.list...))
		},
		"indent":   indent,
		"truncate": truncate,
		"quote": func(r *run, v any, _ arguments) any {
			if v == nil {
				v = ""
			}
			if s := r.str(v); !shellSafe.MatchString(s) {
				return "'" + strings.ReplaceAll(s, "'", `'"'"'`) + "'"
			}
			return r.str(v)
		},

		"b64encode": textFilter(func(s string) string { return base64.StdEncoding.EncodeToString([]byte(s)) }),
		"b64decode": textFilter(func(s string) string {
			return string(must(base64.StdEncoding.DecodeString(strings.Join(strings.Fields(s), ""))))
		}),
		"hash":     func(r *run, v any, a arguments) any { return digest(r.str(a.get(0, "hashtype", "sha1")), r.str(v)) },
		"checksum": textFilter(func(s string) string { return digest("sha1", s) }),
		"sha1":     textFilter(func(s string) string { return digest("sha1", s) }),
		"md5":      textFilter(func(s string) string { return digest("md5", s) }),
		"to_uuid":  toUUID,

		"urlencode":      urlEncode,
		"urldecode":      textFilter(func(s string) string { return must(url.QueryUnescape(s)) }),
		"urlsplit":       urlSplit,
		"human_to_bytes": humanToBytes,

		"basename":   textFilter(func(s string) string { return s[strings.LastIndex(s, "/")+1:] }),
		"dirname":    textFilter(dirname),
		"normpath":   textFilter(filepath.Clean),
		"expandvars": textFilter(os.ExpandEnv),
		"expanduser": textFilter(localfile.ExpandHome),
		"realpath": textFilter(func(s string) string {
			if real, err := filepath.EvalSymlinks(s); err == nil {
				s = real
			}
			return must(filepath.Abs(s))
		}),
		"splitext": func(r *run, v any, _ arguments) any {
			s := r.str(v)
			ext := filepath.Ext(strings.TrimLeft(s[strings.LastIndex(s, "/")+1:], "."))
			return py.NewTuple(strings.TrimSuffix(s, ext), ext)
		},
		"path_join": func(r *run, v any, _ arguments) any {
			path := ""
			for _, item := range r.oneOrMany(r.plain(v)) {
				if part := py.Str(item); path == "" || strings.HasPrefix(part, "/") {
					path = part
				} else {
					path = strings.TrimSuffix(path, "/") + "/" + part
				}
				r.charge(path)
			}
			return path
		},
	})
}

var shellSafe = regexp.MustCompile(`^[\w@%+=:,./-]+$`)

func dirname(s string) string {
	head := s[:strings.LastIndex(s, "/")+1]
	if trimmed := strings.TrimRight(head, "/"); trimmed != "" {
		return trimmed
	}
	return head
}

func indent(r *run, v any, a arguments) any {
	prefix, ok := a.get(0, "width", 4).(string)
	if !ok {
		prefix = r.str(r.repeat(" ", integer(a.get(0, "width", 4))))
	}
	lines := strings.Split(r.str(v), "\n")
	checkText(len(lines) * len(prefix))
	for i, line := range lines {
		if i == 0 && a.flag(1, "first") || i > 0 && (line != "" || a.flag(2, "blank")) {
			lines[i] = prefix + line
		}
	}
	return strings.Join(lines, "\n")
}

func truncate(r *run, v any, a arguments) any {
	text, length, end := []rune(r.scanText(v)), integer(a.get(0, "length", 255)), r.str(a.get(2, "end", "..."))
	if length < utf8.RuneCountInString(end) {
		fail("truncate's length is shorter than its ending")
	}
	if len(text)-length <= max(0, integer(a.get(3, "leeway", 5))) {
		return string(text)
	}
	kept := string(text[:length-utf8.RuneCountInString(end)])
	if space := strings.LastIndex(kept, " "); space >= 0 && !a.flag(1, "killwords") {
		kept = kept[:space]
	}
	return kept + end
}

var hashes = map[string]func() hash.Hash{
	"md5": md5.New, "sha1": sha1.New, "sha224": sha256.New224, "sha256": sha256.New, "sha384": sha512.New384, "sha512": sha512.New,
}

func digest(kind, s string) string {
	if hashes[kind] == nil {
		fail("the hash %s is not supported", kind)
	}
	h := hashes[kind]()
	h.Write([]byte(s))
	return hex.EncodeToString(h.Sum(nil))
}

// toUUID makes a version 5 UUID, by default in Ansible's namespace.
func toUUID(r *run, v any, a arguments) any {
	space := must(hex.DecodeString(strings.ReplaceAll(r.str(a.get(0, "namespace", "361E6D51-FAEC-444A-9079-341386DA8E2E")), "-", "")))
	id := sha1.Sum(append(space, r.str(v)...))
	id[6], id[8] = id[6]&0x0f|0x50, id[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:16])
}

func urlEncode(r *run, v any, _ arguments) any {
	if py.IsScalar(v) {
		return strings.NewReplacer("+", "%20", "%2F", "/").Replace(url.QueryEscape(r.str(v)))
	}
	if isDict(v) {
		v = r.pairs(v)
	}
	return r.join(each(r.items(v), func(pair any) any {
		return url.QueryEscape(r.str(r.item(pair, 0))) + "=" + url.QueryEscape(r.str(r.item(pair, 1)))
	}).Items, "&")
}

var (
	urlParts     = regexp.MustCompile(`(?s)^(?:([a-zA-Z][a-zA-Z0-9+.-]*):)?(?://([^/?#]*))?([^?#]*)(?:\?([^#]*))?(?:#(.*))?$`)
	urlAuthority = regexp.MustCompile(`(?s)^(?:([^:]*)(?::(.*))?@)?(\[.*\]|[^:]*)(?::(.*))?$`)
)

// urlSplit implements the filter urlsplit. It avoids net/url, which decodes the parts and refuses much that Python takes.
func urlSplit(r *run, v any, a arguments) any {
	m := urlParts.FindStringSubmatch(r.str(v))
	authority := urlAuthority.FindStringSubmatch(m[2])
	orNil := func(s string) any { return when(s != "", s) }
	n, err := strconv.Atoi(authority[4])
	port := when(err == nil, n)
	parts := py.NewDict("fragment", m[5], "hostname", orNil(strings.ToLower(strings.Trim(authority[3], "[]"))), "netloc", m[2],
		"password", orNil(authority[2]), "path", m[3], "port", port, "query", m[4], "scheme", strings.ToLower(m[1]), "username", orNil(authority[1]))
	if query := a.get(0, "query", ""); truth(query) {
		return defined(r.item(parts, query))
	}
	return parts
}

var humanSize = regexp.MustCompile(`^\s*(\d*\.?\d+)\s*(?:([kKmMgGtTpPeE])[bB]?|B)?\s*$`)

func humanToBytes(r *run, v any, a arguments) any {
	m := humanSize.FindStringSubmatch(r.str(v))
	if m != nil && m[2] == "" {
		m = humanSize.FindStringSubmatch(m[1] + r.str(a.get(0, "default_unit", "")))
	}
	if m == nil {
		fail("human_to_bytes takes a size such as 10 MB")
	}
	size := must(strconv.ParseFloat(m[1], 64))
	return int(math.RoundToEven(size * math.Pow(1024, float64(strings.Index("BKMGTPE", strings.ToUpper(m[2]))))))
}
