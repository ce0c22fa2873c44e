package survey

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// Observed returns what the survey adds to the inventory, with the given versions.
func (r *State) Observed(components release.Components, without []string) spec.Observed {
	o := spec.Observed{
		Facts: map[string]*facts.Facts{}, Addresses: map[string]netip.Addr{}, IPv6Addresses: map[string]netip.Addr{}, Runtimes: map[string][]spec.Runtime{},
		Components: components, Live: r.Live.Settings, Without: slices.Concat(without, r.leftOut()), KubeletFlags: map[string][]string{},
		Kept: map[string]spec.Kept{}, EveryNode: r.everyNode && len(r.Dropped) == 0,
		Defaults: r.Defaults(), KubeletsSigned: r.kubeletsSigned(),
	}
	for _, m := range r.Source.Machines() {
		if h := r.Survey.Host(m.Name); h.Reachable() && !slices.Contains(r.Dropped, m.Name) {
			o.Facts[m.Name], o.Runtimes[m.Name] = h.Facts, h.Runtimes
			o.KubeletFlags[m.Name], o.Kept[m.Name] = h.KeptFlags, h.Kept
		}
		if node := r.Live.Nodes[m.NodeName]; node != nil && kube.NodeAddress(node).IsValid() {
			o.Addresses[m.Name] = kube.NodeAddress(node)
			if ip := kube.NodeIPv6(node); ip.IsValid() {
				o.IPv6Addresses[m.Name] = ip
			}
		} else if member := r.MemberOf(m); member != nil && member.Address().IsValid() {
			o.Addresses[m.Name] = member.Address()
		}
	}
	return o
}

// Components returns the table's versions for a Kubernetes version, with the inventory's pins.
func (r *Request) Components(kubernetes release.Version) (release.Components, error) {
	rel, err := r.Source.Versions.Stock.For(kubernetes)
	rel, _ = rel.Pin(release.Pins(r.Source.Pins())) // the inventory's check has warned
	return rel.Components, err
}

// PlaneVersions returns the oldest and newest API server, or zeros where there is none yet.
func (r *State) PlaneVersions() (oldest, newest release.Version) {
	for _, v := range r.Versions {
		oldest, newest = release.Older(oldest, v.APIServer), release.Newer(newest, v.APIServer)
	}
	return oldest, newest
}

// Current returns the versions that keep the cluster as it is: only an upgrade moves a host's
// Kubernetes, or the line of its etcd or containerd. One that was taken over keeps its other programs too.
// Only a pin lowers runc. A new host gets the cluster's.
func (r *State) Current(without []string) (spec.Observed, error) {
	if err := r.requireKnownCluster(); err != nil {
		return spec.Observed{}, err
	}
	pins := r.Source.Pins()
	kubernetes, _ := r.PlaneVersions()
	components, err := r.Components(cmp.Or(kubernetes, pins.Kubernetes, r.Source.Versions.Stock.Default()))
	if err != nil {
		return spec.Observed{}, err
	}
	var etcd release.Version
	for _, v := range r.Versions {
		etcd = release.Older(etcd, v.Etcd)
	}
	components.Etcd = keepVersion(etcd, pins.Etcd, components.Etcd)
	components.CoreDNS = cmp.Or(pins.CoreDNS, r.Live.CoreDNS, components.CoreDNS)

	o := r.Observed(components, without)
	o.HostComponents = map[string]release.Components{}
	for name, v := range r.Versions {
		own := components
		if !kubernetes.IsZero() && !v.Kubelet.IsZero() && v.Kubelet != kubernetes {
			if own, err = r.Components(v.Kubelet); err != nil {
				return o, fmt.Errorf("%s: %w", name, err)
			}
		}
		own.Etcd, own.Containerd = keepVersion(v.Etcd, pins.Etcd, components.Etcd), keepVersion(v.Containerd, pins.Containerd, own.Containerd)
		kept := r.Survey.Host(name).Kept
		own.Runc = cmp.Or(pins.Runc, kept.Programs["runc"], release.Newer(v.Runc, own.Runc))
		own.Crictl, own.CNI = cmp.Or(pins.Crictl, v.Crictl, own.Crictl), cmp.Or(pins.CNI, v.CNI, own.CNI)
		own.Pause, own.Nginx = cmp.Or(pins.Pause, kept.Pause, own.Pause), cmp.Or(pins.Nginx, kept.Nginx, own.Nginx)
		if own != components {
			o.HostComponents[name] = own
		}
	}
	return o, nil
}

