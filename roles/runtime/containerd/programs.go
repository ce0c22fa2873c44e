package containerd

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

const crun = "crun"

// optionalPrograms are those that a node has only on request.
var optionalPrograms = []string{crun, release.Runsc, release.RunscShim}

var (
	releaseName = vars.Matching("a version", `\w[\w.+~-]*`)

	crunOn      = vars.Declare(spec.ContainerdVars, vars.Boolean, "crun_enabled", "false", "Install crun, as a runtime of containerd and the RuntimeClass `crun`.")
	crunVersion = vars.Declare(spec.DownloadVars, releaseName, "crun_version", release.DefaultCrun, "crun's version. Unset, a node that was taken over keeps the one that it has.")
	crunFile    = declareProgram(crun, "crun_download_url", "crun_binary_checksum", "crun_checksums")

	gVisorOn      = vars.Declare(spec.ContainerdVars, vars.Boolean, "gvisor_enabled", "false", "Install gVisor, as containerd's runtime `runsc` and the RuntimeClass `gvisor`.")
	gVisorVersion = vars.Declare(spec.DownloadVars, releaseName, "gvisor_version", release.DefaultGVisor,
		"gVisor's release. Unset, a node that was taken over keeps the one that it has.")
	gVisorSite = vars.Declare(spec.DownloadVars, vars.WebURL, "storage_googleapis_url", release.DefaultGoogleStorageURL, "The base URL for gVisor.")
	runscFile  = declareProgram(release.Runsc, "gvisor_runsc_download_url", "gvisor_runsc_binary_checksum", "gvisor_runsc_binary_checksums")
	shimFile   = declareProgram(release.RunscShim, "gvisor_containerd_shim_runsc_download_url", "gvisor_containerd_shim_binary_checksum", "gvisor_containerd_shim_binary_checksums")
)

// programVars are the variables of one program's download.
type programVars struct {
	url, checksum *vars.Variable[string]
	checksums     *vars.Variable[map[string]map[string]vars.Value]
}

func declareProgram(program, url, checksum, checksums string) programVars {
	return programVars{
		vars.Declare(spec.DownloadVars, vars.WebURL, url, "", "The URL of the "+program+" download. The default is the publisher's path under the base URL."),
		vars.Declare(spec.DownloadVars, vars.Checksum, checksum, "", "The checksum of the "+program+" download."),
		vars.Declare(spec.DownloadVars, vars.MapOf("a map of architecture to version to checksum", vars.Word, vars.AnyMap), checksums, "",
			"The checksums of the "+program+" download, for any number of versions."),
	}
}

// readPrograms adds crun and gVisor, if they are wanted. A runtime of the inventory's with such a name keeps its own settings.
func (c *Settings) readPrograms(h spec.HostReader) {
	add := func(own Handler, class string) {
		if c.handler(own.Name) == nil {
			c.Handlers = append(c.Handlers, own)
		}
		c.handler(own.Name).Class = class
	}
	has, arch := h.Seen.Kept[h.Name].Runtimes, h.Arch()
	var publisher release.Sources
	if crunOn.Get(h) {
		own := runcLike(h.Host, crun)
		own.BaseSpec = c.Handlers[0].BaseSpec
		add(own, crun)
		v, mirror := crunVersion.Or(h, cmp.Or(has[crun], crunVersion.Preset)), release.Sources{GitHub: h.HideLogin(spec.GitHubURL.Get(h))}
		c.Programs = append(c.Programs, crunFile.read(h, v, v == has[crun], mirror.Crun(v, arch), publisher.Crun(v, arch)))
	}
	if gVisorOn.Get(h) {
		add(Handler{Name: release.Runsc, Type: "io.containerd.runsc.v1"}, "gvisor")
		v, mirror := gVisorVersion.Or(h, cmp.Or(has[release.Runsc], gVisorVersion.Preset)), release.Sources{GoogleStorage: h.HideLogin(gVisorSite.Get(h))}
		read := func(p programVars, program string) spec.Download {
			return p.read(h, v, v == has[release.Runsc], mirror.GVisor(program, v, arch), publisher.GVisor(program, v, arch))
		}
		c.Programs = append(c.Programs, read(runscFile, release.Runsc), read(shimFile, release.RunscShim))
	}
}

// read returns where the host gets a program, and how it is verified.
func (p programVars) read(h spec.HostReader, version string, installed bool, mirrored, publisher release.Download) spec.Download {
	d := spec.Download{
		Name: publisher.Name, Version: version, URL: h.HideLogin(p.url.Or(h, mirrored.URL)), Installed: installed,
		Checksum: p.checksum.Get(h), BuiltInChecksum: publisher.BuiltInChecksum(), ChecksumName: publisher.File(), ChecksumVar: p.checksum.Name,
		AllowHTTPChecksum: spec.AllowHTTPChecksums.Get(h),
	}
	if entry := p.checksums.Get(h)[h.Arch()][version]; d.Checksum == "" && !entry.Blank() && !entry.Is("0") {
		var err error
		if d.Checksum, err = vars.Checksum.Parse(entry); err != nil {
			h.Refuse(fmt.Sprintf("%s, %s %v", h.Arch(), version, err), "give "+vars.Checksum.Name, p.checksums)
		}
	}
	switch {
	case publisher.ChecksumURL != "":
		d.ChecksumURLs = slices.Compact([]string{publisher.ChecksumURL, publisher.ChecksumBeside(d.URL)})
	case d.Checksum+d.BuiltInChecksum == "" && !installed && !h.Doubts(p.checksum) && !h.Doubts(p.checksums):
		// Before the survey, the host may yet turn out to have it.
		h.RefuseOrWarn(!h.Static, fmt.Sprintf("spray has no hash of %s %s, and its publisher lists none", d.Name, version), "set "+p.checksum.Name, crunVersion)
	}
	return d
}

// dropPrograms returns the step that removes the optional programs which spray has installed and the inventory no longer asks for.
// One stays while a container runs with it, since it alone can end that, and while containerd's settings name it.
func dropPrograms(h *spec.Host) engine.Step {
	script := engine.Sh("records=%s tasks=%s config=%s dropins=%s\n", steps.DownloadsDir, path.Join(h.Paths.ContainerdState, tasksDir, "k8s.io"), configFile, dropInDir).Script + `look() {
	program=$1 sign=$2
	set -- "$records/$program%20"*
	if [ ! -e "$1" ] || grep -qsF "$sign" "$config" "$dropins"/*.toml; then :
	elif grep -qsF "$sign" "$tasks"/*/runtime "$tasks"/*/shim-binary-path; then echo used "$program"
	else echo unused "$program"; fi
}
`
	for _, program := range optionalPrograms {
		if !slices.ContainsFunc(Of(h).Programs, func(d spec.Download) bool { return d.Name == program }) {
			script += engine.Sh("look %s %s\n", program, vars.If(program == crun, path.Join(h.Paths.Bin, crun), release.Runsc)).Script
		}
	}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		out, err := host.Query(ctx, engine.Command{Script: script})
		var files, records []string
		for line := range strings.Lines(out) {
			state, program, _ := strings.Cut(strings.TrimSpace(line), " ")
			if state == "used" {
				engine.Warn(ctx, program+" stays until no pod runs with it")
				continue
			}
			files, records = append(files, path.Join(h.Paths.Bin, program)), append(records, path.Join(steps.DownloadsDir, program+"%20*"))
		}
		if len(files) == 0 {
			return nil, err
		}
		return steps.Group{steps.Restore{Paths: files}, graph.OfKind(engine.Bookkeeping, steps.Purge{Paths: records})}.Plan(ctx, host)
	})
}
