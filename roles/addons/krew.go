package addons

import (
	"fmt"
	"path"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/artifact"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var (
	krewOn      = vars.Declare(spec.AddonVars, vars.Boolean, "krew_enabled", "false", "Install krew, which manages kubectl's plugins, on the control planes.")
	krewVersion = vars.Declare(spec.AddonVars, vars.Version, "krew_version", "v0.4.5", "The version of krew.")
	krewRoot    = vars.Declare(spec.AddonVars, vars.PlainDir, "krew_root_dir", "/usr/local/krew", "The directory of the plugins that krew installs. spray never deletes it.")
	krewIndex   = vars.Declare(spec.AddonVars, vars.Word, "krew_default_index_uri", "", "The git repository of krew's default index. The default is krew's own.")
	krewQuiet   = vars.Declare(spec.AddonVars, vars.Boolean, "krew_no_upgrade_check", "true", "Keep krew from asking GitHub for a newer version of itself.")
	krewFile    = spec.DeclareDownload(spec.Pin{Variable: krewVersion}, "krew", "krew_archive_checksum", "krew_checksums")
)

const (
	krewProgram = "kubectl-krew"
	krewProfile = "/etc/profile.d/spray-krew.sh"
)

// KrewSettings describes krew on the control planes. They are zero while it is off.
type KrewSettings struct {
	// Profile is the shell text that gives a login krew's settings.
	Profile   string
	Downloads map[string]spec.Download // by host
}

func readKrew(r *spec.Reader) KrewSettings {
	if !krewOn.Get(r) {
		return KrewSettings{}
	}
	version := krewVersion.Get(r)
	krew := KrewSettings{
		Profile:   fmt.Sprintf("export KREW_ROOT=%s\nexport PATH=\"$KREW_ROOT/bin:$PATH\"\n", krewRoot.Get(r)),
		Downloads: map[string]spec.Download{},
	}
	if index := r.HideLogin(krewIndex.Get(r)); index != "" {
		krew.Profile += "export KREW_DEFAULT_INDEX_URI=" + engine.QuoteAll([]string{index}) + "\n"
	}
	if krewQuiet.Get(r) {
		krew.Profile += "export KREW_NO_UPGRADE_CHECK=1\n"
	}
	file := krewFile
	file.Pin.Field = func(*release.Components) *release.Version { return &version }
	for _, h := range r.Hosts(spec.Machine.IsControlPlane) {
		program := "krew-linux_" + h.Arch()
		from := func(base string) release.Download {
			url := fmt.Sprintf("%s/kubernetes-sigs/krew/releases/download/%s/%s.tar.gz", strings.TrimRight(base, "/"), version, program)
			return release.Download{Name: "krew", URL: url, ChecksumURL: url + ".sha256", Members: map[string]string{program: krewProgram}}
		}
		krew.Downloads[h.Name] = h.Download(file, version, h.Arch(), from(h.HideLogin(spec.GitHubURL.Get(h))), from(spec.GitHubURL.Preset))
	}
	return krew
}

// installKrew gives each control plane krew, or takes spray's away. The plugins stay.
func installKrew(g *graph.Builder) {
	krew := Of(g.Cluster).Krew
	for _, h := range g.ControlPlanes() {
		var all []engine.Step
		if download, on := krew.Downloads[h.Name]; on {
			d := artifact.Download(h, download, h.Paths.Bin)
			all = graph.Do(d, d.Install(), steps.File{Path: krewProfile, Content: []byte(krew.Profile)})
		} else if g.Cluster.Faults.Of(spec.ForAddons) == nil {
			all = graph.Do(steps.Restore{Paths: []string{krewProfile, path.Join(h.Paths.Bin, krewProgram)}})
		}
		g.Add(h, "download/krew", all...).Tags(tags + " krew download").After(graph.FetcherReady).Before(graph.NodeJoined)
	}
}
