package network

import "github.com/spray/spray/internal/release"

// Releases is the releases of a network plugin, oldest first.
type Releases []pluginRelease

type pluginRelease struct {
	version release.Version
	// from is the first minor of Kubernetes that gets it. Its line is meant for those from first to last.
	from, first, last int
}

// For returns the version that a cluster gets. It is zero for one that is too old.
func (p Releases) For(kubernetes release.Version) (v release.Version) {
	for _, r := range p {
		if r.from <= kubernetes.Minor {
			v = r.version
		}
	}
	return v
}

// Suits reports whether v is meant for that Kubernetes. A line that is newer than all known ones passes.
func (p Releases) Suits(v, kubernetes release.Version) bool {
	for _, r := range p {
		if r.version.AtLeast(v.Major, v.Minor) {
			return kubernetes.Minor <= r.last && (kubernetes.Minor >= r.first || !r.version.SameLine(v))
		}
	}
	return true
}

// Release returns an entry of Releases. Kubernetes gets it from the minor 1.from on, and its line is meant for 1.first to 1.last.
func Release(version string, from, first, last int) pluginRelease {
	v, err := release.ParseVersion(version)
	if err != nil {
		panic(err)
	}
	return pluginRelease{v, from, first, last}
}
