package spec

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/engine/ssh"
	"github.com/spray/spray/internal/layout"
)

// readMachines fills in all that is needed to reach each host.
func (p *pass) readMachines() {
	s := p.source
	bastion := p.bastion()
	nodes, logins := map[string]string{}, map[string]string{}
	for i := range s.machines {
		m := &s.machines[i]
		r := p.hostReader(m.Name)
		r.machine(m, bastion, "")

		if other, taken := nodes[m.NodeName]; taken {
			r.refuseHost(fmt.Sprintf("would be the node %s, as %s is", m.NodeName, other), "rename one, or set kube_override_hostname", nodeName.declaration)
		}
		where := net.JoinHostPort(strings.ToLower(cmp.Or(m.SSH.Address, m.Name)), strconv.Itoa(cmp.Or(m.SSH.Port, 22)))
		if m.SSH.Local {
			where = "this machine"
		}
		// With other options, such as another jump host, one address may lead elsewhere.
		key := where + strings.Join(m.SSH.Args, " ")
		if other, taken := logins[key]; taken && (nodes[m.NodeName] != other || r.isSet(sshHost.declaration)) {
			r.refuseHost(fmt.Sprintf("is reached at %s, as %s is", where, other), "list each machine once, in all of its groups", sshHost.declaration, connection.declaration)
		}
		nodes[m.NodeName], logins[key] = m.Name, m.Name
	}
}

// Stray describes a member of the cluster that the inventory lacks, with the settings that its groups would give it.
// It adds the host to those groups, but not to Machines, and must not run beside other calls.
func (s *Source) Stray(name, address string, controlPlane, etcd, worker bool) (Machine, error) {
	var groups []string
	for group, member := range map[string]bool{controlPlaneGroup: controlPlane, etcdGroup: etcd, workerGroup: worker} {
		if member {
			groups = append(groups, group)
		}
	}
	// Whichever spelling the inventory uses holds the variables, and the other is its parent.
	for _, pair := range oldGroups {
		if slices.Contains(groups, pair[0]) {
			groups = append(groups, pair[1])
		}
	}
	slices.Sort(groups)
	s.inv.AddHost(name, groups...)
	s.strays[name] = address

	p := s.newPass(Observed{Components: s.versions.standard}, true)
	m := Machine{Name: name, ControlPlane: controlPlane, EtcdMember: etcd, Worker: worker}
	p.hostReader(name).machine(&m, p.bastion(), address)
	maps.Copy(s.secrets, p.secrets)
	return m, p.problems.err()
}

func (p *pass) bastion() *ssh.Config {
	if !slices.Contains(p.source.inv.Hosts(), bastionHost) {
		return nil
	}
	if login := p.hostReader(bastionHost).login(); !login.Local {
		login.BecomePassword = ""
		return &login
	}
	return nil
}

// Login says how to reach any host of the inventory, also one without a role, whose name need not suit a node.
func (s *Source) Login(name string) (ssh.Config, error) {
	p := s.newPass(Observed{Components: s.versions.standard}, true)
	login := p.hostReader(name).route(p.bastion())
	maps.Copy(s.secrets, p.secrets)
	return login, p.problems.err()
}

// route is the host's login, through the bastion unless the inventory has another way.
func (r *reader) route(bastion *ssh.Config) ssh.Config {
	c := r.login()
	if bastion != nil && r.host != bastionHost && !c.Local && r.scopes[0].named(sshCommonArgs.name).origin == "" {
		jump := *bastion
		jump.KeyFile = cmp.Or(jump.KeyFile, c.KeyFile)
		c.Jump = &jump
	}
	return c
}

func (r *reader) machine(m *Machine, bastion *ssh.Config, address string) {
	m.SSH = r.route(bastion)
	m.SSH.Address = cmp.Or(m.SSH.Address, address)

	const longest = 63 // the name is also a label's value
	r.beforeSurvey(nodeName.declaration)
	m.NodeName = strings.ToLower(nodeName.or(r, m.Name))
	if !isDNSName(m.NodeName) || len(m.NodeName) > longest {
		r.refuseHost(fmt.Sprintf("%q cannot be a node's name", m.NodeName),
			fmt.Sprintf("rename the host or set kube_override_hostname: up to %d letters, digits, dashes and dots", longest), nodeName.declaration)
	}
	m.Paths = r.paths()
}

