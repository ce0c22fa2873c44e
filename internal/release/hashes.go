package release

import (
	_ "embed"
	"strings"
	"sync"
)

// hashList has a line for each file, as sha256sum or sha512sum writes it, with the publisher's address as the name. internal/addhashes adds to it.
//
//go:embed hashes.txt
var hashList string

var hashes = sync.OnceValue(func() map[string]string { return ParseHashes(hashList) })

// ParseHashes returns the hash of each address in a list such as hashes.txt.
func ParseHashes(list string) map[string]string {
	byURL := map[string]string{}
	for line := range strings.Lines(list) {
		if hex, url, ok := strings.Cut(strings.TrimSpace(line), "  "); ok {
			byURL[url] = hex
		}
	}
	return byURL
}

// BuiltInChecksum returns "sha256:HEX" or "sha512:HEX" for a download from its publisher, or "" if spray has no hash of it.
func (d Download) BuiltInChecksum() string {
	if hex := hashes()[d.URL]; hex != "" {
		return algorithmByLength[len(hex)] + ":" + hex
	}
	return ""
}
