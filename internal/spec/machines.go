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
	"github.com/spray/spray/internal/localfile"
	"github.com/spray/spray/internal/vars"
)

// readMachines fills in all that is needed to reach each host.
func (p *Reader) readMachines() {
	s := p.Source
	bastion := p.bastion()
	nodes, logins := map[string]string{}, map[string]string{}
	for i := range s.machines {
		m := &s.machines[i]
		r := p.On(m.Name)
		r.machine(m, bastion, "")

		if other, taken := nodes[m.NodeName]; taken {
			r.RefuseHost(fmt.Sprintf("would be the node %s, as %s is", m.NodeName, other), "rename one, or set kube_override_hostname", nodeName)
		}
		where := net.JoinHostPort(strings.ToLower(cmp.Or(m.SSH.Address, m.Name)), strconv.Itoa(cmp.Or(m.SSH.Port, 22)))
		if m.SSH.Local {
			where = "this machine"
		}
		// With other options, such as another jump host, one address may lead elsewhere.
		key := where + strings.Join(m.SSH.Args, " ")
		if other, taken := logins[key]; taken && (nodes[m.NodeName] != other || r.IsSet(sshHost)) {
			r.RefuseHost(fmt.Sprintf("is reached at %s, as %s is", where, other), "list each machine once, in all of its groups", sshHost, connection)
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
	s.Inv.AddHost(name, groups...)
	s.unlisted[name] = address

	p := s.Static()
	m := Machine{Name: name, ControlPlane: controlPlane, EtcdMember: etcd, Worker: worker}
	p.On(name).machine(&m, p.bastion(), address)
	maps.Copy(s.secrets, p.Secrets)
	return m, p.Problems.Err()
}

func (p *Reader) bastion() *ssh.Config {
	if !slices.Contains(p.Inv.Hosts(), bastionHost) {
		return nil
	}
	if login := p.On(bastionHost).login(); !login.Local {
		login.BecomePassword = ""
		return &login
	}
	return nil
}

// Login returns how to reach any host of the inventory, also one without a role, whose name need not suit a node.
func (s *Source) Login(name string) (ssh.Config, error) {
	p := s.Static()
	login := p.On(name).route(p.bastion())
	maps.Copy(s.secrets, p.Secrets)
	return login, p.Problems.Err()
}

// route returns the host's login, through the bastion unless the inventory has another way.
func (r *Reader) route(bastion *ssh.Config) ssh.Config {
	c := r.login()
	if bastion != nil && r.Host != bastionHost && !c.Local && r.Scopes[0].Named(sshCommonArgs.Name).Origin == "" {
		jump := *bastion
		jump.KeyFile = cmp.Or(jump.KeyFile, c.KeyFile)
		c.Jump = &jump
	}
	return c
}

func (r *Reader) machine(m *Machine, bastion *ssh.Config, address string) {
	m.SSH = r.route(bastion)
	m.SSH.Address = cmp.Or(m.SSH.Address, address)

	const longest = 63 // the name is also a label's value
	r.refuseFacts(nodeName)
	m.NodeName = strings.ToLower(nodeName.Or(r, m.Name))
	if !vars.IsDNSName(m.NodeName) || len(m.NodeName) > longest {
		r.RefuseHost(fmt.Sprintf("%q cannot be a node's name", m.NodeName),
			fmt.Sprintf("rename the host or set kube_override_hostname: up to %d letters, digits, dashes and dots", longest), nodeName)
	}
	m.Paths = r.paths()
}

func (r *Reader) login() ssh.Config {
	r.refuseFacts(sshHost, sshPort, sshUser, sshKey, sshPassword, sudoPassword,
		sshArgs, sshCommonArgs, sshExtraArgs, sshTimeout, connection)
	flags := r.Source.login
	c := ssh.Config{
		Name:           r.Host,
		Address:        sshHost.Get(r),
		Port:           sshPort.Get(r),
		User:           sshUser.Or(r, flags.User),
		KeyFile:        localfile.ExpandHome(sshKey.Or(r, flags.KeyFile)),
		Password:       r.Hide(sshPassword.Or(r, flags.Password)),
		BecomePassword: r.Hide(sudoPassword.Or(r, flags.BecomePassword)),
		Timeout:        sshTimeout.Get(r),
		Local:          strings.HasSuffix(connection.Get(r), "local"),
	}
	// OpenSSH takes user@host, so Ansible does too.
	if user, address, ok := strings.Cut(cmp.Or(c.Address, c.Name), "@"); ok {
		c.User, c.Address = cmp.Or(c.User, user), address
	}
	if strings.HasPrefix(c.Address, "-") {
		r.Refuse(fmt.Sprintf("%q is no address", c.Address), "give a host name or an IP address", sshHost)
	}
	c.Args = slices.Concat(r.sshWords(sshArgs, "", ""),
		r.sshWords(sshCommonArgs, "--ssh-common-args", flags.SSHCommonArgs), r.sshWords(sshExtraArgs, "--ssh-extra-args", flags.SSHExtraArgs))
	for _, v := range []*vars.Variable[string]{sshArgs, sshCommonArgs, sshExtraArgs} {
		if configured := flags.Configured[v.Name]; configured != nil && r.Scopes[0].Named(v.Name).Origin == "" {
			c.DefaultArgs = append(c.DefaultArgs, configured...)
		}
	}
	c.DefaultArgs = append(c.DefaultArgs, flags.Configured[""]...)
	if !sshCheckKeys.Get(r) {
		c.Args = append(c.Args, "-o", "StrictHostKeyChecking=no")
	}
	return c
}

// sshWords splits OpenSSH options. A variable beats its flag even when it is empty, as in Ansible.
func (r *Reader) sshWords(v *vars.Variable[string], flag, given string) []string {
	if given != "" && r.Scopes[0].Named(v.Name).Origin == "" {
		words, err := ssh.SplitArgs(given)
		if err != nil {
			r.Problems.Add(vars.Problem{Origin: flag, Cause: err.Error(), Fix: "correct its quotes"})
		}
		return words
	}
	words, err := ssh.SplitArgs(v.Get(r))
	if err != nil {
		r.Refuse(err.Error(), "correct its quotes", v)
	}
	return words
}

func (r *Reader) paths() layout.Paths {
	p := layout.Paths{StackedEtcd: r.Source.stackedEtcd}
	dirs := []struct {
		*vars.Variable[string]
		into *string
	}{{binDir, &p.Bin}, {configDir, &p.Config}, {manifestDir, &p.Manifests}, {certDir, &p.Certs}, {EtcdDataDir, &p.EtcdData}, {containerdRoot, &p.ContainerdRoot}, {containerdState, &p.ContainerdState}}
	for i, dir := range dirs {
		*dir.into = dir.Get(r)
		for _, other := range dirs[:i] {
			// Programs and configuration may have the others under them; data is deleted or set aside as a whole.
			nests := other.Variable == binDir || other.Variable == configDir
			if a, b := canonical(*other.into), canonical(*dir.into); vars.Inside(a, b) || !nests && vars.Inside(b, a) {
				r.Refuse(fmt.Sprintf("%s (%s) and %s (%s) overlap", dir.Name, *dir.into, other.Name, *other.into), "keep them apart", dir, other)
			}
		}
	}
	r.checkDirectories(p)
	return p
}

// refuseFacts refuses a value that needs facts, in variables that the survey itself needs.
func (r *Reader) refuseFacts(needed ...vars.Var) {
	for _, d := range needed {
		if r.Mentions(d) && r.Setting(d).Waits {
			r.Refuse("needs the host's facts, but is needed before the host is contacted", "give it a value that needs none", d)
		}
	}
}

// RefuseHost reports a fault at the first involved variable that is set, or else at the host's own line.
func (r *Reader) RefuseHost(cause, fix string, involved ...vars.Var) {
	if slices.ContainsFunc(involved, r.IsSet) {
		r.Refuse(cause, fix, involved...)
		return
	}
	r.Add(r.Problems, vars.Problem{Origin: r.Inv.HostOrigin(r.Host).String(), Cause: cause, Fix: fix})
}

// Names returns the inventory names of machines, or of hosts that embed one.
func Names[T interface{ inventoryName() string }](hosts []T) (names []string) {
	for _, h := range hosts {
		names = append(names, h.inventoryName())
	}
	return names
}

func (m Machine) inventoryName() string { return m.Name }
