package spec

import (
	"net/netip"
	"slices"

	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/inventory"
)

// Observed is what a survey adds to the inventory. Its maps are keyed by inventory name.
type Observed struct {
	// Facts has the surveyed hosts.
	Facts map[string]*facts.Facts
	// Addresses come from the running cluster. One is used for a host with no ip,
	// unless the host was surveyed and no longer has it.
	Addresses map[string]netip.Addr
	// Runtimes has the one that a host's kubelet uses, or else those that the host runs.
	Runtimes map[string][]Runtime
	// KubeletFlags has the flags that a host's kubelet had before spray. It keeps those that the inventory has no setting for.
	KubeletFlags map[string][]string
	// Components are the cluster's versions, and beat the inventory's. If Kubernetes is
	// zero, the inventory's pins and the defaults for them are used.
	Components release.Components
	// HostComponents has the hosts whose versions differ from the cluster's.
	HostComponents map[string]release.Components
	// Kept has each surveyed host's settings that stay while the inventory is silent.
	Kept map[string]Kept
	// EveryNode says that the run will converge every node, so that the cluster's objects may depend on a new file there.
	EveryNode bool
	// Live is nil for a new cluster.
	Live *Live
	// Without are the hosts being removed; they are left out of the result.
	Without []string
}

// Live holds a running cluster's settings. A zero field is unknown.
type Live struct {
	Name           string
	DNSDomain      string
	DNSServiceIP   netip.Addr
	Services, Pods netip.Prefix
	NodePrefix     int
	// NetworkPlugin is the one that spray manages; cni stands for any other.
	NetworkPlugin string
	KubeProxyMode string
	APIPort       int
	Network       LiveNetwork
}

// pass holds what the Readers of one evaluation share.
type pass struct {
	Source *Source
	Seen   Observed
	// Assumed is a static pass for a running cluster whose versions are given.
	Assumed bool
	// sketchArch, if set, is every host's architecture. With oldLibc, none can run containerd's ordinary build.
	sketchArch string
	oldLibc    bool
	// mislisted says that a group was listed as a host, which explains a group that is empty.
	mislisted bool
	// hosts are those whose settings are read.
	hosts []HostReader
	// ControlPlanes reads the cluster's variables.
	ControlPlanes *Reader
	// ports has the variable that has claimed each.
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
	if l := o.Live; l != nil && (l.Services.Addr().Is6() || l.Pods.Addr().Is6()) {
		return nil, &vars.Error{Problems: []vars.Problem{{Cause: "the running cluster uses IPv6, and spray manages IPv4 clusters only"}}}
	}
	p := s.newPass(o, false)
	c := p.cluster()
	p.CheckUnsupported()
	if err := p.tolerate(c); err != nil {
		return nil, err
	}
	c.Secrets = s.secretsWith(p.Secrets)
	for key := range s.warnings {
		delete(p.Warnings, key)
	}
	c.Warnings = p.Warnings.Lines()
	return c, nil
}

// HostReader pairs a host with the reader of its variables.
type HostReader struct {
	*Reader
	*Host
}

func (p *Reader) cluster() *Cluster {
	c := &Cluster{Release: p.release(p.Seen.Components)}
	all := p.readerOf(func(m Machine) bool { return m.ControlPlane && !slices.Contains(p.Seen.Without, m.Name) })
	var hosts []HostReader
	for _, m := range p.Source.machines {
		if slices.Contains(p.Seen.Without, m.Name) {
			continue
		}
		h := HostReader{p.On(m.Name), &Host{Machine: m, Facts: p.Seen.Facts[m.Name]}}
		h.addresses()
		hosts, c.Hosts = append(hosts, h), append(c.Hosts, h.Host)
	}
	if !p.checkRoles(c) {
		return nil
	}
	checkAddresses(hosts)

	c.controlPlanes = c.ControlPlanes()
	c.Paths = c.controlPlanes[0].Paths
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
	return &vars.Scope{Pass: p.Pass, Host: host, Vars: p.Inv.Scope(host, p.environment(components)), Correct: func(d *vars.Declaration, name string, v vars.Value) vars.Value {
		if d.Section == DownloadVars || d == coreDNSTag.Decl() || d == flannelTag.Decl() {
			return p.withFittingV(name, v, components)
		}
		return v
	}}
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

// KnowsVersion is false while an inventory without kube_version could still be for a cluster of any age.
func (p *Reader) KnowsVersion() bool {
	return !p.Static || p.Assumed || !p.Source.Versions.Pins.Kubernetes.IsZero()
}

// Suit reports the settings that do not suit the version.
func (r *Reader) Suit(found []release.Problem, involved ...vars.Var) {
	for _, p := range found {
		switch {
		case !r.KnowsVersion():
		case p.Fatal:
			r.Refuse(p.Message, "", involved...)
		default:
			r.Warn(p.Message, "", involved...)
		}
	}
}

// Hosts returns a reader of each host that keep holds for, but for those that the survey has not reached.
func (r *Reader) Hosts(keep func(Machine) bool) []HostReader {
	return slices.DeleteFunc(slices.Clone(r.hosts), func(h HostReader) bool { return keep != nil && !keep(h.Machine) })
}

// Nodes is Hosts for those that run a kubelet.
func (r *Reader) Nodes() []HostReader { return r.Hosts(Machine.IsNode) }
