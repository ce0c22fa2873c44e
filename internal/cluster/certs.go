package cluster

import (
	"context"
	"fmt"
	"path"
	"time"

	"k8s.io/client-go/util/cert"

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

// FirstExpiry returns when the first of the cluster's certificates on the host ends; it is zero if there are none.
func (h *Host) FirstExpiry(ctx context.Context) (first time.Time, err error) {
	out, err := h.Target.Query(ctx, engine.Sh(`sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' %s/*.crt %s/etcd/*.crt %s/*.pem %s 2>/dev/null; exit 0`,
		h.Paths.Certs, h.Paths.Certs, EtcdCertDir, KubeletCert))
	if err != nil {
		return first, err
	}
	files, err := h.Target.Read(ctx, path.Join(h.Paths.Config, "admin.conf"), path.Join(h.Paths.Config, "controller-manager.conf"), path.Join(h.Paths.Config, "scheduler.conf"))
	for _, kubeconfig := range files {
		out += string(pki.Client(kubeconfig.Content).Cert)
	}
	certs, _ := cert.ParseCertsPEM([]byte(out)) // a blank host has none
	for _, c := range certs {
		if first.IsZero() || c.NotAfter.Before(first) {
			first = c.NotAfter
		}
	}
	return first, err
}
