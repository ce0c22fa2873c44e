package cluster

import (
	"context"
	"fmt"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/pki"
)

// Certificate is one that a host should have.
type Certificate struct {
	Files     PairFiles
	Authority pki.Pair
	Request   pki.Request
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
		pair, err := c.Authority.Keep(c.Files.in(live), c.Request)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", c.Files.Cert, err)
		}
		files = append(files, c.Files.Holding(pair)...)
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

func (f PairFiles) in(files map[string]engine.File) pki.Pair {
	return pki.Pair{Cert: files[f.Cert].Content, Key: files[f.Key].Content}
}
