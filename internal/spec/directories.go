package spec

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
)

// place is a directory on a host, and the variable that moves it, if there is one.
type place struct {
	dir string
	by  *variable[string]
	// what names one without a variable.
	what string
}

func (p place) String() string {
	if p.by == nil {
		return fmt.Sprintf("%s (%s)", p.what, p.dir)
	}
	return fmt.Sprintf("%s (%s)", p.by.name, p.dir)
}

func fixedPlaces(what, dirs string) (all []place) {
	for dir := range strings.FieldsSeq(dirs) {
		all = append(all, place{dir: dir, what: what})
	}
	return all
}

var (
	// alwaysEmptied go at a reset, wherever the inventory puts the rest.
	alwaysEmptied = slices.Concat(
		fixedPlaces("spray's state", steps.StateRoot),
		fixedPlaces("the kubelet's directory", "/var/lib/kubelet /var/log/pods /var/log/containers"),
		fixedPlaces("containerd's directory", "/etc/containerd /run/containerd /run/nri"),
		fixedPlaces("a network plugin's directory", "/opt/cni/bin /var/lib/cni /var/lib/calico /var/log/calico /var/lib/cilium /var/lib/weave"))
	// unmovable are the cluster's own, and must outlast a directory that the inventory moves.
	unmovable = slices.Concat(
		fixedPlaces("spray's state", steps.StateRoot),
		fixedPlaces("etcd's certificates", "/etc/ssl/etcd/ssl"),
		fixedPlaces("the configuration", "/etc/containerd /etc/cni/net.d"),
		fixedPlaces("the CNI plugins", "/opt/cni/bin"))
	// systemTrees hold nothing but other programs' files.
	systemTrees = strings.Fields(`/boot /etc/ssh /etc/systemd /etc/ssl/certs /etc/ssl/private /root/.ssh /run/systemd /run/user /usr/bin /usr/include /usr/lib /usr/lib64
		/usr/sbin /usr/share /var/lib/apt /var/lib/dpkg /var/lib/rpm /var/lib/systemd /var/log/journal /var/mail /var/spool`)
)

// canonical follows the links that every supported system has.
func canonical(dir string) string {
	for link, target := range map[string]string{"/var/run": "/run", "/bin": "/usr/bin", "/sbin": "/usr/sbin", "/lib": "/usr/lib", "/lib64": "/usr/lib64"} {
		if inside(dir, link) {
			return target + dir[len(link):]
		}
	}
	return dir
}

// placeOf returns the variable's directory on the host, or its default: a fault in it is for its own reader to report.
func (r *reader) placeOf(v *variable[string]) place {
	dir := v.preset
	if r.isSet(v.declaration) {
		if given, err := v.parse(r.setting(v.declaration).value); err == nil && given != "" {
			dir = given
		}
	}
	return place{dir: canonical(path.Clean(dir)), by: v}
}

// checkDirectories refuses a directory that spray empties if it holds one that spray keeps. paths compares those of Paths with each other.
func (r *reader) checkDirectories(p layout.Paths) {
	own := func(dir string, v *variable[string]) place { return place{dir: canonical(dir), by: v} }
	data, manifests := own(p.EtcdData, etcdDataDir), own(p.Manifests, manifestDir)
	emptied := []place{own(p.ContainerdRoot, containerdRoot), own(p.ContainerdState, containerdState), data, manifests}
	settings := []place{own(p.Bin, binDir), own(p.Config, configDir), own(p.Certs, certDir)}
	stored := []place{r.placeOf(etcdBackupDir), r.placeOf(localPathRoot), r.placeOf(auditLogDir)}
	holds := func(outer place, kept ...place) {
		for _, inner := range kept {
			// An etcd host says more of backups in its data directory.
			if !inside(inner.dir, outer.dir) || outer.by == etcdDataDir && inner.by == etcdBackupDir {
				continue
			}
			var involved []*declaration
			for _, v := range []*variable[string]{inner.by, outer.by} {
				if v != nil {
					involved = append(involved, v.declaration)
				}
			}
			r.refuse(fmt.Sprintf("%s holds %s, which would be deleted with it", outer, inner), "keep them apart", involved...)
			return
		}
	}
	for _, outer := range emptied {
		holds(outer, slices.Concat(stored, unmovable)...)
		if i := slices.IndexFunc(systemTrees, func(tree string) bool { return inside(outer.dir, tree) }); i >= 0 {
			r.refuse(fmt.Sprintf("%s holds other files, and reset would delete them", systemTrees[i]), "give a directory of its own", outer.by.declaration)
		}
	}
	for _, outer := range alwaysEmptied {
		holds(outer, slices.Concat(settings, stored, []place{data, manifests})...)
	}
	// spray's state goes also where containerd stays.
	holds(alwaysEmptied[0], emptied[:2]...)
}
