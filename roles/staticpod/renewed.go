package staticpod

import (
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
)

const (
	// ReceiptDir has a file for each pod that the host itself has restarted, and seen come up, on renewed
	// certificates. It is the output of sha256sum for the manifest and those certificates.
	ReceiptDir = steps.StateDir + "/renewed"
	// MarkerPattern finds the marker in a manifest, for grep too.
	MarkerPattern = `/\.spray-v1-[0-9a-f]*`
)

var anyMarker = regexp.MustCompile(MarkerPattern)

// renewed reports whether the pod runs as manifest says, but for the marker, which is older than its
// certificates. The changes are then at most a wait. What cannot be read is left to the caller's own plan.
func (p Pod) renewed(ctx context.Context, host engine.Observer, manifest []byte) ([]engine.Change, bool) {
	name := p.Manifest.Name
	receipt, started := path.Join(ReceiptDir, name), path.Join(steps.StartedDir, name)
	live, err := host.Read(ctx, receipt, started, p.Path)
	if err != nil || len(live[receipt].Content) == 0 || len(live[started].Content) == 0 {
		return nil, false
	}
	marker := anyMarker.Find(live[p.Path].Content)
	files := append(slices.Clone(p.Files), steps.File{Path: p.Path, Content: anyMarker.ReplaceAllLiteral(manifest, marker), Mode: 0o600})
	if !vouchesFor(live[receipt].Content, files) {
		return nil, false
	}
	if writes, err := files.Plan(ctx, host); err != nil || len(writes) > 0 {
		return nil, false
	}
	if status, err := (&process{pod: name, port: p.Port, marker: string(marker)}).Status(ctx, host); err != nil || !status.Current {
		return nil, false
	}
	waits, err := engine.Until(name, p.Timeout, p.Healthy).Plan(ctx, host)
	return waits, err == nil
}

// vouchesFor reports whether every line of the receipt is true of one of the files.
func vouchesFor(receipt []byte, files steps.Files) bool {
	for line := range bytes.Lines(receipt) {
		if !slices.ContainsFunc(files, func(f steps.File) bool {
			return strings.TrimSuffix(string(line), "\n") == fmt.Sprintf("%x  %s", sha256.Sum256(f.Content), f.Path)
		}) {
			return false
		}
	}
	return true
}
