package spec

import (
	"maps"
	"slices"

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
	inv   *inventory.Inventory
	login CommandLine
	dir   string

	// origins has the places that set each variable, and uses all that its templates lead to.
	origins   map[string][]string
	uses      map[string]map[string]bool
	mentioned map[*declaration]bool

	machines       []Machine
	strays         map[string]string // name to address
	versions       versions
	stackedEtcd    bool
	etcdInDocker   bool
	keepsPasswords bool

	problems, warnings problems
	// use and usedHosts are what Narrow was given.
	use       Use
	usedHosts []string

	secrets map[string]bool
	// unmet has the variables whose values ask for something that spray does not do.
	unmet map[string]Problem
	// needFacts has the unsupported variables that only a survey lets it judge.
	needFacts map[string]bool
	// ifNew are the problems that a running cluster may turn out not to have.
	ifNew problems
}

// Open adds the groups that Kubespray makes at run time to inv, and checks it. Every fault is in the
// one *Error; the Source is returned with that too, but then only for its Report, Warnings, Secrets and Narrow.
func Open(inv *inventory.Inventory, cl CommandLine) (*Source, error) {
	s := &Source{inv: inv, login: cl, dir: inv.Dir(), strays: map[string]string{}, unmet: map[string]Problem{}, needFacts: map[string]bool{}, ifNew: problems{}}
	s.versions.prefixes = map[string]string{}
	p := s.newPass(Observed{}, true)
	s.problems, s.warnings, s.secrets = p.problems, p.warnings, p.secrets
	p.arrangeGroups()
	s.index()
	p.findMachines()
	p.placeEtcd()
	p.readVersions()
	p.readMachines()
	p.cluster()
	p.readerOf(func(m Machine) bool { return m.ControlPlane }).removal()
	p.checkUnbuilt()
	p.checkFeatures()
	p.checkReach()
	p.checkUnknown()
	return s, p.problems.err()
}

// Check returns Open's faults, and those that would stop a new cluster. A run can ask the hosts, and so needs only the first.
func (s *Source) Check() error {
	all := maps.Clone(s.ifNew)
	maps.Copy(all, s.problems)
	return all.err()
}

// KeepPasswords lets each later Build store what lookup('password') makes up, so that the next run has the same.
func (s *Source) KeepPasswords() { s.keepsPasswords = true }

// Machines returns the hosts that have a role, by name.
func (s *Source) Machines() []Machine { return slices.Clone(s.machines) }

// Outline returns the cluster as far as the inventory alone gives it: its hosts have no facts,
// and a variable that needs some has its default. It shows what a run would consist of, and is not for running.
func (s *Source) Outline() *Cluster {
	return s.newPass(Observed{Components: s.versions.standard}, true).cluster()
}

// Warnings returns what the operator should know of the inventory, though it stops no run.
// The inventory's own warnings are not among them.
func (s *Source) Warnings() []string { return s.warnings.lines() }

// Secrets returns the values that no output may show. Cluster.Secrets adds those that needed facts.
func (s *Source) Secrets() []string { return s.secretsWith(nil) }

func (s *Source) secretsWith(more map[string]bool) []string {
	return sortedSet(slices.Concat(slices.Collect(maps.Keys(s.secrets)), slices.Collect(maps.Keys(more)),
		s.inv.Secrets(), []string{s.login.Password, s.login.BecomePassword}))
}

func (s *Source) index() {
	s.origins, s.uses, s.mentioned = map[string][]string{}, map[string]map[string]bool{}, map[*declaration]bool{}
	direct := map[string][]string{"kubeadm_version": {kubePin.name}}
	for _, d := range s.inv.Definitions() {
		s.origins[d.Name] = append(s.origins[d.Name], d.Origin.String())
		direct[d.Name] = append(direct[d.Name], d.Uses...)
		if known := declared[d.Name]; known != nil {
			s.mentioned[known] = true
		}
		s.versions.noteSpelling(d)
	}
	for name := range s.origins {
		reached := map[string]bool{}
		for queue := slices.Clone(direct[name]); len(queue) > 0; queue = queue[1:] {
			if next := queue[0]; !reached[next] {
				reached[next], queue = true, append(queue, direct[next]...)
			}
		}
		s.uses[name] = reached
	}
}
