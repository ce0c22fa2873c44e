package playbooks

import (
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/suggest"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/ui"
)

// kubesprayTags pass whether or not a step has them, so that a command line that worked there works here.
var kubesprayTags = strings.Fields(`all always
	bootstrap_os bootstrap-os system-packages preinstall asserts facts resolvconf download upload
	container-engine containerd crio docker etcd etcd-secrets
	node kubelet nginx haproxy kube-vip control-plane master kubeadm kube-proxy client cluster-roles node-label node-taint
	network calico cilium flannel weave kube-router multus policy-controller apps coredns nodelocaldns helm metrics_server metallb
	ingress-controller cert-manager external-provisioner local-path-provisioner
	upgrade pre-upgrade post-upgrade pre-remove post-remove reset`)

// CheckTags refuses a tag that is neither Kubespray's nor one of this inventory's steps. It contacts no host.
func CheckTags(source *spec.Source, tags []string) error {
	others := slices.DeleteFunc(slices.Clone(tags), func(tag string) bool { return slices.Contains(kubesprayTags, tag) })
	if len(others) == 0 {
		return nil
	}
	own, err := installTags(source)
	if err != nil {
		return err
	}
	var faults []error
	for _, tag := range others {
		if slices.Contains(own, tag) {
			continue
		}
		advice := "with this inventory the tags are " + strings.Join(own, ", ")
		if meant := suggest.Nearest(tag, slices.Values(slices.Concat(own, kubesprayTags))); meant != "" {
			advice = "did you mean " + meant + "?"
		}
		faults = append(faults, spec.Usage(fmt.Errorf("there is no tag %q; %s", tag, advice)))
	}
	return errors.Join(faults...)
}

// installTags returns the tags of the graph that would install the inventory on blank hosts.
func installTags(source *spec.Source) (_ []string, err error) {
	s := &run.Session{Request: survey.Request{Source: source}, Console: run.Console{UI: ui.New(io.Discard, io.Discard, ui.Options{}), Redactor: &ui.Redactor{}}}
	defer func() { err = errors.Join(err, s.UI.Close()) }()
	r, c := s.NewRun(), source.Outline()
	r.Survey.Connect = func(spec.Machine) engine.Conn { return nil }
	r.Live = &survey.Live{Etcd: &etcdclient.State{}}
	for _, h := range c.Hosts {
		h.Facts, h.IP, h.AccessIP = &facts.Facts{}, netip.IPv4Unspecified(), netip.IPv4Unspecified()
		r.Survey.AddFailed(h.Machine, nil)
		r.Survey.Host(h.Name).Facts = h.Facts
	}
	if err := prepareNewCluster(r.State, c); err != nil {
		return nil, err
	}
	nodes, err := ClusterGraph(r, c)
	var g engine.Graph
	g.Add(nodes...)
	return g.Tags(), err
}
