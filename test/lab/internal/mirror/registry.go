package mirror

import (
	_ "crypto/sha256" // go-digest leaves linking its hash to the program
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
)

// Image is a stack of uncompressed layers, and how to run it.
type Image struct {
	Layers           []File
	Entrypoint, Cmd  []string
	Env              []string // besides PATH
	User, StopSignal string
}

// AddImage publishes an image. The registry stands for all registries, so repository has no host.
func (c *Catalog) AddImage(repository, arch string, image Image, tags ...string) error {
	config := oci.Image{
		Platform: oci.Platform{OS: "linux", Architecture: arch},
		RootFS:   oci.RootFS{Type: "layers"},
		Config: oci.ImageConfig{
			Env:        append([]string{"PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"}, image.Env...),
			Entrypoint: image.Entrypoint, Cmd: image.Cmd, User: image.User, StopSignal: image.StopSignal, WorkingDir: "/",
		},
	}
	manifest := oci.Manifest{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: oci.MediaTypeImageManifest}
	for _, layer := range image.Layers {
		id := digest.NewDigestFromEncoded(digest.SHA256, layer.SHA256)
		c.Blobs[id.String()] = Content{Path: layer.Path}
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, id)
		manifest.Layers = append(manifest.Layers, oci.Descriptor{MediaType: oci.MediaTypeImageLayer, Digest: id, Size: layer.Size})
	}
	text, err := json.Marshal(config)
	if err != nil {
		return err
	}
	manifest.Config = oci.Descriptor{MediaType: oci.MediaTypeImageConfig, Digest: digest.FromBytes(text), Size: int64(len(text))}
	c.Blobs[manifest.Config.Digest.String()] = Content{Text: string(text)}
	if text, err = json.Marshal(manifest); err != nil {
		return err
	}
	c.Manifests[repository+":"+digest.FromBytes(text).String()] = string(text)
	for _, tag := range tags {
		c.Manifests[repository+":"+tag] = string(text)
	}
	return nil
}

var registryRoute = regexp.MustCompile(`^/v2/(.+)/(manifests|blobs)/([^/]+)$`)

// RegistryHandler serves the pull side of the OCI distribution protocol, straight from the cache's files.
func (c *Catalog) RegistryHandler() http.Handler {
	return readOnly(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Docker-Distribution-API-Version", "registry/2.0")
		switch m := registryRoute.FindStringSubmatch(r.URL.Path); {
		case r.URL.Path == "/v2/":
			Content{Text: "{}"}.serve(w, r, "application/json")
		case m == nil:
			notFound(w, "UNSUPPORTED", r.URL.Path)
		case m[2] == "manifests":
			manifest, ok := c.Manifests[m[1]+":"+m[3]]
			if !ok {
				notFound(w, "MANIFEST_UNKNOWN", m[1]+":"+m[3])
				return
			}
			w.Header().Set("Docker-Content-Digest", digest.FromString(manifest).String())
			Content{Text: manifest}.serve(w, r, oci.MediaTypeImageManifest)
		default:
			blob, ok := c.Blobs[m[3]]
			if !ok {
				notFound(w, "BLOB_UNKNOWN", m[3])
				return
			}
			w.Header().Set("Docker-Content-Digest", m[3])
			blob.serve(w, r, "application/octet-stream")
		}
	})
}

func notFound(w http.ResponseWriter, code, what string) {
	message, _ := json.Marshal("the lab has no " + what) // a string always encodes
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusNotFound)
	_, _ = fmt.Fprintf(w, `{"errors":[{"code":%q,"message":%s}]}`, code, message)
}
