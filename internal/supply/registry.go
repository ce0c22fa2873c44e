package supply

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
)

// reference is a canonical image name, in parts.
type reference struct {
	domain, path, id string
	byDigest         bool
}

func split(image string) (r reference) {
	r.domain, r.path, _ = strings.Cut(image, "/")
	if r.path, r.id, r.byDigest = strings.Cut(r.path, "@"); !r.byDigest {
		r.path, r.id, _ = strings.Cut(r.path, ":")
	}
	return r
}

// sources returns where containerd on h would look for an image, in order: the mirrors, and then the registry.
func sources(h *spec.Host, r reference) []spec.Mirror {
	var registry spec.Registry
	for _, prefix := range []string{"_default", r.domain} {
		if i := slices.IndexFunc(h.Registries, func(r spec.Registry) bool { return r.Prefix == prefix }); i >= 0 {
			registry = h.Registries[i]
		}
	}
	mirrors := slices.DeleteFunc(slices.Clone(registry.Mirrors), func(m spec.Mirror) bool {
		return !slices.Contains(m.Capabilities, "pull") || !r.byDigest && !slices.Contains(m.Capabilities, "resolve")
	})
	server := "https://" + r.domain
	if r.domain == "docker.io" {
		server = "https://registry-1.docker.io"
	}
	if server = cmp.Or(registry.Server, server); slices.ContainsFunc(mirrors, func(m spec.Mirror) bool { return m.Host == server }) {
		return mirrors
	}
	return append(mirrors, spec.Mirror{Host: server})
}

// repository is one image's place on one source.
type repository struct {
	name.Repository
	*remote.Puller
}

// ask calls use with each of the image's sources in turn, until one serves.
func (c *Cache) ask(ctx context.Context, h *spec.Host, image string, use func(repository, name.Reference) error) error {
	r := split(image)
	var reasons []string
	for _, m := range sources(h, r) {
		address, err := url.Parse(m.Host)
		if err != nil {
			return errors.New("a registry's address is malformed")
		}
		from, err := c.repository(ctx, h, m, address, r)
		if err == nil && r.byDigest {
			err = use(from, from.Digest(r.id))
		} else if err == nil {
			err = use(from, from.Tag(r.id))
		}
		if err == nil || ctx.Err() != nil || linkBroke(err) {
			return err
		}
		reasons = append(reasons, address.Host+": "+err.Error())
	}
	return fmt.Errorf("fetch %s: check its name, the mirrors in containerd_registries_mirrors and the logins in containerd_registry_auth\n%s", image, strings.Join(reasons, "\n"))
}

func (c *Cache) repository(ctx context.Context, h *spec.Host, m spec.Mirror, address *url.URL, r reference) (repository, error) {
	client, err := c.clients.do(ctx, fmt.Sprint(h.Proxy, m), func() (*web, error) {
		security, err := c.security(ctx, h, m)
		return c.newWeb(h, security), err
	})
	if err != nil {
		return repository{}, err
	}
	var options []name.Option
	if address.Scheme == "http" {
		options = append(options, name.Insecure)
	}
	registry, err := name.NewRegistry(address.Host, options...)
	if err != nil {
		return repository{}, err
	}
	// A mirror such as https://harbor.example/v2/proxy holds the repository under another name, which its tokens go by.
	base, prefix := strings.TrimSuffix(address.Path, "/"), ""
	if before, after, found := strings.Cut(base+"/", "/v2/"); found && (m.OverridePath || after == "") {
		base, prefix = before+"/v2", after
	} else if !m.OverridePath {
		base += "/v2"
	}
	place := registry.Repo(prefix + r.path)
	puller, err := remote.NewPuller(remote.WithAuth(login(h, address)), remote.WithUserAgent("spray"),
		remote.WithTransport(mirrored{client, m, address, base, place.RepositoryStr(), r.domain}))
	return repository{place, puller}, err
}

// login goes by the host that is dialled, as containerd's do.
func login(h *spec.Host, address *url.URL) authn.Authenticator {
	if password, ok := address.User.Password(); ok {
		return &authn.Basic{Username: address.User.Username(), Password: password}
	}
	for _, l := range h.Logins {
		if l.Registry == address.Host || address.Host == "registry-1.docker.io" && (l.Registry == "docker.io" || l.Registry == "index.docker.io") {
			return authn.FromConfig(authn.AuthConfig{Username: l.Username, Password: l.Password, Auth: l.Auth})
		}
	}
	return authn.Anonymous
}

// mirrored makes the library's requests those that containerd would send to a mirror.
type mirrored struct {
	next                     http.RoundTripper
	mirror                   spec.Mirror
	address                  *url.URL
	base, repository, domain string
}

func (m mirrored) RoundTrip(r *http.Request) (*http.Response, error) {
	if r.URL.Host != m.address.Host {
		return m.next.RoundTrip(r)
	}
	r = r.Clone(r.Context())
	// The library would try plain HTTP on any private address, with the login.
	r.URL.Scheme = m.address.Scheme
	for header, values := range m.mirror.Header {
		r.Header[http.CanonicalHeaderKey(header)] = values
	}
	own := strings.HasPrefix(r.URL.Path, "/v2/"+m.repository+"/")
	if redirected := r.Response != nil; !redirected && (own || r.URL.Path == "/v2/") {
		r.URL.Path = m.base + strings.TrimPrefix(r.URL.Path, "/v2")
		if own && m.domain != r.URL.Host && r.URL.Host != "registry-1.docker.io" {
			r.URL.RawQuery = url.Values{"ns": {m.domain}}.Encode()
		}
	}
	return m.next.RoundTrip(r)
}

// security reads the certificates of a mirror, and of h's proxy. Their paths are the hosts', so this machine may lack them.
func (c *Cache) security(ctx context.Context, h *spec.Host, m spec.Mirror) (*tls.Config, error) {
	read := func(path string) ([]byte, error) {
		content, err := os.ReadFile(path)
		if err != nil && c.ReadFile != nil {
			return c.ReadFile(ctx, path)
		}
		return content, err
	}
	config := &tls.Config{InsecureSkipVerify: m.SkipVerify}
	if h.Proxy.CAFile != "" {
		m.CA = append(slices.Clone(m.CA), h.Proxy.CAFile)
	}
	for _, path := range m.CA {
		ca, err := read(path)
		if errors.Is(err, fs.ErrNotExist) {
			engine.Warn(ctx, "there is no "+path+" on this machine, so only its own CAs vouch for the mirror")
			continue
		}
		if config.RootCAs == nil && err == nil {
			config.RootCAs, err = x509.SystemCertPool()
		}
		if err != nil {
			return nil, err
		}
		config.RootCAs.AppendCertsFromPEM(ca)
	}
	for _, paths := range m.Client {
		if len(paths) == 0 {
			continue
		}
		certificate, certificateErr := read(paths[0])
		key, keyErr := read(paths[len(paths)-1]) // one file may hold both
		pair, err := tls.X509KeyPair(certificate, key)
		if err = cmp.Or(certificateErr, keyErr, err); err != nil {
			return nil, fmt.Errorf("the mirror's client certificate: %w", err)
		}
		config.Certificates = append(config.Certificates, pair)
	}
	return config, nil
}
