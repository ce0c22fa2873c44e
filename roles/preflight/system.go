package preflight

import (
	"fmt"
	"slices"

	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/release"
)

var (
	gateSystem    = graph.NewGate("system")
	gateMachineID = graph.NewGate("machine-id")
)

// oldest has the first supported version of each system, by its ID in os-release.
var oldest = map[string]struct{ name, version string }{
	"debian": {"Debian", "10"}, "ubuntu": {"Ubuntu", "18.04"}, "fedora": {"Fedora", "28"}, "amzn": {"Amazon Linux", "2"},
	"rhel": {"RHEL", "7"}, "centos": {"CentOS", "7"}, "ol": {"Oracle Linux", "7"},
}

// system refuses a system that is too old. One without a version is a rolling release.
func system(s *subject) []problem {
	parse := func(text string) (v release.Version) {
		_, _ = fmt.Sscanf(text, "%d.%d", &v.Major, &v.Minor) // the minor may be missing
		return v
	}
	os := s.Facts.OS
	first, has := oldest[os.ID], parse(os.Version)
	if has.IsZero() || !has.Before(parse(first.version)) {
		return nil
	}
	return failure(gateSystem, "it runs %[1]s %[2]s, and the oldest that spray supports is %[1]s %[3]s; upgrade the host", first.name, os.Version, first.version)
}

// clones warns, once for each group, of the hosts that share a machine ID.
func (k *checker) clones(s *subject) []problem {
	same := k.byMachineID[s.Facts.MachineID]
	if s.Facts.MachineID == "" || len(same) < 2 || same[slices.IndexFunc(same, func(o *subject) bool { return o.checked })] != s {
		return nil
	}
	var names []string
	for _, clone := range same {
		names = append(names, clone.Name)
	}
	return []problem{{gate: gateMachineID, warning: true, text: prose.Some(names, 5) + " have the same /etc/machine-id, as clones of one image do, " +
		"so they may get the same DHCP lease and MAC addresses; on all but one, run `rm -f /etc/machine-id /var/lib/dbus/machine-id && systemd-machine-id-setup` and restart the host"}}
}
