// Package traffic checks that the pods of a new node reach those of another, and that a hop breaks neither
// pods' traffic nor DNS, where spray does not manage them all and so cannot await them.
package traffic

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/dns"
)

const (
	// workedMark lists the checks that a Node passed before a hop, until that hop is over.
	// So a rerun does not take what the hop has broken for the way it always was.
	workedMark = layout.MarkPrefix + "worked"

	checkAddress = "pod-address" // a new pod on the node gets an address
	checkReach   = "pod-reached" // another node reaches that pod
	checkDNS     = "dns"         // the cluster's DNS answers the node
)

var gateTraffic = graph.NewGate("traffic")

// Role checks each node as it joins, before a hop, after its own upgrade, and at the end.
type Role struct{ spec.NoVariables }

// checks returns the check of each node that the hop checks, by host.
func checks(g *graph.Builder) map[string]*nodeCheck {
	return graph.Shared(g, func() map[string]*nodeCheck {
		all, moves := map[string]*nodeCheck{}, g.Hop.ControlPlaneMoves || slices.ContainsFunc(g.Cluster.Nodes(), g.Hop.Moves)
		nodes := slices.DeleteFunc(g.Members(g.Cluster.Nodes()), func(h *spec.Host) bool { return g.Live.Nodes[h.NodeName] == nil })
		for i, h := range nodes {
			node := g.Live.Nodes[h.NodeName]
			recorded, begun := node.Annotations[workedMark]
			if !g.Selects(h.Name) || !begun && (!moves || dns.Runs(g.Cluster) || g.Skips(gateTraffic) || kube.NodeReady(node) != nil) {
				continue
			}
			c := &nodeCheck{Builder: g, host: h, worked: strings.Fields(recorded)}
			// Several, since one may be in the middle of its own upgrade.
			for next := 1; next < min(len(nodes), 4); next++ {
				c.peers = append(c.peers, g.Survey.Host(nodes[(i+next)%len(nodes)].Name))
			}
			all[h.Name] = c
		}
		return all
	})
}

// Upgrade adds the checks before and after the hop.
func (Role) Upgrade(g *graph.Builder) {
	for _, name := range slices.Sorted(maps.Keys(checks(g))) {
		c := checks(g)[name]
		var before []engine.Step
		switch node := g.Live.Nodes[c.host.NodeName]; {
		case !metav1.HasAnnotation(node.ObjectMeta, workedMark):
			record := c.editNode("note on the Node what works", func(n *corev1.Node) {
				metav1.SetMetaDataAnnotation(&n.ObjectMeta, workedMark, strings.Join(c.worked, " "))
			})
			before = graph.Do(bookkeeping("note whether pods' traffic and DNS work", c.measure), record)
		case !kube.CordonedBySpray(node) && !g.Interrupted(g.Survey.Host(name), "kubelet", "containerd"):
			before = graph.Do(c.verify(true))
		}
		g.Add(c.host, "upgrade/traffic-before", before...).After(graph.Staged).BeforeAll(graph.SnapshotTaken)
		forget := c.editNode("forget what worked before the hop", func(n *corev1.Node) { delete(n.Annotations, workedMark) })
		g.Add(c.host, "upgrade/traffic-after", c.verify(true), forget).AfterAll(graph.RolledOut)
	}
}

// UpgradeNode checks a node that has moved. While it is drained, the DNS may have nowhere else to run.
func (Role) UpgradeNode(g *graph.Builder, h *spec.Host, u *graph.Unit) {
	if c := checks(g)[h.Name]; c != nil && g.Hop.Moves(h) {
		u.Finish = append(u.Finish, c.verify(false))
	}
}

// nodeCheck holds what worked on one node before a hop.
type nodeCheck struct {
	*graph.Builder
	host   *spec.Host
	peers  []*survey.Host
	worked []string
}

func bookkeeping(summary string, apply func(context.Context, engine.Target) error) engine.Step {
	return graph.Always(engine.Change{Summary: summary, Kind: engine.Bookkeeping, Apply: apply})
}

