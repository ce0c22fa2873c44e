package spec

import (
	"slices"

	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/inventory"
)

// pass holds what the Readers of one evaluation share.
type pass struct {
	Source *Source
	Seen   Observed
	// Assumed marks a static pass for a running cluster whose versions are given.
	Assumed bool
	// sketchArch, if set, is every host's architecture. With oldLibc, none can run containerd's ordinary build.
	sketchArch string
	oldLibc    bool
	// mislisted says that a group was listed as a host, which explains a group that is empty.
	mislisted bool
	stacks    stacks
	// hosts are those whose settings are read.
	hosts []HostReader
	// ControlPlanes reads the cluster's variables.
	ControlPlanes *Reader
	// ports has the name of the variable that has claimed each port of each host.
	ports map[hostPort]string

	environments map[release.Components]*inventory.Environment
	releases     map[release.Components]release.Release
	facts        map[string]map[string]any
}

// Reader reads the variables of the cluster, or of one host, beside what the survey has seen.
type Reader struct {
	*vars.Reader
	*pass
}

// HostReader pairs a host with the reader of its variables.
type HostReader struct {
	*Reader
	*Host
}

func (s *Source) newPass(o Observed, static bool) *Reader {
	p := &Reader{&vars.Reader{Pass: s.NewPass(static)}, &pass{
		Source: s, Seen: o, environments: map[release.Components]*inventory.Environment{},
		releases: map[release.Components]release.Release{}, facts: map[string]map[string]any{}, ports: map[hostPort]string{},
	}}
	p.EveryHost = func(yield func(*vars.Scope) bool) {
		for _, m := range s.machines {
			if !yield(p.scope(m.Name, p.Seen.Components)) {
				return
			}
		}
	}
	for v, running := range runningValues {
		if o.Live != nil {
			p.Observe(v, running(o.Live))
		}
	}
	return p
}

// Build returns the desired state of the cluster. A fault in the inventory is an *Error, unless Narrow has excused it.
func (s *Source) Build(o Observed) (*Cluster, error) {
	if o.Components.Kubernetes.IsZero() {
		o.Components = s.Versions.standard
	}
	if l := o.Live; l != nil && l.Second.Used() && !l.Second.Is6() {
		return nil, &vars.Error{Problems: []vars.Problem{{Cause: "the running cluster is dual-stack with IPv6 first, and spray manages those with IPv4 first"}}}
	}
	p := s.newPass(o, false)
	c := p.cluster()
	p.CheckUnsupported()
	p.ShowValues(p.Problems)
	if err := p.tolerate(c); err != nil {
		return nil, err
	}
	p.noteVariables()
	c.Secrets = s.secretsWith(p.Secrets)
	c.Warnings = p.newWarnings()
	return c, nil
}

// newWarnings returns the pass's warnings, without those that Open has given or the operator has accepted.
func (p *Reader) newWarnings() []string {
	for key := range p.Source.warnings {
		delete(p.Warnings, key)
	}
	return p.Unaccepted(p.Warnings)
}

