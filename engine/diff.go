package engine

import (
	"bytes"
	"unicode/utf8"

	"github.com/aymanbagabas/go-udiff"
)

// Diff is the unified diff between two contents of path, and empty if they are the same.
func Diff(path string, old, new []byte) string {
	switch {
	case bytes.Equal(old, new):
		return ""
	case !isText(old) || !isText(new):
		return "binary files differ\n"
	}
	return udiff.Unified(path, path, string(old), string(new))
}

func isText(content []byte) bool {
	return utf8.Valid(content) && bytes.IndexByte(content, 0) < 0
}
