package release

import "fmt"

// Containerd is what depends on containerd's own version.
type Containerd struct {
	// ConfigVersion is the newest schema of config.toml that it reads. From 3, the CRI
	// settings are split between a runtime and an images plugin.
	ConfigVersion int
	// ConfigPath says that registries are configured by hosts.toml files under config_path.
	ConfigPath bool
	// BinDirs says that the CNI directory is the list bin_dirs, not the string bin_dir.
	BinDirs bool
	// StaticBuild says that a statically linked archive is published too.
	StaticBuild bool
	// Glibc is the oldest glibc that the ordinary archive is published for.
	Glibc Version
}

// ContainerdTraits describes a containerd version.
func ContainerdTraits(v Version) Containerd {
	c := Containerd{
		ConfigVersion: 1,
		ConfigPath:    v.AtLeast(1, 5),
		BinDirs:       v.AtLeast(2, 1),
		StaticBuild:   v.AtLeast(1, 7),
		Glibc:         Version{2, 35, 0},
	}
	switch {
	case v.AtLeast(2, 3):
		c.ConfigVersion = 4
	case v.AtLeast(2, 0):
		c.ConfigVersion = 3
	case v.AtLeast(1, 3):
		c.ConfigVersion = 2
	}
	// Only the earlier patches of 1.7 count as built on an older host: to take the static build without need does no harm.
	// Before 1.7 there is one build, which runs on CentOS 7.
	if v.Before(Version{1, 7, 24}) {
		c.Glibc = Version{2, 31, 0}
	}
	return c
}

// NeedsStatic reports whether a host with that glibc should get the static
// build. The zero Version stands for a host without glibc.
func (c Containerd) NeedsStatic(glibc Version) bool { return c.StaticBuild && glibc.Before(c.Glibc) }

// containerdLines lists the lines in order, each with the lines that its project
// supports an upgrade to besides the next one.
var containerdLines = []struct {
	newest Version
	also   []Version
}{
	{newest: Version{1, 2, 13}},
	{newest: Version{1, 3, 10}},
	{newest: Version{1, 4, 13}},
	{newest: Version{1, 5, 18}},
	{newest: Version{1, 6, 39}, also: []Version{{2, 0, 0}}},
	{newest: Version{1, 7, 34}, also: []Version{{2, 3, 0}}},
	{newest: Version{2, 0, 11}},
	{newest: Version{2, 1, 9}},
	{newest: Version{2, 2, 7}},
	{newest: Version{2, 3, 4}},
	{newest: Version{2, 4, 2}},
}

// containerdSteps returns the fewest supported steps from one version up to another.
func containerdSteps(from, to Version) ([]Version, error) {
	if !from.Before(to) {
		return nil, nil
	}
	if from.SameLine(to) {
		return []Version{to}, nil
	}
	var best []Version
	for i, line := range containerdLines[:len(containerdLines)-1] {
		if !line.newest.SameLine(from) {
			continue
		}
		for j, next := range containerdLines[i+1:] {
			if lineBefore(to, next.newest) || (j > 0 && !onLines(next.newest, line.also)) {
				continue
			}
			if next.newest.SameLine(to) {
				return []Version{to}, nil
			}
			if rest, err := containerdSteps(next.newest, to); err == nil && (best == nil || len(rest)+1 < len(best)) {
				best = append([]Version{next.newest}, rest...)
			}
		}
	}
	if best == nil {
		return nil, fmt.Errorf("spray knows no way from containerd %s to %s, only between %s and %s", from.Bare(), to.Bare(),
			containerdLines[0].newest.Line(), containerdLines[len(containerdLines)-1].newest.Line())
	}
	return best, nil
}
