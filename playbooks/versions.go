package playbooks

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// planeVersions returns the oldest and newest API server, or zeros where there is none yet.
func (r *run) planeVersions() (oldest, newest release.Version) {
	for _, v := range r.versions {
		oldest, newest = release.Older(oldest, v.APIServer), release.Newer(newest, v.APIServer)
	}
	return oldest, newest
}

// components returns the table's versions for a Kubernetes version, with the inventory's pins.
func (s *Session) components(kubernetes release.Version) (release.Components, error) {
	rel, err := release.For(kubernetes)
	rel, _ = rel.Pin(release.Pins(s.Source.Pins())) // the inventory's check has warned
	return rel.Components, err
}

// current returns the versions that keep the cluster as it is: only an upgrade moves a host's
// Kubernetes, or the line of its etcd or containerd. One that was taken over keeps its other programs too.
// A new host gets the cluster's.
func (r *run) current(without []string) (spec.Observed, error) {
	if err := r.requireKnownCluster(); err != nil {
		return spec.Observed{}, err
	}
	pins := r.Source.Pins()
	kubernetes, _ := r.planeVersions()
	components, err := r.components(cmp.Or(kubernetes, pins.Kubernetes, release.Default()))
	if err != nil {
		return spec.Observed{}, err
	}
	var etcd release.Version
	for _, v := range r.versions {
		etcd = release.Older(etcd, v.Etcd)
	}
	components.Etcd = keep(etcd, pins.Etcd, components.Etcd)
	components.CoreDNS = cmp.Or(pins.CoreDNS, r.live.CoreDNS, components.CoreDNS)

	o := r.observed(components, without)
	o.HostComponents = map[string]release.Components{}
	for name, v := range r.versions {
		own := components
		if !kubernetes.IsZero() && !v.Kubelet.IsZero() && v.Kubelet != kubernetes {
			if own, err = r.components(v.Kubelet); err != nil {
				return o, fmt.Errorf("%s: %w", name, err)
			}
		}
		own.Etcd, own.Containerd = keep(v.Etcd, pins.Etcd, components.Etcd), keep(v.Containerd, pins.Containerd, own.Containerd)
		kept := r.survey.Host(name).Kept
		own.Runc, own.Crictl, own.CNI = cmp.Or(pins.Runc, v.Runc, own.Runc), cmp.Or(pins.Crictl, v.Crictl, own.Crictl), cmp.Or(pins.CNI, v.CNI, own.CNI)
		own.Pause, own.Nginx = cmp.Or(pins.Pause, kept.Pause, own.Pause), cmp.Or(pins.Nginx, kept.Nginx, own.Nginx)
		if own != components {
			o.HostComponents[name] = own
		}
	}
	return o, nil
}

// requireKnownCluster fails if a cluster has served, but no file tells its version and settings any more. The inventory's could be stale.
func (r *run) requireKnownCluster() error {
	if oldest, _ := r.planeVersions(); !oldest.IsZero() || r.survey.Reviving || r.survey.Founding != nil || len(r.survey.MissingKeys()) > 0 {
		return nil
	}
	// Only an API server writes to etcd, whose first revision is 1.
	written := slices.ContainsFunc(r.live.Etcd.Members, func(m *etcdclient.Member) bool { return m.Revision > 1 })
	for _, h := range r.survey.Reachable(func(h *survey.Host) bool { return len(h.Keys.Cluster.Key) > 0 }) {
		if written || h.Started[release.APIServer] || h.Inherited("kubelet") {
			return fmt.Errorf("no control plane has the files that tell the cluster's version and address ranges, and spray does not guess those; put %s or %s back on %s",
				layout.ManifestFile(h.Paths, release.APIServer), layout.KubeadmConfigFile(h.Paths), h.Name)
		}
	}
	return nil
}

// keep returns the running version, unless nothing runs or a pin chooses another patch of its line.
func keep(running, pin, otherwise release.Version) release.Version {
	switch {
	case running.IsZero():
		return otherwise
	case !pin.IsZero() && pin.SameLine(running):
		return pin
	}
	return running
}

// staleVersion says that the inventory's kube_version is not what the cluster runs, or returns nil.
func (r *run) staleVersion() error {
	pinned := r.Source.Pins().Kubernetes
	oldest, newest := r.planeVersions()
	if pinned.IsZero() || oldest.IsZero() || pinned == oldest || pinned == newest {
		return nil
	}
	origin, _ := r.Source.KubeVersionOrigin()
	advice := fmt.Sprintf("write `kube_version: %s` there", oldest.Bare())
	if oldest.Before(pinned) {
		advice += fmt.Sprintf(", or run `spray upgrade --to %s`", pinned)
	}
	return fmt.Errorf("%s: kube_version is %s, but the cluster runs %s, and only an upgrade changes that; %s", origin, pinned, oldest, advice)
}

// warnOfVersions tells what a run that changes no version leaves as it is.
func (r *run) warnOfVersions(c *spec.Cluster) {
	oldest, newest := r.planeVersions()
	if oldest != newest {
		r.UI.Warn(fmt.Sprintf("the control plane is between %s and %s; finish with `spray upgrade --to %s`", oldest, newest, newest))
	}
	if warning := c.Release.EndOfLifeWarning(time.Now()); warning != "" && oldest.IsZero() {
		r.UI.Warn(warning)
	}
	pins := r.Source.Pins()
	for _, h := range c.Hosts {
		if h.Facts == nil {
			continue
		}
		if h.EtcdMember && !pins.Etcd.IsZero() && pins.Etcd != h.Release.Etcd || h.IsNode() && !pins.Containerd.IsZero() && pins.Containerd != h.Release.Containerd {
			r.UI.Warn(fmt.Sprintf("%s keeps its etcd and containerd, although another line is pinned; `spray upgrade --to %s` moves them", h.Name, newest))
			return
		}
	}
}
