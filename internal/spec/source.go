package spec

import (
	"maps"
	"path/filepath"
	"slices"

	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/localfile"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/inventory"
)

// CommandLine holds the login that flags give: -u, --private-key, -k, -K, --ssh-common-args and --ssh-extra-args.
// Variables beat it.
type CommandLine struct {
	User, KeyFile, Password, BecomePassword string
	SSHCommonArgs, SSHExtraArgs             string
	// Configured has OpenSSH's options from ansible.cfg and the environment, by the name of the variable that replaces them.
	// Those under "" are replaced by none.
	Configured map[string][]string
}

// Source is an inventory that has been checked as far as that needs no host.
type Source struct {
	*vars.Index
	roles []Role
	login CommandLine
	Dir   string

	machines       []Machine
	unlisted       map[string]string // the address of each host that Stray has added
	Versions       versions
	stackedEtcd    bool
	etcdInDocker   bool
	keepsPasswords bool
	// directoriesWait says that some host's directories follow from its facts.
	directoriesWait bool

	problems, warnings vars.Problems
	// unknown are the variables that are like no known one, and that the operator has not accepted.
	unknown []string
	// environments are those of Open's pass, which hold what its templates have yielded.
	environments map[release.Components]*inventory.Environment
	// use and usedHosts are what Narrow was given.
	use       Use
	usedHosts []string

	secrets map[string]bool
	inputs  *Inputs // nil unless they are watched
}

// Open adds the groups that Kubespray makes at run time to inv, and checks it. Every fault is in the
// one *Error; the Source is returned with that too, but then only for its Report, Warnings, Secrets and Narrow.
func Open(inv *inventory.Inventory, cl CommandLine, roles []Role) (*Source, error) {
	s := &Source{Index: vars.NewIndex(inv), roles: roles, login: cl, Dir: inv.Dir(), unlisted: map[string]string{}}
	s.Versions.prefixes = map[string]string{}
	p := s.newPass(Observed{}, true)
	s.problems, s.warnings, s.secrets = p.Problems, p.Warnings, p.Secrets
	p.arrangeGroups()
	s.Scan(map[string][]string{"kubeadm_version": {kubePin.Name}})
	for _, d := range inv.Definitions() {
		s.Versions.noteSpelling(d)
	}
	p.findMachines()
	p.placeEtcd()
	s.Accept(vars.Union(p.readerOf(Machine.IsControlPlane), acceptedWarnings))
	p.readVersions()
	p.readMachines()
	s.directoriesWait = p.directoriesNeedFacts()
	p.cluster()
	p.readerOf(Machine.IsControlPlane).removal()
	p.CheckUnsupported()
	p.CheckFeatures()
	p.checkUnread()
	s.unknown, s.environments = p.CheckUnknown(), p.environments
	p.ShowValues(p.Problems)
	p.hosts, p.ports = nil, nil // the environments keep the pass alive, and need no host's settings
	return s, p.Problems.Err()
}

// KeepPasswords lets each later Build store what lookup('password') makes up, so that the next run has the same.
func (s *Source) KeepPasswords() { s.keepsPasswords = true }

// Machines returns the hosts that have a role, by name.
func (s *Source) Machines() []Machine { return slices.Clone(s.machines) }

// EtcdInDocker reports whether the inventory has Kubespray run etcd in Docker.
func (s *Source) EtcdInDocker() bool { return s.etcdInDocker }

// Static returns a Reader of the variables that need no facts.
func (s *Source) Static() *Reader { return s.newPass(Observed{Components: s.Versions.standard}, true) }

// Warnings returns what the operator should know of the inventory, though it stops no run.
// Neither the inventory's own warnings nor the accepted ones are among them.
func (s *Source) Warnings() []string {
	if len(s.unknown) == 0 {
		return s.Unaccepted(s.warnings)
	}
	return append([]string{"spray does not know " + prose.Some(s.unknown, 3) + "; spray check lists what it makes of each variable"}, s.Unaccepted(s.warnings)...)
}

// Secrets returns the values that no output may show. Cluster.Secrets adds those that needed facts.
func (s *Source) Secrets() []string { return s.secretsWith(nil) }

