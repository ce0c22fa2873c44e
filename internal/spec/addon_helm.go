package spec

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/spray/spray/internal/release"
)

var (
	helmOn      = declare(addonVars, boolean, "helm_enabled", "false", "Install `helm` on the control planes. Releases do not need this.")
	helmVersion = declare(addonVars, version, "helm_version", "3.18.4", "Of the program that installs releases.")
	helmURL     = declare(downloadVars, webURL, "get_helm_url", "https://get.helm.sh", "The base for helm.")
	helmFile    = published(pin{variable: helmVersion}, "helm", "helm_archive_checksum", "helm_archive_checksums")
)

// Helm is the program on the control planes.
type Helm struct {
	// Enabled installs it on all of them. Otherwise one gets it when a release first needs it.
	Enabled bool
	Version release.Version
	// Program is its name in Paths.Bin. Unless it is asked for, it leaves the name helm to the operator's own.
	Program   string
	Downloads map[string]Download // by host
}

func (r *reader) helm(c *Cluster, hasReleases bool) Helm {
	helm := Helm{Enabled: helmOn.get(r), Version: helmVersion.get(r), Downloads: map[string]Download{}}
	if !helm.Version.AtLeast(3, 3) {
		if helm.Enabled || hasReleases {
			r.warn("is older than 3.3, so spray leaves the control planes' helm alone, and installs releases with its own", "remove it", helmVersion.declaration)
		}
		helm.Enabled, helm.Version = false, helmVersion.preset
	}
	helm.Program = choose(helm.Enabled, "helm", "spray-helm")
	file := helmFile
	file.pin.field = func(*release.Components) *release.Version { return &helm.Version }
	for _, host := range c.ControlPlanes() {
		if host.Facts == nil && !r.static {
			continue
		}
		h, arch := hostReader{r.hostReader(host.Name), host}, "amd64"
		if host.Facts != nil {
			arch = cmp.Or(host.Facts.Arch, host.Facts.Machine)
		}
		from := func(base string) release.Download {
			url := fmt.Sprintf("%s/helm-%s-linux-%s.tar.gz", strings.TrimRight(base, "/"), helm.Version, arch)
			return release.Download{Name: "helm", URL: url, ChecksumURL: url + ".sha256sum", Members: map[string]string{"linux-" + arch + "/helm": helm.Program}}
		}
		helm.Downloads[host.Name] = h.download(file, helm.Version, arch, from(h.hideLogin(helmURL.get(h.reader))), from(helmURL.preset))
	}
	return helm
}
