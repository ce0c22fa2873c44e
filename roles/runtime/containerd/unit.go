package containerd

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine/steps"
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
		unitWord(h.Paths.ContainerdRoot), unitWord(search), unitWord(path.Join(h.Paths.Bin, "containerd")), resources)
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

// unitWord makes s one word of a unit file, where the % of an escaped password would start a specifier.
func unitWord(s string) string {
	s = strings.ReplaceAll(s, "%", "%%")
	if !strings.ContainsAny(s, " \t\n\"'\\") {
		return s
	}
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(s) + `"`
}
