package spec

import (
	"maps"
	"slices"

	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/inventory"
)

// CommandLine holds the login that flags give: -u, --private-key, -k, -K, --ssh-common-args and --ssh-extra-args.
// Variables beat it.
type CommandLine struct {
	User, KeyFile, Password, BecomePassword string
	SSHCommonArgs, SSHExtraArgs             string
}

// Source is an inventory that has been checked as far as that needs no host.
type Source struct {
	*vars.Index
	roles []Role
	login CommandLine
	Dir   string

	machines       []Machine
	strays         map[string]string // name to address
	Versions       versions
	stackedEtcd    bool
	etcdInDocker   bool
	keepsPasswords bool

	problems, warnings vars.Problems
	// use and usedHosts are what Narrow was given.
	use       Use
	usedHosts []string

	secrets map[string]bool
}

// Open adds the groups that Kubespray makes at run time to inv, and checks it. Every fault is in the
// one *Error; the Source is returned with that too, but then only for its Report, Warnings, Secrets and Narrow.
func Open(inv *inventory.Inventory, cl CommandLine, roles []Role) (*Source, error) {
	s := &Source{Index: vars.NewIndex(inv), roles: roles, login: cl, Dir: inv.Dir(), strays: map[string]string{}}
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
	p.readVersions()
	p.readMachines()
	p.cluster()
	p.readerOf(Machine.IsControlPlane).removal()
	p.CheckUnsupported()
	p.CheckFeatures()
	p.checkReach()
	p.CheckUnknown()
	return s, p.Problems.Err()
}

// Check returns Open's faults, and those that would stop a new cluster. A run can ask the hosts, and so needs only the first.
func (s *Source) Check() error {
	all := maps.Clone(s.IfNew)
	maps.Copy(all, s.problems)
	return all.Err()
}

// KeepPasswords lets each later Build store what lookup('password') makes up, so that the next run has the same.
func (s *Source) KeepPasswords() { s.keepsPasswords = true }

// Machines returns the hosts that have a role, by name.
func (s *Source) Machines() []Machine { return slices.Clone(s.machines) }

// Outline returns the cluster as far as the inventory alone gives it: its hosts have no facts,
// and a variable that needs some has its default. It shows what a run would consist of, and is not for running.
func (s *Source) Outline() *Cluster { return s.Static().cluster() }

// Static returns a Reader of the variables that need no facts.
func (s *Source) Static() *Reader { return s.newPass(Observed{Components: s.Versions.standard}, true) }

// Warnings returns what the operator should know of the inventory, though it stops no run.
// The inventory's own warnings are not among them.
func (s *Source) Warnings() []string { return s.warnings.Lines() }

// Secrets returns the values that no output may show. Cluster.Secrets adds those that needed facts.
func (s *Source) Secrets() []string { return s.secretsWith(nil) }

func (s *Source) secretsWith(more map[string]bool) []string {
	return vars.SortedSet(slices.Concat(slices.Collect(maps.Keys(s.secrets)), slices.Collect(maps.Keys(more)),
		s.Inv.Secrets(), []string{s.login.Password, s.login.BecomePassword}))
}

// UsageError is a fault in the command line or the inventory. No host has been changed.
type UsageError struct{ error }

func (e UsageError) Unwrap() error { return e.error }

// Usage returns err as a UsageError, or nil for nil.
func Usage(err error) error {
	if err == nil {
		return nil
	}
	return UsageError{err}
}