// cluster reads the whole inventory. It returns nil if there is no control plane.
func (p *Reader) cluster() *Cluster {
	c := &Cluster{Release: p.release(p.Seen.Components)}
	all := p.readerOf(func(m Machine) bool { return m.ControlPlane && !slices.Contains(p.Seen.Without, m.Name) })
	p.stacks = all.readStacks()
	var hosts []HostReader
	for _, m := range p.Source.machines {
		if slices.Contains(p.Seen.Without, m.Name) {
			continue
		}
		h := HostReader{p.On(m.Name), &Host{Machine: m, Facts: p.Seen.Facts[m.Name]}}
		if h.Facts != nil && p.Source.directoriesWait {
			h.Paths = h.paths()
		}
		h.addresses()
		hosts, c.Hosts = append(hosts, h), append(c.Hosts, h.Host)
	}
	if !p.checkRoles(c) {
		return nil
	}
	checkAddresses(hosts)

	c.controlPlanes = c.ControlPlanes()
	// One that was not surveyed has the defaults in place of directories that need facts.
	c.Paths = append(Surveyed(c.controlPlanes), c.controlPlanes[0])[0].Paths
	for _, d := range []*vars.Variable[string]{configDir, manifestDir, certDir} {
		d.Check(all) // one kubeadm configuration serves every control plane
	}
	c.Name = clusterName.Get(all)
	c.Network = all.ranges(c)
	c.API = all.api(c)
	c.DNS = all.dnsNames(c)
	c.Images = all.images(c.Release)
	c.Cloud = all.cloud(c)
	c.CertValidity, c.CAValidity = all.validities()
	c.KeyAlgorithm = pki.Algorithm(keyAlgorithm.Get(all))
	c.Rollout = all.rollout(c)
	c.StartTimeout = startTimeout.Get(all)
	all.checkLive(c)
	all.checkTemplateVersions()

	p.ControlPlanes = all
	unproxied := unproxied(c)
	for _, h := range hosts {
		if h.Facts != nil || p.Static {
			h.complete(c, unproxied)
			p.hosts = append(p.hosts, h)
		}
	}
	for _, role := range p.Source.roles {
		role.Configure(all, c)
	}
	p.End()
	return c
}

func (p *Reader) componentsOf(host string) release.Components {
	if own, ok := p.Seen.HostComponents[host]; ok {
		return own
	}
	return p.Seen.Components
}

// On returns a reader of one host's variables.
func (p *Reader) On(host string) *Reader {
	return &Reader{&vars.Reader{Pass: p.Pass, Host: host, Scopes: []*vars.Scope{p.scope(host, p.componentsOf(host))}}, p.pass}
}

// readerOf returns a reader of what the chosen machines have to agree on.
func (p *Reader) readerOf(chosen func(Machine) bool) *Reader {
	r := &Reader{&vars.Reader{Pass: p.Pass}, p.pass}
	for _, m := range p.Source.machines {
		if chosen(m) {
			r.Scopes = append(r.Scopes, p.scope(m.Name, p.Seen.Components))
		}
	}
	return r
}

func (p *Reader) scope(host string, components release.Components) *vars.Scope {
	correct := func(d *vars.Declaration, name string, v vars.Value) vars.Value {
		if d.Section == DownloadVars || d == coreDNSTag.Decl() || d == flannelTag.Decl() {
			return p.fixVPrefix(name, v, components)
		}
		return v
	}
	return &vars.Scope{Pass: p.Pass, Host: host, Vars: p.Inv.Scope(host, p.environment(components)), Correct: correct}
}

func (p *Reader) release(components release.Components) release.Release {
	if known, ok := p.releases[components]; ok {
		return known
	}
	rel, err := release.For(components.Kubernetes)
	if err != nil {
		p.Problems.Add(vars.Problem{Cause: err.Error()})
	}
	rel.Components = components
	p.releases[components] = rel
	return rel
}

// KnowsVersion reports whether the Kubernetes version is known. Before the survey, an inventory without
// kube_version could be for a cluster of any age.
func (p *Reader) KnowsVersion() bool {
	return !p.Static || p.Assumed || p.NewCluster || !p.Source.Versions.Pins.Kubernetes.IsZero()
}

// ReportVersionProblems reports settings that do not suit the version, as faults or warnings. It does nothing while the version is unknown.
func (r *Reader) ReportVersionProblems(found []release.Problem, involved ...vars.Var) {
	for _, p := range found {
		if r.KnowsVersion() {
			r.RefuseOrWarn(p.Fatal, p.Message, "", involved...)
		}
	}
}

// Hosts returns a reader of each host that keep accepts, or of all if keep is nil. It leaves out hosts that were not surveyed.
func (r *Reader) Hosts(keep func(Machine) bool) []HostReader {
	return slices.DeleteFunc(slices.Clone(r.hosts), func(h HostReader) bool { return keep != nil && !keep(h.Machine) })
}

// Nodes returns a reader of each surveyed host that runs a kubelet.
func (r *Reader) Nodes() []HostReader { return r.Hosts(Machine.IsNode) }
