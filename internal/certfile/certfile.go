// Package certfile has the steps that keep certificates and kubeconfigs on a host.
package certfile

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/util/cert"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/settings"
)

// Certificate is a certificate that a host should have.
type Certificate struct {
	Files   layout.PairFiles
	CA      pki.Pair
	Request pki.Request
}

// CertificateFiles returns the files of certs: as the host has them where they meet the request, else newly issued.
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
		files = append(files, PairFiles(c.Files, pair)...)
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

// From returns the pair that f names, out of the files that were read from a host.
func From(f layout.PairFiles, files map[string]engine.File) pki.Pair {
	return pki.Pair{Cert: files[f.Cert].Content, Key: files[f.Key].Content}
}

// PairFiles returns the files that hold pair. The key comes first, so that a certificate is never written without it.
func PairFiles(f layout.PairFiles, pair pki.Pair) steps.Files {
	return steps.Files{{Path: f.Key, Content: pair.Key, Secret: true}, certificateFile(f.Cert, pair.Cert)}
}

// certificateFile returns a file whose diff shows names and dates, and whose effects are the names that come and go.
func certificateFile(file string, content []byte) steps.File {
	return steps.File{Path: file, Content: content, View: describeCertificates, Effects: func(old []byte) []string {
		return settings.Changes("certificate "+path.Base(file), certificateSettings(old), certificateSettings(content))
	}}
}

func certificateSettings(content []byte) settings.Map {
	leaf, err := pki.Leaf(content)
	if err != nil {
		return nil
	}
	m := settings.Set("the name ", pki.RequestLike(leaf, 0).Names...)
	m["subject"], m["expiry"] = leaf.Subject.String(), leaf.NotAfter.UTC().Format(time.DateOnly)
	return m
}

// describeCertificates returns the subject, issuer, dates and names of each certificate in a PEM file. Other content stays as it is.
func describeCertificates(content []byte) []byte {
	certs, err := cert.ParseCertsPEM(content)
	if err != nil {
		return content
	}
	var text []byte
	for _, c := range certs {
		text = fmt.Appendf(text, "subject: %s\nissuer: %s\nkey: %s\nvalid: %s to %s\n", c.Subject, c.Issuer, c.PublicKeyAlgorithm,
			c.NotBefore.UTC().Format(time.DateOnly), c.NotAfter.UTC().Format(time.DateOnly))
		for _, name := range slices.Compact(slices.Sorted(slices.Values(pki.RequestLike(c, 0).Names))) {
			text = fmt.Appendf(text, "name: %s\n", name)
		}
	}
	return text
}

// KubeconfigFile returns a secret file whose diff shows its server and its certificate, and no key.
func KubeconfigFile(file string, content []byte) steps.File {
	view := func(content []byte) []byte {
		text := []byte("server: " + servers(content) + "\n")
		if _, err := pki.Leaf(pki.Client(content).Cert); err == nil {
			text = append(text, describeCertificates(pki.Client(content).Cert)...)
		}
		return text
	}
	return steps.File{Path: file, Content: content, Secret: true, View: view, Effects: func(old []byte) []string {
		return settings.Changes(file, settings.Map{"server": servers(old)}, settings.Map{"server": servers(content)})
	}}
}

func servers(kubeconfig []byte) string {
	config, err := clientcmd.Load(kubeconfig)
	if err != nil {
		return ""
	}
	var all []string
	for _, c := range config.Clusters {
		all = append(all, c.Server)
	}
	slices.Sort(all)
	return strings.Join(all, ", ")
}
