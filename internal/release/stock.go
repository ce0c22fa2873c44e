package release

import "slices"

// Stock holds the only versions that a run can get, as from a bundle, by the name of the download. A default
// that it lacks gives way to the newest patch that it has of the same line. With a nil Stock, the defaults stand.
type Stock map[string][]Version

// choose returns v, or if the stock lacks that, its newest patch of v's line that suits.
func (s Stock) choose(name string, v Version, suits func(Version) bool) Version {
	var best Version
	for _, held := range s[name] {
		if held == v {
			return v
		}
		if held.SameLine(v) && suits(held) {
			best = Newer(best, held)
		}
	}
	if best.IsZero() {
		return v
	}
	return best
}

// AnyLine returns v, or if the stock lacks that, its newest version that suits, of v's line or an earlier one.
func (s Stock) AnyLine(name string, v Version, suits func(Version) bool) Version {
	held := slices.DeleteFunc(slices.Clone(s[name]), func(held Version) bool { return lineBefore(v, held) || !suits(held) })
	if len(held) == 0 || slices.Contains(s[name], v) {
		return v
	}
	return slices.MaxFunc(held, Version.compare)
}

func (s Stock) anyPatch(name string, v Version) Version {
	return s.choose(name, v, func(Version) bool { return true })
}

func (s Stock) orLater(name string, v Version) Version { return s.choose(name, v, v.Before) }

// Patch returns the Kubernetes version to take where only v's minor was asked for.
func (s Stock) Patch(v Version) Version { return s.anyPatch("kubelet", v) }

// Default returns the version of a new cluster whose inventory names none: the usual one, or else the newest in stock.
func (s Stock) Default() Version {
	held := slices.DeleteFunc(slices.Clone(s["kubelet"]), func(v Version) bool { return !supported(v) })
	if len(held) == 0 || slices.Contains(held, Default()) {
		return Default()
	}
	return slices.MaxFunc(held, Version.compare)
}

// For returns the Release of a Kubernetes version, with the programs that are in stock.
func (s Stock) For(kubernetes Version) (Release, error) {
	r, err := For(kubernetes)
	r.Etcd = s.choose("etcd", r.Etcd, func(v Version) bool { return onLines(v, r.etcdLines) && r.supportsEtcd(v) })
	r.Containerd = s.AnyLine("containerd", r.Containerd, func(v Version) bool { return onLines(v, r.containerdLines) })
	r.Runc = s.anyPatch("runc", r.Runc)
	// Nothing would keep a running host from an earlier patch of these.
	r.CNI, r.Crictl = s.orLater("cni", r.CNI), s.orLater("crictl", r.Crictl)
	return r, err
}

// through returns the steps with those on the way taken from the stock. An earlier patch might not lead to the next line.
func (s Stock) through(name string, steps []Version) []Version {
	for i := range len(steps) - 1 {
		steps[i] = s.orLater(name, steps[i])
	}
	return steps
}
