package certfile

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
)

// Reissue renews certificates that another installer has made. Each keeps its file, mode, subject and names.
// One that is not due, or is from none of the CAs, stays.
type Reissue struct {
	CAs      []pki.Pair
	Validity time.Duration
	Pairs    []layout.PairFiles
	// Kubeconfigs have their certificates embedded. Those that hold the same one get the same new one.
	Kubeconfigs []string
}

// Plan implements engine.Step.
func (r Reissue) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	paths := slices.Clone(r.Kubeconfigs)
	for _, pair := range r.Pairs {
		paths = append(paths, pair.Cert, pair.Key)
	}
	live, err := host.Read(ctx, paths...)
	if err != nil {
		return nil, err
	}
	var files steps.Files
	add := func(file string, content []byte, secret bool) {
		files = append(files, steps.File{Path: file, Content: content, Secret: secret, Mode: live[file].Mode.Perm()})
	}
	for _, pair := range r.Pairs {
		issued, err := r.renewed(live[pair.Cert].Content)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", pair.Cert, err)
		}
		if issued != nil {
			add(pair.Key, issued.Key, true)
			add(pair.Cert, issued.Cert, false)
		}
	}
	successors := map[string]*pki.Pair{}
	for _, file := range r.Kubeconfigs {
		old := pki.Client(live[file].Content)
		issued, err := r.renewed(old.Cert)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		if issued == nil || live[file].Link != "" {
			continue
		}
		issued = cmp.Or(successors[string(old.Cert)], issued)
		successors[string(old.Cert)] = issued
		add(file, replaceEmbedded(replaceEmbedded(live[file].Content, old.Cert, issued.Cert), old.Key, issued.Key), true)
	}
	return files.Plan(ctx, host)
}

// renewed returns the certificate's successor, or nil if it needs none.
func (r Reissue) renewed(certificate []byte) (*pki.Pair, error) {
	leaf, _ := pki.Leaf(certificate) // not every host has every file
	for _, ca := range r.CAs {
		if leaf != nil && ca.Signed(leaf) && (time.Now().After(leaf.NotAfter) || ca.Renews.Chooses(leaf, r.Validity)) {
			issued, err := ca.Issue(pki.RequestLike(leaf, r.Validity))
			return &issued, err
		}
	}
	return nil, nil
}

func replaceEmbedded(kubeconfig, old, fresh []byte) []byte {
	if len(old) == 0 {
		return kubeconfig
	}
	return bytes.ReplaceAll(kubeconfig, base64.StdEncoding.AppendEncode(nil, old), base64.StdEncoding.AppendEncode(nil, fresh))
}