// measure finds out which checks pass. One that fails is no reason to stop: the upgrade may be its cure.
func (t *nodeCheck) measure(ctx context.Context, host engine.Target) error {
	const podTimeout, answerTimeout = 45 * time.Second, 10 * time.Second
	t.worked = nil
	err := withTestPod(ctx, t.API, t.host, podTimeout, func(pod *corev1.Pod) error {
		t.worked = append(t.worked, checkAddress)
		if len(t.peers) == 0 {
			return nil
		}
		err := t.awaitReach(ctx, pod.Status.PodIP, answerTimeout)
		if err == nil {
			t.worked = append(t.worked, checkReach)
		}
		return err
	})
	if err != nil && ctx.Err() == nil {
		engine.Warn(ctx, fmt.Sprintf("pods' traffic fails its check beforehand, so this run is not held to that: %v", err))
	}
	if t.Cluster.DNS.ServiceIP.IsValid() && dns.Ask(ctx, host, t.Cluster) == nil {
		t.worked = append(t.worked, checkDNS)
	}
	return ctx.Err()
}

func (t *nodeCheck) awaitReach(ctx context.Context, address string, timeout time.Duration) error {
	return engine.Await(ctx, "another node to reach a new pod", timeout, func(ctx context.Context) error { return reachesPod(ctx, t.peers, address) })
}

// verify returns the step that fails unless all that worked works now. Without needsServer it asks the DNS only while that has a ready pod.
func (t *nodeCheck) verify(needsServer bool) engine.Step {
	return bookkeeping("check pods' traffic and DNS", func(ctx context.Context, host engine.Target) error {
		if t.Skips(gateTraffic) {
			return nil
		}
		err := t.verifyPods(ctx)
		if err == nil && slices.Contains(t.worked, checkDNS) && (needsServer || t.dnsHasPods(ctx)) {
			err = engine.Await(ctx, "the cluster's DNS", t.Cluster.StartTimeout, func(ctx context.Context) error { return dns.Ask(ctx, host, t.Cluster) })
		}
		if err != nil && ctx.Err() == nil {
			return fmt.Errorf("%w\nThis worked before the hop to %s. Repair the network plugin or the DNS, and run the same command again.\n(to go on regardless: --skip-gate %s)",
				err, t.Cluster.Release.Kubernetes, gateTraffic)
		}
		return err
	})
}

func (t *nodeCheck) verifyPods(ctx context.Context) error {
	if !slices.Contains(t.worked, checkAddress) {
		return nil
	}
	err := withTestPod(ctx, t.API, t.host, t.Cluster.StartTimeout, func(pod *corev1.Pod) error {
		if !slices.Contains(t.worked, checkReach) || len(t.peers) == 0 {
			return nil
		}
		return t.awaitReach(ctx, pod.Status.PodIP, t.Cluster.StartTimeout)
	})
	if errors.Is(err, errNoTestPod) && ctx.Err() == nil {
		engine.Warn(ctx, fmt.Sprintf("pods' traffic is not checked: %v", err))
		return nil
	}
	return err
}

// dnsHasPods reports whether the DNS's Service has a ready pod. It says yes where it cannot tell.
func (t *nodeCheck) dnsHasPods(ctx context.Context) bool {
	for _, name := range []string{"coredns", "kube-dns"} {
		if endpoints, err := t.API.CoreV1().Endpoints(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{}); err == nil {
			return len(endpoints.Subsets) > 0 && len(endpoints.Subsets[0].Addresses) > 0
		}
	}
	return true
}

// editNode returns a step that edits the Node. It does so only when it is applied, since the edit depends on earlier steps.
func (t *nodeCheck) editNode(summary string, edit func(*corev1.Node)) engine.Step {
	return bookkeeping(summary, func(ctx context.Context, _ engine.Target) error { return t.API.UpdateNode(ctx, t.host.NodeName, edit) })
}

// reachesPod returns nil if one of the hosts gets an answer from a test pod's address. Nothing listens there, so the answer is a refusal.
func reachesPod(ctx context.Context, hosts []*survey.Host, address string) error {
	var failures []string
	for _, h := range hosts {
		ctx, cancel := context.WithTimeout(ctx, 3*time.Second)
		conn, err := h.Target.Dial(ctx, net.JoinHostPort(address, "9"))
		cancel()
		if err == nil {
			_ = conn.Close() // nothing was sent
			return nil
		}
		// The error is the words of the host's sshd.
		if strings.Contains(strings.ToLower(err.Error()), "connection refused") {
			return nil
		}
		failures = append(failures, err.Error())
	}
	return errors.New(strings.Join(failures, "; "))
}