func (r *reader) login() ssh.Config {
	r.beforeSurvey(sshHost.declaration, sshPort.declaration, sshUser.declaration, sshKey.declaration, sshPassword.declaration, sudoPassword.declaration,
		sshArgs.declaration, sshCommonArgs.declaration, sshExtraArgs.declaration, connection.declaration)
	flags := r.source.login
	c := ssh.Config{
		Name:           r.host,
		Address:        sshHost.get(r),
		Port:           sshPort.get(r),
		User:           sshUser.or(r, flags.User),
		KeyFile:        expandHome(sshKey.or(r, flags.KeyFile)),
		Password:       r.hide(sshPassword.or(r, flags.Password)),
		BecomePassword: r.hide(sudoPassword.or(r, flags.BecomePassword)),
		Local:          strings.HasSuffix(connection.get(r), "local"),
	}
	// OpenSSH takes user@host, so Ansible does too.
	if user, address, ok := strings.Cut(cmp.Or(c.Address, c.Name), "@"); ok {
		c.User, c.Address = cmp.Or(c.User, user), address
	}
	if strings.HasPrefix(c.Address, "-") {
		r.refuse(fmt.Sprintf("%q is no address", c.Address), "give a host name or an IP address", sshHost.declaration)
	}
	c.Args = slices.Concat(r.sshWords(sshArgs, "", ""),
		r.sshWords(sshCommonArgs, "--ssh-common-args", flags.SSHCommonArgs), r.sshWords(sshExtraArgs, "--ssh-extra-args", flags.SSHExtraArgs))
	if !sshCheckKeys.get(r) {
		c.Args = append(c.Args, "-o", "StrictHostKeyChecking=no")
	}
	return c
}

// sshWords splits OpenSSH options. A variable beats its flag even when it is empty, as in Ansible.
func (r *reader) sshWords(v *variable[string], flag, given string) []string {
	if given != "" && r.scopes[0].named(v.name).origin == "" {
		words, err := ssh.SplitArgs(given)
		if err != nil {
			r.problems.add(Problem{Origin: flag, Cause: err.Error(), Fix: "correct its quotes"})
		}
		return words
	}
	words, err := ssh.SplitArgs(v.get(r))
	if err != nil {
		r.refuse(err.Error(), "correct its quotes", v.declaration)
	}
	return words
}

func (r *reader) paths() layout.Paths {
	p := layout.Paths{StackedEtcd: r.source.stackedEtcd}
	dirs := []struct {
		*variable[string]
		into *string
	}{{binDir, &p.Bin}, {configDir, &p.Config}, {manifestDir, &p.Manifests}, {certDir, &p.Certs}, {etcdDataDir, &p.EtcdData}, {containerdRoot, &p.ContainerdRoot}, {containerdState, &p.ContainerdState}}
	for i, dir := range dirs {
		r.beforeSurvey(dir.declaration)
		*dir.into = dir.get(r)
		for _, other := range dirs[:i] {
			// Programs and configuration may have the others under them; data is deleted or set aside as a whole.
			nests := other.variable == binDir || other.variable == configDir
			if a, b := canonical(*other.into), canonical(*dir.into); inside(a, b) || !nests && inside(b, a) {
				r.refuse(fmt.Sprintf("%s (%s) and %s (%s) overlap", dir.name, *dir.into, other.name, *other.into), "keep them apart", dir.declaration, other.declaration)
			}
		}
	}
	r.checkDirectories(p)
	return p
}

// beforeSurvey refuses facts in the variables that the survey itself needs.
func (r *reader) beforeSurvey(needed ...*declaration) {
	for _, d := range needed {
		if r.mentions(d) && r.setting(d).waits {
			r.refuse("needs the host's facts, but is needed before the host is contacted", "give it a value that needs none", d)
		}
	}
}

// refuseHost points at the host's own line unless one of the variables is at fault.
func (r *reader) refuseHost(cause, fix string, involved ...*declaration) {
	if slices.ContainsFunc(involved, r.isSet) {
		r.refuse(cause, fix, involved...)
		return
	}
	r.record(r.problems, Problem{Origin: r.source.inv.HostOrigin(r.host).String(), Cause: cause, Fix: fix})
}
