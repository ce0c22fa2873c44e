// Package certfile has the steps that keep certificates and kubeconfigs on a host.
package certfile

import (
	"context"
	"fmt"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
)

// Certificate is one that a host should have.
type Certificate struct {
	Files   layout.PairFiles
	CA      pki.Pair
	Request pki.Request
}

// CertificateFiles returns the files of certs: as the host has them where they are fit, else newly issued.
func CertificateFiles(ctx context.Context, host engine.Observer, certs ...Certificate) (steps.Files, error) {
	var paths []string
	for _, c := range certs {
		paths = append(paths, c.Files.Cert, c.Files.Key)
	}
	live, err := host.Read(ctx, paths...)
	if err != nil {
		return nil, err
	}
	var files steps.Files
	for _, c := range certs {
		pair, err := c.CA.Keep(From(c.Files, live), c.Request)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.Files.Cert, err)
		}
		files = append(files, Holding(c.Files, pair)...)
	}
	return files, nil
}

// Plan implements engine.Step, for a certificate that no service has to load.
func (c Certificate) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	files, err := CertificateFiles(ctx, host, c)
	if err != nil {
		return nil, err
	}
	return files.Plan(ctx, host)
}

func From(f layout.PairFiles, files map[string]engine.File) pki.Pair {
	return pki.Pair{Cert: files[f.Cert].Content, Key: files[f.Key].Content}
}

// Holding returns the files that hold pair, the key first: a certificate never stands without it.
func Holding(f layout.PairFiles, pair pki.Pair) steps.Files {
	return steps.Files{{Path: f.Key, Content: pair.Key, Secret: true}, certificateFile(f.Cert, pair.Cert)}
}
