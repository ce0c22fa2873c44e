package supply

import (
	"bytes"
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
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

func imageKey(h *spec.Host, image string) string {
	return fmt.Sprint(image, " ", h.Facts.Arch, " ", sources(h, split(image)))
}

func (c *Cache) cachedImage(key string) (bundle.Image, bool) {
	image, found := loadRecord[bundle.Image](c, key)
	return image, found && !c.Refresh && len(image.Blobs) > 0 && !slices.ContainsFunc(image.Blobs, func(b bundle.Blob) bool { return !c.holds(b) })
}

// Image implements spec.Supply.
func (c *Cache) Image(ctx context.Context, h *spec.Host, reference string) (bundle.Image, error) {
	key := imageKey(h, reference)
	return c.images.do(ctx, key, func() (bundle.Image, error) {
		image, found := c.cachedImage(key)
		if found {
			return image, nil
		}
		err := c.trySources(ctx, h, reference, func(from repository, ref name.Reference) error {
			image = bundle.Image{Name: reference, Arch: h.Facts.Arch}
			return c.pull(ctx, from, ref, &image)
		})
		if err != nil {
			return image, err
		}
		return image, saveRecord(c, key, image)
	})
}

// HasImage implements spec.Supply.
func (c *Cache) HasImage(ctx context.Context, h *spec.Host, reference string) error {
	key := imageKey(h, reference)
	_, err := c.checks.do(ctx, key, func() (none struct{}, _ error) {
		if _, found := c.cachedImage(key); found {
			return none, nil
		}
		return none, c.trySources(ctx, h, reference, func(from repository, ref name.Reference) error {
			_, err := from.resolve(ctx, ref, h.Facts.Arch)
			return err
		})
	})
	return err
}

// resolve returns the descriptors from what the name stands for, through any lists, to the architecture's manifest.
func (from repository) resolve(ctx context.Context, ref name.Reference, arch string) (chain []*remote.Descriptor, _ error) {
	const deepest = 4
	for range deepest {
		found, err := from.Get(ctx, ref)
		if err != nil {
			return nil, err
		}
		if chain = append(chain, found); found.MediaType.IsImage() {
			return chain, nil
		}
		list, err := v1.ParseIndexManifest(bytes.NewReader(found.Manifest))
		if err != nil || !found.MediaType.IsIndex() {
			return nil, fmt.Errorf("it is no image that containerd runs, but a %s", found.MediaType)
		}
		// Of several builds for one architecture, the plain one runs everywhere.
		i := slices.IndexFunc(list.Manifests, func(m v1.Descriptor) bool {
			p := m.Platform
			return p == nil && m.MediaType.IsIndex() || p != nil && p.OS == "linux" && p.Architecture == arch && slices.Contains([]string{"", "v1", "v8"}, p.Variant)
		})
		if i < 0 {
			return nil, fmt.Errorf("it has no build for linux/%s", arch)
		}
		ref = from.Digest(list.Manifests[i].Digest.String())
	}
	return nil, errors.New("its lists of manifests do not end")
}

// pull stores an image's blobs unchanged, so that every digest holds.
func (c *Cache) pull(ctx context.Context, from repository, ref name.Reference, image *bundle.Image) error {
	chain, err := from.resolve(ctx, ref, image.Arch)
	if err != nil {
		return err
	}
	manifest, err := v1.ParseManifest(bytes.NewReader(chain[len(chain)-1].Manifest))
	if err != nil {
		return err
	}
	// Only a digest needs the list. Older containerds refuse one whose other manifests are absent.
	if !split(image.Name).byDigest {
		chain = chain[len(chain)-1:]
	}
	image.MediaType = string(chain[0].MediaType)
	for _, step := range chain {
		blob, err := c.store(ctx, image.Name, bytes.NewReader(step.Manifest), -1, nil)
		if err != nil {
			return err
		}
		image.Blobs = append(image.Blobs, blob)
	}
	// The configuration comes first: it shows a single build to be for another architecture.
	config, err := c.layer(ctx, from, image.Name, manifest.Config)
	if err != nil {
		return err
	}
	if err := c.checkArch(config, image.Arch); err != nil {
		return err
	}
	layers := make([]bundle.Blob, len(manifest.Layers))
	g, ctx := errgroup.WithContext(ctx)
	g.SetLimit(3)
	for i, layer := range manifest.Layers {
		g.Go(func() (err error) {
			layers[i], err = c.layer(ctx, from, fmt.Sprintf("layer %d of %s", i+1, image.Name), layer)
			return err
		})
	}
	err = g.Wait()
	image.Blobs = slices.Concat(image.Blobs, []bundle.Blob{config}, layers)
	return err
}

func (c *Cache) checkArch(config bundle.Blob, arch string) error {
	text, err := Read(c, config)
	if err != nil {
		return err
	}
	parsed, err := v1.ParseConfigFile(bytes.NewReader(text))
	if err == nil && parsed.Architecture != "" && parsed.Architecture != arch {
		return fmt.Errorf("it is built for %s alone, not for %s", parsed.Architecture, arch)
	}
	return err
}

// layer fetches a blob unless the cache has it, as it has those that images share.
func (c *Cache) layer(ctx context.Context, from repository, what string, d v1.Descriptor) (bundle.Blob, error) {
	want := bundle.Blob{Digest: d.Digest.String(), Size: d.Size}
	// A failure is one source's, so the source is in the key.
	return c.blobs.do(ctx, from.RegistryStr()+" "+want.Digest, func() (bundle.Blob, error) {
		if c.holds(want) {
			return want, nil
		}
		return want, withRetries(ctx, func() error {
			layer, err := from.Layer(ctx, from.Digest(want.Digest))
			if err != nil {
				return err
			}
			content, err := layer.Compressed()
			if err != nil {
				return err
			}
			defer func() { _ = content.Close() }() // it was only read
			_, err = c.store(ctx, what, content, want.Size, func(got bundle.Blob) error {
				if got != want {
					return fmt.Errorf("%s does not match its manifest", what)
				}
				return nil
			})
			return err
		})
	})
}

// Chart returns the Helm chart that a registry holds as "host/path:tag".
func (c *Cache) Chart(ctx context.Context, h *spec.Host, reference string) (chart []byte, _ error) {
	const chartType = "application/vnd.cncf.helm.chart.content.v1.tar+gzip"
	err := c.trySources(ctx, h, bundle.Canonical(reference), func(from repository, ref name.Reference) error {
		found, err := from.Get(ctx, ref)
		if err != nil {
			return err
		}
		manifest, err := v1.ParseManifest(bytes.NewReader(found.Manifest))
		if err != nil {
			return err
		}
		i := slices.IndexFunc(manifest.Layers, func(d v1.Descriptor) bool { return d.MediaType == chartType })
		if i < 0 {
			return errors.New("it is no Helm chart")
		}
		blob, err := c.layer(ctx, from, reference, manifest.Layers[i])
		if err == nil {
			chart, err = Read(c, blob)
		}
		return err
	})
	return chart, err
}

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
	server := cmp.Or(registry.Server, "https://"+vars.If(r.domain == "docker.io", "registry-1.docker.io", r.domain))
	if slices.ContainsFunc(mirrors, func(m spec.Mirror) bool { return m.Host == server }) {
		return mirrors
	}
	return append(mirrors, spec.Mirror{Host: server})
}

// repository is one image's place on one source.
type repository struct {
	name.Repository
	*remote.Puller
}

// trySources calls use with each of the image's sources in turn, until one serves.
func (c *Cache) trySources(ctx context.Context, h *spec.Host, image string, use func(repository, name.Reference) error) error {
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
		if err == nil || ctx.Err() != nil || connectionLost(err) {
			return err
		}
		reasons = append(reasons, address.Host+": "+err.Error())
	}
	return fmt.Errorf("fetch %s: check its name, the mirrors in containerd_registries_mirrors and the logins in containerd_registry_auth\n%s", image, strings.Join(reasons, "\n"))
}

func (c *Cache) repository(ctx context.Context, h *spec.Host, m spec.Mirror, address *url.URL, r reference) (repository, error) {
	client, err := c.webFor(ctx, h, m)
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

// login returns the credentials for a registry. They go by the host that is dialled, as containerd's do.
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

// tlsConfig returns the TLS settings for a mirror and h's proxy. Their certificates' paths are the hosts', so this machine may lack them.
func (c *Cache) tlsConfig(ctx context.Context, h *spec.Host, m spec.Mirror) (*tls.Config, error) {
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