func (s *Source) secretsWith(more map[string]bool) []string {
	return vars.SortedSet(slices.Concat(slices.Collect(maps.Keys(s.secrets)), slices.Collect(maps.Keys(more)),
		s.Inv.Secrets(), []string{s.login.Password, s.login.BecomePassword}))
}

// UsageError is a fault in the command line or the inventory. No host has been changed.
type UsageError struct{ error }

// Unwrap returns the fault itself.
func (e UsageError) Unwrap() error { return e.error }

// Usage returns err as a UsageError, or nil for nil.
func Usage(err error) error {
	if err == nil {
		return nil
	}
	return UsageError{err}
}

// Path returns the absolute path of the inventory file that lists the first control plane. It tells clusters of one name apart.
func (s *Source) Path() string {
	for _, m := range s.machines {
		if file := s.Inv.HostOrigin(m.Name).File; m.ControlPlane && file != "" {
			if absolute, err := filepath.Abs(file); err == nil {
				return absolute
			}
		}
	}
	return s.Dir
}

// LocalPath resolves a path on the operator's machine against the inventory's directory.
func (s *Source) LocalPath(name string) string {
	if name = localfile.ExpandHome(name); filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(s.Dir, name)
}

// Assume returns the cluster at these versions as far as the inventory alone gives it, or the faults that a run would
// find in it. Each node is taken to run the runtime that the inventory names. Like Outline's, the result is not for running.
func (s *Source) Assume(components release.Components) (*Cluster, error) {
	p := s.assumedPass(components)
	c := p.cluster()
	if err := p.Problems.Err(); err != nil {
		return nil, err
	}
	c.Warnings = p.newWarnings()
	return c, nil
}

// AssumedHosts returns the hosts, with their roles and runtimes, of a cluster at that version. The inventory may be
// written for a later one, so its faults at this one do not count.
func (s *Source) AssumedHosts(kubernetes release.Version) *Cluster {
	rel, _ := release.For(kubernetes) // the caller has planned from it
	return s.assumedPass(rel.Components).cluster()
}

// Outline returns the cluster as far as the inventory alone gives it: its hosts have no facts,
// and a variable that needs some has its default. It shows what a run would consist of, and is not for running.
func (s *Source) Outline() *Cluster { return s.Static().cluster() }

func (s *Source) assumedPass(components release.Components) *Reader {
	p := s.newPass(Observed{Components: components}, true)
	p.Assumed = true
	return p
}

// machineNames are the architectures that hosts may have, with what uname calls them.
var machineNames = map[string]string{"amd64": "x86_64", "arm64": "aarch64"}

// KnownArch reports whether a host may have that architecture.
func KnownArch(arch string) bool { return machineNames[arch] != "" }

// Sketch returns the cluster as far as it is known without a host, if every host had that architecture. It is good
// only for what is downloaded. With oldLibc, the hosts are such that containerd's ordinary build would not run on them.
func (s *Source) Sketch(components release.Components, arch string, oldLibc bool) (*Cluster, error) {
	p := s.newPass(Observed{Components: components}, true)
	p.sketchArch, p.oldLibc = arch, oldLibc
	defaults := p.environment(components).Defaults
	defaults["ansible_architecture"], defaults["ansible_machine"] = machineNames[arch], machineNames[arch]
	c := p.cluster()
	if err := p.Problems.Err(); err != nil {
		return nil, err
	}
	for _, h := range c.Hosts {
		h.Facts = &facts.Facts{Arch: arch, Machine: machineNames[arch]}
		r := p.On(h.Name)
		for _, d := range vars.Declarations {
			if !p.Mentions(d) || d.Section != DownloadVars && d.Section != VersionVars {
				continue
			}
			if found := r.Setting(d); found.Waits {
				r.Add(p.Problems, vars.Problem{Origin: found.Origin, Variable: found.Name,
					Cause: "needs a host's facts, and a bundle is made without hosts", Fix: "give it a value that needs none but the architecture"})
			}
		}
	}
	c.Secrets = s.secretsWith(p.Secrets)
	return c, p.Problems.Err()
}
