package spec

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/vars"
)

// place is a directory on a host, and the variable that moves it, if there is one.
type place struct {
	dir string
	by  *vars.Variable[string]
	// what describes a directory that has no variable.
	what string
}

func (p place) String() string {
	if p.by == nil {
		return fmt.Sprintf("%s (%s)", p.what, p.dir)
	}
	return fmt.Sprintf("%s (%s)", p.by.Name, p.dir)
}

func fixedPlaces(what, dirs string) (all []place) {
	for dir := range strings.FieldsSeq(dirs) {
		all = append(all, place{dir: dir, what: what})
	}
	return all
}

var (
	// alwaysEmptied are emptied by a reset, wherever the inventory puts the rest.
	alwaysEmptied = slices.Concat(
		fixedPlaces("spray's state", steps.StateRoot),
		fixedPlaces("the kubelet's directory", "/var/lib/kubelet /var/log/pods /var/log/containers"),
		fixedPlaces("containerd's directory", "/etc/containerd /run/containerd /run/nri"),
		fixedPlaces("a network plugin's directory", "/opt/cni/bin /var/lib/cni"))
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

// canonical resolves the symbolic links that every supported system has.
func canonical(dir string) string {
	for link, target := range map[string]string{"/var/run": "/run", "/bin": "/usr/bin", "/sbin": "/usr/sbin", "/lib": "/usr/lib", "/lib64": "/usr/lib64"} {
		if vars.Inside(dir, link) {
			return target + dir[len(link):]
		}
	}
	return dir
}

// placeOf returns the variable's directory on the host, or its default. It leaves a faulty value for the variable's role to report.
func (r *Reader) placeOf(v *vars.Variable[string]) place {
	dir := v.Preset
	if r.IsSet(v) {
		if given, err := v.Parse(r.Setting(v).Value); err == nil && given != "" {
			dir = given
		}
	}
	return place{dir: canonical(path.Clean(dir)), by: v}
}

// checkDirectories refuses a directory that spray empties if it holds one that spray keeps. paths compares those of Paths with each other.
func (r *Reader) checkDirectories(p layout.Paths) {
	own := func(dir string, v *vars.Variable[string]) place { return place{dir: canonical(dir), by: v} }
	data, manifests := own(p.EtcdData, EtcdDataDir), own(p.Manifests, manifestDir)
	emptied := []place{own(p.ContainerdRoot, containerdRoot), own(p.ContainerdState, containerdState), data, manifests}
	settings := []place{own(p.Bin, binDir), own(p.Config, configDir), own(p.Certs, certDir)}
	stored := []place{r.placeOf(EtcdBackupDir), r.placeOf(LocalPathRoot), r.placeOf(AuditLogDir)}
	holds := func(outer place, kept ...place) {
		for _, inner := range kept {
			// The etcd role has its own message for backups in the data directory.
			if !vars.Inside(inner.dir, outer.dir) || outer.by == EtcdDataDir && inner.by == EtcdBackupDir {
				continue
			}
			var involved []vars.Var
			for _, v := range []*vars.Variable[string]{inner.by, outer.by} {
				if v != nil {
					involved = append(involved, v)
				}
			}
			r.Refuse(fmt.Sprintf("%s holds %s, which would be deleted with it", outer, inner), "keep them apart", involved...)
			return
		}
	}
	for _, outer := range emptied {
		holds(outer, slices.Concat(stored, unmovable)...)
		if i := slices.IndexFunc(systemTrees, func(tree string) bool { return vars.Inside(outer.dir, tree) }); i >= 0 {
			r.Refuse(fmt.Sprintf("%s holds other files, and reset would delete them", systemTrees[i]), "give a directory of its own", outer.by)
		}
	}
	for _, outer := range alwaysEmptied {
		holds(outer, slices.Concat(settings, stored, []place{data, manifests})...)
	}
	// A reset deletes spray's state even where it leaves containerd.
	holds(alwaysEmptied[0], emptied[:2]...)
}

// directoriesNeedFacts reports whether any host has a directory that waits for its facts.
func (p *Reader) directoriesNeedFacts() bool {
	for _, v := range []vars.Var{binDir, configDir, manifestDir, certDir, EtcdDataDir, containerdRoot, containerdState} {
		if len(p.Uses[v.Decl().Name]) == 0 {
			continue
		}
		for s := range p.EveryHost {
			if s.Find(v.Decl()).Waits {
				return true
			}
		}
	}
	return false
}

// Directories returns the directories of surveyed hosts, or the faults in them. Until a host's facts are known,
// its Machine has the default in place of each directory that needs some. Both maps are empty if none does.
func (s *Source) Directories(known map[string]*facts.Facts) (map[string]layout.Paths, map[string]error) {
	if !s.directoriesWait {
		return nil, nil
	}
	p := s.newPass(Observed{Components: s.Versions.standard, Facts: known}, false)
	paths, faults := map[string]layout.Paths{}, map[string]error{}
	for host := range known {
		clear(p.Problems)
		paths[host] = p.On(host).paths()
		if err := (Faults{s, p.Problems.List()}).Of(s.use); err != nil {
			faults[host] = err
		}
	}
	return paths, faults
}

// sharedDirs hold other programs' files, so the cluster cannot own them.
var sharedDirs = strings.Fields(`/ /bin /boot /dev /etc /etc/ssl /etc/pki /etc/ssh /etc/systemd /etc/systemd/system /home /lib /lib64 /media /mnt /opt /proc /root
	/run /sbin /srv /sys /tmp /usr /usr/bin /usr/lib /usr/lib64 /usr/libexec /usr/local /usr/local/bin /usr/local/etc /usr/local/lib /usr/local/sbin /usr/local/share
	/var/local /var/opt /var/www /usr/sbin /usr/share /var /var/backups /var/cache /var/lib /var/lib/docker /var/lib/kubelet /var/log /var/run /var/tmp`)

// OwnDir is the kind of a directory that reset deletes. It refuses one that holds other programs' files.
var OwnDir = vars.Kind[string]{Name: "a directory of its own", Parse: func(v vars.Value) (string, error) {
	dir, err := vars.PlainDir.Parse(v)
	if err == nil && (slices.Contains(sharedDirs, canonical(dir)) || path.Dir(dir) == "/home" || vars.Inside(dir, "/proc") || vars.Inside(dir, "/sys") || vars.Inside(dir, "/dev")) {
		return "", &vars.ValueError{Cause: fmt.Sprintf("%s holds other files, and reset would delete them", dir), Fix: "give a directory of its own"}
	}
	return dir, err
}}

// EmptiedByReset registers further paths that a reset empties, so that no kept directory may lie in them.
// Call it only while packages initialise.
func EmptiedByReset(what string, paths ...string) {
	alwaysEmptied = append(alwaysEmptied, fixedPlaces(what, strings.Join(paths, " "))...)
}
