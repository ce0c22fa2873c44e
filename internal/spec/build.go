package spec

import (
	"net/netip"
	"slices"

	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/release"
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

// pass is one evaluation of the whole inventory.
type pass struct {
	source *Source
	seen   Observed
	// static is the pass before any survey. It checks each host as far as it can without facts.
	static bool
	// assumed is a static pass for a running cluster whose versions are given.
	assumed bool
	// observed holds the running cluster's values, which stand in for the declared defaults.
	observed map[*declaration]string

	problems, warnings problems
	secrets            map[string]bool
	// mislisted says that a group was listed as a host, which explains a group that is empty.
	mislisted bool

	environments map[release.Components]*inventory.Environment
	releases     map[release.Components]release.Release
	kubelets     map[string]*kubeletResult
	kubeletFiles map[string][]kubeletField
	facts        map[string]map[string]any
}

func (s *Source) newPass(o Observed, static bool) *pass {
	return &pass{
		source: s, seen: o, static: static, observed: o.Live.values(),
		problems: problems{}, warnings: problems{}, secrets: map[string]bool{},
		environments: map[release.Components]*inventory.Environment{},
		releases:     map[release.Components]release.Release{},
		kubelets:     map[string]*kubeletResult{},
		kubeletFiles: map[string][]kubeletField{},
		facts:        map[string]map[string]any{},
	}
}

// Build returns the desired state of the cluster. A fault in the inventory is an *Error, unless Narrow has excused it.
func (s *Source) Build(o Observed) (*Cluster, error) {
	if o.Components.Kubernetes.IsZero() {
		o.Components = s.versions.standard
	}
	if l := o.Live; l != nil && (l.Services.Addr().Is6() || l.Pods.Addr().Is6()) {
		return nil, &Error{[]Problem{{Cause: "the running cluster uses IPv6, and spray manages IPv4 clusters only"}}}
	}
	p := s.newPass(o, false)
	c := p.cluster()
	p.checkUnbuilt()
	if err := p.tolerate(c); err != nil {
		return nil, err
	}
	c.Secrets = s.secretsWith(p.secrets)
	for key := range s.warnings {
		delete(p.warnings, key)
	}
	c.Warnings = p.warnings.lines()
	return c, nil
}

// hostReader pairs a host with the reader of its variables.
type hostReader struct {
	*reader
	*Host
}

func (p *pass) cluster() *Cluster {
	c := &Cluster{Release: p.release(p.seen.Components)}
	all := &reader{pass: p}
	var hosts []hostReader
	for _, m := range p.source.machines {
		if slices.Contains(p.seen.Without, m.Name) {
			continue
		}
		h := hostReader{p.hostReader(m.Name), &Host{Machine: m, Facts: p.seen.Facts[m.Name]}}
		h.addresses()
		hosts, c.Hosts = append(hosts, h), append(c.Hosts, h.Host)
		if m.ControlPlane {
			all.scopes = append(all.scopes, p.scope(m.Name, p.seen.Components))
		}
	}
	if !p.checkRoles(c) {
		return nil
	}
	checkAddresses(hosts)

	c.controlPlanes = c.ControlPlanes()
	c.Paths = c.controlPlanes[0].Paths
	for _, d := range []*variable[string]{configDir, manifestDir, certDir} {
		d.check(all) // one kubeadm configuration serves every control plane
	}
	c.Name = clusterName.get(all)
	c.Network = all.network(c)
	c.API = all.api(c)
	c.DNS = all.dns(c)
	all.plugin(c)
	c.KubeProxy = all.kubeProxy(c)
	c.Images = all.images(c.Release)
	c.ControlPlane = all.controlPlane(c)
	all.keepNodeRanges(c)
	c.Rollout = all.rollout(c)
	c.Local = all.local()
	c.StartTimeout = startTimeout.get(all)
	c.Addons = all.addons(c)
	c.Hooks = all.hooks(c)
	c.Backups = all.backups(c)
	c.Renewal = all.renewal(c)
	all.checkLive(c)
	all.checkTemplateVersions()

	p.settleUpstreams(&c.DNS, hosts)
	shared := all.shared(c)
	for _, h := range hosts {
		if h.Facts != nil || p.static {
			h.completeNetworked(shared)
			h.checkPorts(shared)
		}
	}
	checkMemberNames(hosts)
	return c
}

func (p *pass) componentsOf(host string) release.Components {
	if own, ok := p.seen.HostComponents[host]; ok {
		return own
	}
	return p.seen.Components
}

func (p *pass) hostReader(host string) *reader {
	return &reader{pass: p, host: host, scopes: []*scope{p.scope(host, p.componentsOf(host))}}
}

func (p *pass) release(components release.Components) release.Release {
	if known, ok := p.releases[components]; ok {
		return known
	}
	rel, err := release.For(components.Kubernetes)
	if err != nil {
		p.problems.add(Problem{Cause: err.Error()})
	}
	rel.Components = components
	p.releases[components] = rel
	return rel
}

// knowsVersion is false while an inventory without kube_version could still be for a cluster of any age.
func (p *pass) knowsVersion() bool {
	return !p.static || p.assumed || !p.source.versions.pins.Kubernetes.IsZero()
}

// suit reports the settings that do not suit the version.
func (r *reader) suit(found []release.Problem, involved ...*declaration) {
	for _, p := range found {
		switch {
		case !r.knowsVersion():
		case p.Fatal:
			r.refuse(p.Message, "", involved...)
		default:
			r.warn(p.Message, "", involved...)
		}
	}
}

// refuseRun reports what spray cannot build but can look at: check passes with a warning, and a run stops.
func (r *reader) refuseRun(cause, fix string, d *declaration) {
	if !r.static {
		r.refuse(cause, fix, d)
		return
	}
	r.warn(cause, fix, d)
	found := r.setting(d)
	r.source.noteUnmet(Problem{Origin: found.origin, Variable: found.name, Cause: cause, Fix: fix})
}
