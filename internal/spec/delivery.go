package spec

import (
	"context"
	"io"
	"path/filepath"

	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/vars"
)

// Delivery says how programs and images reach a host.
type Delivery struct {
	// Cached says that the operator's machine fetches them, into CacheDir; Relayed, that it does so through a control plane.
	Cached, Relayed bool
	CacheDir        string // empty: the user's own
	SkipImages      bool
	ExtraImages     []string
	// Supply is nil while the host fetches for itself. The run sets it, from Cached or from a bundle.
	Supply Supply
}

// IsSentImages reports whether the host's images come from its supply. Only containerd can be given them.
func (h *Host) IsSentImages() bool {
	return h.Downloads.Supply != nil && !h.Downloads.SkipImages && !h.Runtime.Foreign()
}

// Supply hands out, from the operator's machine, what a host would otherwise fetch. Images go by their canonical names.
type Supply interface {
	Program(ctx context.Context, h *Host, d Download) (bundle.Blob, error)
	Image(ctx context.Context, h *Host, name string) (bundle.Image, error)
	// HasProgram and HasImage check that those two can succeed, without fetching much.
	HasProgram(ctx context.Context, h *Host, d Download) error
	HasImage(ctx context.Context, h *Host, name string) error
	Open(bundle.Blob) (io.ReadCloser, error)
}

var imageReference = vars.Matching("an image such as registry.example/app:1.2",
	`([A-Za-z0-9.-]+(:\d+)?/)?[a-z0-9][a-z0-9._-]*(/[a-z0-9][a-z0-9._-]*)*(:\w[\w.-]{0,127})?(@sha256:[0-9a-f]{64})?`)

func (r *Reader) delivery() Delivery {
	here, forced, once := viaLocalhost.Get(r), viaCache.Get(r), viaOneHost.Get(r)
	d := Delivery{
		Cached: here || forced || once, Relayed: once && !here,
		CacheDir: cacheDir.Get(r), SkipImages: !fetchImages.Get(r), ExtraImages: extraImages.Get(r),
	}
	if d.CacheDir != "" && !filepath.IsAbs(d.CacheDir) {
		d.CacheDir = filepath.Join(r.Source.Dir, d.CacheDir)
	}
	return d
}

// machineNames are the architectures that hosts may have, with what uname calls them.
var machineNames = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

// KnownArch reports whether a host may have that architecture.
func KnownArch(arch string) bool { return machineNames[arch] != "" }

// Sketch returns the cluster as far as it is known without a host, if every host had that architecture. It is good
// only for what is downloaded. With oldLibc, the hosts are such that containerd's ordinary build would not run on them.
func (s *Source) Sketch(components release.Components, arch string, oldLibc bool) (*Cluster, error) {
	p := s.newPass(Observed{Components: components}, true)
	p.sketchArch, p.oldLibc = arch, oldLibc
	defaults := p.environment(components).Defaults
	defaults["ansible_architecture"], defaults["ansible_machine"] = machineNames[arch], machineNames[arch]
	c := p.cluster()
	if err := p.Problems.Err(); err != nil {
		return nil, err
	}
	for _, h := range c.Hosts {
		h.Facts = &facts.Facts{Arch: arch, Machine: machineNames[arch]}
		r := p.On(h.Name)
		for _, d := range vars.Declarations {
			if !p.Mentions(d) || d.Section != DownloadVars && d.Section != VersionVars {
				continue
			}
			if found := r.Setting(d); found.Waits {
				r.Add(p.Problems, vars.Problem{Origin: found.Origin, Variable: found.Name,
					Cause: "needs a host's facts, and a bundle is made without hosts", Fix: "give it a value that needs none but the architecture"})
			}
		}
	}
	c.Secrets = s.secretsWith(p.Secrets)
	return c, p.Problems.Err()
}
