package containerd

import (
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/spray/spray/engine/steps"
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
	content := fmt.Appendf(nil, unitTemplate,
		render.UnitWord(h.Paths.ContainerdRoot), render.UnitWord(search), render.UnitWord(path.Join(h.Paths.Bin, "containerd")), resources)
	files := steps.Files{{Path: unitFile, Content: content, Effects: func(old []byte) []string {
		return settings.Changes(string(unit), unitSettings(old), unitSettings(content))
	}}}
	return append(files, proxyFiles(h.Proxy)...)
}

func unitLines(values map[string]string) (lines []byte) {
	for _, name := range slices.Sorted(maps.Keys(values)) {
		lines = fmt.Appendf(lines, "%s=%s\n", name, values[name])
	}
	return lines
}

// unitSettings returns those that bear on containers. Environment may hold a proxy's password.
func unitSettings(content []byte) settings.Map {
	return settings.FromLines(content).Without("Description", "Documentation", "Environment", "ExecStartPre", "RequiresMountsFor", "RestartSec", "TimeoutStopSec")
}