// requireKnownCluster fails if a cluster has served, but no file tells its version and settings any more. The inventory's could be stale.
func (r *State) requireKnownCluster() error {
	if oldest, _ := r.PlaneVersions(); !oldest.IsZero() || r.Survey.Recovering || r.Survey.Founding != nil || len(r.Survey.MissingKeys()) > 0 {
		return nil
	}
	// Only an API server writes to etcd, whose first revision is 1.
	written := slices.ContainsFunc(r.Live.Etcd.Members, func(m *etcdclient.Member) bool { return m.Revision > 1 })
	for _, h := range r.Survey.Reachable(func(h *Host) bool { return len(h.Keys.Cluster.Key) > 0 }) {
		if written || h.Started[release.APIServer] || h.Inherited("kubelet") {
			return fmt.Errorf("no control plane has the files that tell the cluster's version and address ranges, and spray does not guess those; put %s or %s back on %s",
				layout.ManifestFile(h.Paths, release.APIServer), layout.KubeadmConfigFile(h.Paths), h.Name)
		}
	}
	return nil
}

// keepVersion returns the running version, unless nothing runs or a pin chooses another patch of its line.
func keepVersion(running, pin, otherwise release.Version) release.Version {
	switch {
	case running.IsZero():
		return otherwise
	case !pin.IsZero() && pin.SameLine(running):
		return pin
	}
	return running
}

// StaleVersion returns an error if the inventory's kube_version is not what the cluster runs.
func (r *State) StaleVersion() error {
	pinned := r.Source.Pins().Kubernetes
	oldest, newest := r.PlaneVersions()
	if pinned.IsZero() || oldest.IsZero() || pinned == oldest || pinned == newest || r.Source.Versions.AnyPatch && pinned.SameLine(oldest) && pinned.Before(oldest) {
		return nil
	}
	origin, _ := r.Source.KubeVersionOrigin()
	advice := fmt.Sprintf("write `kube_version: %s` there", oldest.Bare())
	if oldest.Before(pinned) {
		advice += fmt.Sprintf(", or run `spray upgrade --to %s`", pinned)
	}
	return fmt.Errorf("%s: kube_version is %s, but the cluster runs %s, and only an upgrade changes that; %s", origin, pinned, oldest, advice)
}

// WarnOfVersions warns of an unfinished upgrade, of installing a release at its end of life, and of pins that only an upgrade applies.
func (r *State) WarnOfVersions(c *spec.Cluster) {
	oldest, newest := r.PlaneVersions()
	if oldest != newest {
		r.Warn(fmt.Sprintf("the control plane is between %s and %s; finish with `spray upgrade --to %s`", oldest, newest, newest))
	}
	if warning := c.Release.EndOfLifeWarning(time.Now()); warning != "" && oldest.IsZero() {
		r.Warn(warning)
	}
	pins := r.Source.Pins()
	for _, h := range spec.Surveyed(c.Hosts) {
		if h.EtcdMember && !pins.Etcd.IsZero() && pins.Etcd != h.Release.Etcd || h.IsNode() && !pins.Containerd.IsZero() && pins.Containerd != h.Release.Containerd {
			r.Warn(fmt.Sprintf("%s keeps its etcd and containerd, although another line is pinned; `spray upgrade --to %s` moves them", h.Name, newest))
			return
		}
	}
}
