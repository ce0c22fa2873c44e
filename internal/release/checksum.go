package release

import (
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"
)

var (
	// "hash", "sha256:hash", "hash  name" or "hash *name".
	coreutilsLine = regexp.MustCompile(`^(?i:sha(?:256|512):)?([0-9A-Fa-f]+)(?:\s+\*?(.+))?$`)
	// "SHA256 (name) = hash", as BSD's tools and openssl write it.
	taggedLine = regexp.MustCompile(`^SHA(?:2-)?(?:256|512) ?\((.+)\) ?= ([0-9A-Fa-f]+)$`)

	algorithmByLength = map[int]string{64: "sha256", 128: "sha512"}
)

// ParseChecksum finds the hash of the file called name in a publisher's checksum file: a bare
// hash, or lines of hashes and names, with or without a PGP wrapper (whose signature it does
// not check). The algorithm is "sha256" or "sha512", and the hash is in lower case.
func ParseChecksum(file []byte, name string) (algorithm, hex string, err error) {
	text, _, _ := strings.Cut(strings.TrimPrefix(string(file), "\ufeff"), "-----BEGIN PGP SIGNATURE-----")
	var others []string
	for line := range strings.Lines(text) {
		hash, listed := checksumLine(strings.TrimSpace(line))
		kind, known := algorithmByLength[len(hash)]
		if !known {
			continue
		}
		// "-" is what sha256sum calls its standard input.
		if listed != "" && listed != "-" && path.Base(listed) != path.Base(name) {
			others = append(others, listed)
			continue
		}
		hash = strings.ToLower(hash)
		if kind == algorithm && hash != hex {
			return "", "", fmt.Errorf("the checksum file gives two different hashes for %s", name)
		}
		algorithm, hex = kind, hash
	}
	switch {
	case hex != "":
		return algorithm, hex, nil
	case len(others) == 1:
		return "", "", fmt.Errorf("the checksum file is for %q, not %s", others[0], name)
	case len(others) > 1:
		return "", "", fmt.Errorf("the checksum file lists %d files, but not %s", len(others), name)
	case strings.HasPrefix(strings.TrimSpace(text), "<"):
		return "", "", errors.New("the checksum file is a web page, perhaps a proxy's or a mirror's error or login page")
	}
	return "", "", errors.New("the checksum file holds no SHA-256 or SHA-512 hash")
}

func checksumLine(line string) (hash, name string) {
	if m := coreutilsLine.FindStringSubmatch(line); m != nil {
		return m[1], m[2]
	}
	if m := taggedLine.FindStringSubmatch(line); m != nil {
		return m[2], m[1]
	}
	return "", ""
}
