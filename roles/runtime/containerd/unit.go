package containerd

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/kubelet"
)

const unitTemplate = `[Unit]
Description=containerd container runtime
Documentation=https://containerd.io
After=network.target local-fs.target dbus.service
RequiresMountsFor=%s

[Service]
Type=notify
Environment=%s
ExecStart=%s
Restart=always
RestartSec=2
TimeoutStopSec=20
# Containers outlive the daemon, and their cgroups are not systemd's to rearrange.
KillMode=process
Delegate=yes
%sTasksMax=infinity
OOMScoreAdjust=-999

[Install]
WantedBy=multi-user.target
`

func unitFiles(h *spec.Host) steps.Files {
	// Its own directory comes first, or it could start the shim of a packaged containerd.
	search := "PATH=" + h.Paths.Bin + ":/usr/local/sbin:/usr/sbin:/usr/bin:/sbin:/bin"
	resources := unitLines(Of(h).Limits)
	if kubelet.Of(h).Slice != "" {
		resources = append(resources, "Slice="+kubelet.Of(h).Slice+"\n"...)
	}
	for _, variable := range Of(h).Tracing.environment() {
		resources = append(resources, "Environment="+render.UnitWord(variable)+"\n"...)
	}
	content := fmt.Appendf(nil, unitTemplate,
		render.UnitWord(h.Paths.ContainerdRoot), render.UnitWord(search), render.UnitWord(path.Join(h.Paths.Bin, "containerd")), resources)
	files := steps.Files{{Path: unitFile, Content: content, Effects: func(old []byte) []string {
		return settings.Changes(string(unit), unitSettings(old), unitSettings(content))
	}}}
	return append(files, proxyFiles(h.Proxy)...)
}

// daemon is containerd's unit, on a host whose Docker may use it too.
type daemon struct{ steps.Unit }

// besideDocker succeeds while Docker runs on this containerd. Docker's unit is often bound to containerd's, and would
// restart with it and end all of its containers. A job that ignores requirements spares it, and Docker reconnects.
const besideDocker = "systemctl is-active --quiet docker.service && systemctl is-active --quiet containerd.service"

// Restart returns the unit's restart, which leaves Docker running.
func (d daemon) Restart() engine.Command {
	return engine.Command{Script: "if " + besideDocker + engine.Sh(`; then
	systemctl enable --quiet --force --no-reload %s && systemctl daemon-reload && systemctl restart --no-block --job-mode=ignore-requirements %s
else
	`, string(d.Unit), string(d.Unit)).Script + d.Unit.Restart().Script + "\nfi"}
}

func unitLines(values map[string]string) (lines []byte) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		lines = fmt.Appendf(lines, "%s=%s\n", name, values[name])
	}
	return lines
}

// unitSettings returns those of a unit's settings that bear on containers. Environment may hold a proxy's password.
func unitSettings(content []byte) settings.Map {
	return settings.FromLines(content).Without("Description", "Documentation", "Environment", "ExecStartPre", "RequiresMountsFor", "RestartSec", "TimeoutStopSec")
}

// proxyLoginFile has the proxy's settings where they are secret. systemd tells
// any user what a unit's own files set, but of an environment file only its name.
const proxyLoginFile = unitFile + ".d/http-proxy.env"

// proxyFiles returns the drop-in that gives containerd its proxy, after the file that it names.
func proxyFiles(p spec.HTTPProxy) (files steps.Files) {
	var lines []byte
	switch {
	case p.Secret():
		files = steps.Files{{Path: proxyLoginFile, Secret: true, Content: []byte(
			render.EnvLine("HTTP_PROXY", p.HTTP) + render.EnvLine("HTTPS_PROXY", p.HTTPS) + render.EnvLine("NO_PROXY", p.NoProxy))}}
		lines = fmt.Appendf(lines, "EnvironmentFile=%s\n", proxyLoginFile)
	case p.HTTP != "" || p.HTTPS != "":
		lines = fmt.Appendf(lines, "Environment=%s\nEnvironment=%s\nEnvironment=%s\n",
			render.UnitWord("HTTP_PROXY="+p.HTTP), render.UnitWord("HTTPS_PROXY="+p.HTTPS), render.UnitWord("NO_PROXY="+p.NoProxy))
	}
	if p.CAFile != "" { // Go reads the system's directories of CAs as well
		lines = fmt.Appendf(lines, "Environment=%s\n", render.UnitWord("SSL_CERT_FILE="+p.CAFile))
	}
	if lines == nil {
		return nil
	}
	return append(files, steps.File{Path: proxyFile, Content: append([]byte("[Service]\n"), lines...), Mode: 0o644, MayHoldSecrets: true})
}

// dropProxy takes back a drop-in that the inventory no longer asks for.
// The one that it had replaced comes back, unless that would show a password again.
func dropProxy(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	files, err := host.Read(ctx, proxyFile, steps.Original(proxyFile))
	switch _, exists := files[proxyFile]; {
	case err != nil:
		return nil, err
	case !strings.Contains(string(files[steps.Original(proxyFile)].Content), "@"):
		return steps.Restore{Paths: []string{proxyFile}}.Plan(ctx, host)
	case !exists:
		return nil, nil
	}
	return []engine.Change{steps.Run("remove "+proxyFile, engine.Sh("rm -f %s", proxyFile))}, nil
}

// dropProxyFiles returns the steps that take back those of proxyFiles that p does not need: one for
// before containerd's restart, and one for after it, since a rollback would need the login.
func dropProxyFiles(p spec.HTTPProxy) (before, after engine.Step) {
	wanted := proxyFiles(p)
	unless := func(file string, drop engine.StepFunc) engine.Step {
		if slices.ContainsFunc(wanted, func(f steps.File) bool { return f.Path == file }) {
			return steps.Group{}
		}
		return graph.When(func(ctx context.Context, host engine.Observer) (bool, error) {
			found, err := host.Read(ctx, file)
			return len(found) > 0, err
		}, drop)
	}
	return unless(proxyFile, dropProxy), unless(proxyLoginFile, steps.Restore{Paths: []string{proxyLoginFile}}.Plan)
}
