package release

import "fmt"

// The versions of the optional runtimes that a node gets unless the inventory names others. Both have built-in hashes.
// They are text, since neither project numbers its releases as major.minor.patch.
const (
	DefaultCrun   = "1.17"
	DefaultGVisor = "20260817.0"
)

// DefaultGoogleStorageURL is the site from which gVisor comes.
const DefaultGoogleStorageURL = "https://storage.googleapis.com"

// The programs of gVisor.
const (
	Runsc     = "runsc"
	RunscShim = "containerd-shim-runsc-v1"
)

// Crun returns crun's download. Its publisher gives no checksum file.
func (s Sources) Crun(version, arch string) Download {
	return Download{Name: "crun", URL: fmt.Sprintf("%scontainers/crun/releases/download/%s/crun-%[2]s-linux-%s", prefix(s.GitHub, DefaultGitHubURL), version, arch)}
}

// GVisor returns the download of Runsc or of RunscShim.
func (s Sources) GVisor(program, version, arch string) Download {
	machine := map[string]string{"amd64": "x86_64", "arm64": "aarch64"}[arch]
	url := fmt.Sprintf("%sgvisor/releases/release/%s/%s/%s", prefix(s.GoogleStorage, DefaultGoogleStorageURL), version, machine, program)
	return Download{Name: program, URL: url, ChecksumURL: url + ".sha512"}
}
