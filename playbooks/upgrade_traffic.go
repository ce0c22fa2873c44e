package playbooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/network"
)

const (
	gateTraffic = "traffic"

	trafficBefore = "upgrade/traffic-before"
	trafficAfter  = "upgrade/traffic-after"

	// workedMark lists the checks that a Node passed before a hop, until that hop is over.
	// So a rerun does not take what the hop has broken for the way it always was.
	workedMark = layout.MarkPrefix + "worked"

	checkAddress = "pod-address" // a new pod on the node gets an address
	checkReach   = "pod-reached" // another node reaches that pod
	checkDNS     = "dns"         // the cluster's DNS answers the node
)

// guardTraffic makes a hop keep what worked of pods' traffic and DNS, where those are not all spray's and so not awaited.
// Each node is checked before the hop, after its own upgrade, and at the end.
func (b *builder) guardTraffic(h *hop) {
	moves := h.ControlPlaneMoves || slices.ContainsFunc(h.c.Nodes(), func(host *spec.Host) bool { return h.nodes[host.Name].Moves() })
	nodes := slices.DeleteFunc(b.members(h.c.Nodes()), func(host *spec.Host) bool { return b.live.Nodes[host.NodeName] == nil })
	checks := map[string]*trafficCheck{}
	for i, host := range nodes {
		node := b.live.Nodes[host.NodeName]
		recorded, begun := node.Annotations[workedMark]
		if !b.selects(host.Name) || !begun && (!moves || runsDNS(h.c) || b.skips(gateTraffic) || kube.NodeReady(node) != nil) {
			continue
		}
		c := &trafficCheck{builder: b, host: host, worked: strings.Fields(recorded)}
		// Several, since one may be in the middle of its own upgrade.
		for next := 1; next < min(len(nodes), 4); next++ {
			c.peers = append(c.peers, b.survey.Host(nodes[(i+next)%len(nodes)].Name))
		}
		var before []engine.Step
		switch {
		case !begun:
			before = do(c.step("note whether pods' traffic and DNS work", c.measure), c.record())
		case !kube.CordonedBySpray(node) && !b.atWork(b.survey.Host(host.Name), "kubelet", "containerd"):
			before = do(c.verify(true))
		}
		b.add(trafficBefore, host.Name, "", before, engine.After(upgradeStage))
		b.add(trafficAfter, host.Name, "", do(c.verify(true), c.forget()), engine.AfterAll(addonsRollout))
		checks[host.Name] = c
	}
	if len(checks) == 0 {
		return
	}
	b.amend(upgradeSnapshot, func(n *engine.Node) { n.Needs = append(n.Needs, engine.AfterAll(trafficBefore)) })
	b.amend(upgradeNode, func(n *engine.Node) {
		if c := checks[n.Host]; c != nil && h.nodes[n.Host].Moves() {
			// While the node is drained, the DNS may have nowhere else to run.
			n.Steps = append(n.Steps, c.verify(false))
		}
	})
}

// trafficCheck holds what worked on one node before a hop.
type trafficCheck struct {
	*builder
	host   *spec.Host
	peers  []*survey.Host
	worked []string
}

func (t *trafficCheck) step(summary string, apply func(context.Context, engine.Target) error) engine.Step {
	return engine.StepFunc(func(context.Context, engine.Observer) ([]engine.Change, error) {
		return []engine.Change{{Summary: summary, Kind: engine.Bookkeeping, Apply: apply}}, nil
	})
}

// measure finds out which checks pass. One that fails is no reason to stop: the upgrade may be its cure.
func (t *trafficCheck) measure(ctx context.Context, host engine.Target) error {
	const podPatience, answerPatience = 45 * time.Second, 10 * time.Second
	t.worked = nil
	err := network.TestPod(ctx, t.api, t.host, podPatience, func(address string) error {
		t.worked = append(t.worked, checkAddress)
		if len(t.peers) == 0 {
			return nil
		}
		err := t.awaitReach(ctx, address, answerPatience)
		if err == nil {
			t.worked = append(t.worked, checkReach)
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		engine.Warn(ctx, fmt.Sprintf("pods' traffic fails its check before the hop, so the hop is not held to that: %v", err))
	}
	if t.c.DNS.ServiceIP.IsValid() && dns.Ask(ctx, host, t.c) == nil {
		t.worked = append(t.worked, checkDNS)
	}
	return ctx.Err()
}

func (t *trafficCheck) awaitReach(ctx context.Context, address string, timeout time.Duration) error {
	return engine.Await(ctx, "another node to reach a new pod", timeout, func(ctx context.Context) error { return network.ReachesPod(ctx, t.peers, address) })
}

// verify returns the step that fails unless all that worked works now. Without needsServer it asks the DNS only while that has a ready pod.
func (t *trafficCheck) verify(needsServer bool) engine.Step {
	return t.step("check pods' traffic and DNS", func(ctx context.Context, host engine.Target) error {
		if t.skips(gateTraffic) {
			return nil
		}
		err := t.verifyPods(ctx)
		if err == nil && slices.Contains(t.worked, checkDNS) && (needsServer || t.dnsHasPods(ctx)) {
			err = engine.Await(ctx, "the cluster's DNS", t.c.StartTimeout, func(ctx context.Context) error { return dns.Ask(ctx, host, t.c) })
		}
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("%w\nThis worked before the hop to %s. Repair the network plugin or the DNS, and run the same command again.\n(to go on regardless: --skip-gate %s)",
				err, t.c.Release.Kubernetes, gateTraffic)
		}
		return err
	})
}

func (t *trafficCheck) verifyPods(ctx context.Context) error {
	if !slices.Contains(t.worked, checkAddress) {
		return nil
	}
	err := network.TestPod(ctx, t.api, t.host, t.c.StartTimeout, func(address string) error {
		if !slices.Contains(t.worked, checkReach) || len(t.peers) == 0 {
			return nil
		}
		return t.awaitReach(ctx, address, t.c.StartTimeout)
	})
	if errors.Is(err, network.ErrNoTestPod) && ctx.Err() == nil {
		engine.Warn(ctx, fmt.Sprintf("pods' traffic is not checked: %v", err))
		return nil
	}
	return err
}

// dnsHasPods reports whether the DNS's Service has a ready pod. It says yes where it cannot tell.
func (t *trafficCheck) dnsHasPods(ctx context.Context) bool {
	for _, name := range []string{"coredns", "kube-dns"} {
		if endpoints, err := t.api.CoreV1().Endpoints(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{}); err == nil {
			return len(endpoints.Subsets) > 0 && len(endpoints.Subsets[0].Addresses) > 0
		}
	}
	return true
}

func (t *trafficCheck) record() engine.Step {
	return t.editNode("note on the Node what works", func(n *corev1.Node) {
		metav1.SetMetaDataAnnotation(&n.ObjectMeta, workedMark, strings.Join(t.worked, " "))
	})
}

func (t *trafficCheck) forget() engine.Step {
	return t.editNode("forget what worked before the hop", func(n *corev1.Node) { delete(n.Annotations, workedMark) })
}

// editNode plans the edit only when its turn has come, since it depends on the steps before it.
func (t *trafficCheck) editNode(summary string, edit func(*corev1.Node)) engine.Step {
	return t.step(summary, func(ctx context.Context, _ engine.Target) error { return t.api.UpdateNode(ctx, t.host.NodeName, edit) })
}
