// Package health has what `spray status` reports, and the checks that roles put together for their own parts.
package health

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/drift"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
)

// The components of findings, besides the names of static pods, timers and workloads.
const (
	ComponentAPI       = "api"
	ComponentAPIServer = release.APIServer
	ComponentBackup    = "backup"
	ComponentCerts     = "certificates"
	ComponentDNS       = "dns"
	ComponentDropIn    = "drop-in"
	ComponentEtcd      = "etcd"
	ComponentKubelet   = "kubelet"
	ComponentNode      = "node"
	ComponentRuntime   = "runtime"
	componentSSH       = "ssh"
)

// Exam holds the checks of one reachable host, and what they need.
type Exam struct {
	*survey.State
	Has  *survey.Host
	Node *corev1.Node
	// Cluster and Host are nil where the inventory does not fit the cluster.
	Cluster *spec.Cluster
	Host    *spec.Host

	// Report is the host's, for the checks to fill in.
	Report *HostReport

	// Units and DropIns ask the host once, for whichever check is first.
	Units   func() (UnitStates, error)
	DropIns func() ([]drift.DropIn, error)

	checks []check
	units  []steps.Unit
	pods   []StaticPod
}

type check struct {
	component string
	run       func(context.Context) ([]Finding, error)
}

// examiner is a role that has something to check on a host.
type examiner interface {
	// Examine adds the checks. It does not contact the host.
	Examine(*Exam)
}

// Check adds a check. All of a host's run at once.
func (e *Exam) Check(component string, run func(context.Context) ([]Finding, error)) {
	e.checks = append(e.checks, check{component, run})
}

// Examine returns the report on a host. c is nil where the inventory does not fit the cluster.
func Examine(ctx context.Context, r *survey.State, c *spec.Cluster, h *survey.Host) HostReport {
	node, member := r.Live.Nodes[h.NodeName], r.MemberOf(h.Machine)
	report := HostReport{Name: h.Name, Roles: roleNames(h.Machine), Reachable: h.Reachable(), DropIns: []string{}}
	report.Joined = (!h.IsNode() || node != nil && (h.Joined || !h.Reachable()) || h.Joined && r.Live.APIErr != nil) && (!h.EtcdMember || member != nil || h.EtcdData)
	report.Kubelet, report.APIServer = VersionText(r.Versions[h.Name].Kubelet), VersionText(r.Live.APIServers[h.Name])
	if member != nil || h.EtcdData {
		report.Etcd = &EtcdReport{Version: strings.TrimPrefix(VersionText(r.Versions[h.Name].Etcd), "v")}
		if member != nil {
			report.Etcd.Healthy, report.Etcd.Leader = member.Healthy(), member.Leader
		}
	}
	if node != nil {
		report.Ready, report.Kubelet, report.Cordoned = WhyNotReady(h, node) == nil, node.Status.NodeInfo.KubeletVersion, node.Spec.Unschedulable
		report.Node = vars.If(report.Ready, "Ready", "NotReady")
	}
	if h.IsNode() && r.Live.APIErr != nil {
		report.Node = "unknown"
	}
	switch {
	case h.Superseded():
		report.Reachable, report.Findings = true, []Finding{FromSentence(SeverityProblem, h.Name, ComponentEtcd, h.Err.Error())}
	case !h.Reachable():
		gone := Remedy{Advice: "bring it back, or if it is gone for good, take it out with `spray remove-node " + h.Name + "`"}
		if h.EtcdMember && member == nil && r.DeclaredDead(h.Machine) {
			gone.Advice = "it was declared dead, and must not start with its old data: wipe it and run `spray cluster`, or take it out with `spray remove-node " + h.Name + "`"
		}
		report.Findings = []Finding{Problem(h.Name, componentSSH, h.Name+" cannot be reached: "+h.WhyUnreachable(), gone)}
	case report.Joined:
		examine(ctx, r, c, h, &report)
	case r.Live.API != nil:
		report.Findings = []Finding{unjoined(r, h)}
	}
	return report
}

// WhyNotReady returns why a Node is not Ready, or nil. A status from before the host's last boot does not count as Ready.
func WhyNotReady(h *survey.Host, node *corev1.Node) error {
	err := kube.NodeReady(node)
	if err == nil && h.Reachable() && node.Status.NodeInfo.BootID != h.BootID {
		return errors.New("its kubelet has not reported since the host started")
	}
	return err
}

func unjoined(r *survey.State, h *survey.Host) Finding {
	if !r.LostNode(h) {
		return Problem(h.Name, ComponentNode, h.Name+" has not joined", Runs("spray scale", "%s adds it"))
	}
	// The new Node may have another range for its pods, which only flannel follows by itself.
	return Problem(h.Name, ComponentNode, h.Name+" has a kubelet, but the cluster has no Node for it",
		Runs("spray scale", "%s registers it again. If its pods then have no network, run `spray reboot "+h.Name+"`"))
}

// examine runs all checks of a host at once. One that finds nothing costs a round trip or two.
func examine(ctx context.Context, r *survey.State, c *spec.Cluster, has *survey.Host, report *HostReport) {
	e := &Exam{State: r, Report: report, Has: has, Node: r.Live.Nodes[has.NodeName]}
	if c != nil {
		if i := slices.IndexFunc(c.Hosts, func(h *spec.Host) bool { return h.Name == has.Name && h.Facts != nil }); i >= 0 {
			e.Cluster, e.Host = c, c.Hosts[i]
		}
	}
	e.Units = sync.OnceValues(func() (UnitStates, error) { return e.askUnits(ctx) })
	e.DropIns = sync.OnceValues(func() ([]drift.DropIn, error) {
		if e.Host == nil {
			return nil, nil
		}
		return drift.Foreign(ctx, has.Target, e.Cluster, e.Host)
	})
	for _, role := range spec.RolesWith[examiner](r.Source) {
		role.Examine(e)
	}
	const pods = "static pods"
	e.Check(pods, e.staticPods)
	// Causes come before what follows from them. Any other check comes last.
	lastFirst := []string{ComponentDNS, ComponentNode, pods, ComponentEtcd, ComponentKubelet, ComponentRuntime}
	slices.SortStableFunc(e.checks, func(a, b check) int {
		return slices.Index(lastFirst, b.component) - slices.Index(lastFirst, a.component)
	})
	report.Findings = slices.Concat(parallel.Map(0, e.checks, func(c check) []Finding {
		found, err := c.run(ctx)
		if err != nil { // what was not checked is not known to be healthy
			found = append(found, e.Problem(c.component, fmt.Sprintf("could not be checked (%s): %v", c.component, err), Remedy{}))
		}
		return found
	})...)
}

// Problem returns a problem of the host. text follows the host's name.
func (e *Exam) Problem(component, text string, remedy Remedy) Finding {
	return Problem(e.Has.Name, component, e.Has.Name+" "+text, remedy)
}

// Warning returns a warning about the host. text follows the host's name.
func (e *Exam) Warning(component, text string, remedy Remedy) Finding {
	return Warning(e.Has.Name, component, e.Has.Name+" "+text, remedy)
}

// Kubectl returns the command that runs kubectl on a control plane. The API must have answered.
func Kubectl(r *survey.State, args ...string) string {
	planes := r.Survey.Reachable(func(h *survey.Host) bool { return h.ControlPlane || h.APIServer != nil })
	h := planes[max(0, slices.IndexFunc(planes, func(h *survey.Host) bool { return !r.Live.APIServers[h.Name].IsZero() }))]
	return ExecOn(h.Name, append([]string{path.Join(h.Paths.Bin, "kubectl"), "--kubeconfig", path.Join(h.Paths.Config, "admin.conf")}, args...)...)
}

// StaticPod is a static pod that a host should be running.
type StaticPod struct {
	Name, Manifest string
	Probe          func(context.Context) error
	Log            func(context.Context) string
	// NeedsAPI says that it ends when it loses its API server, and so is not to blame while that is down.
	NeedsAPI bool
}

// Pod adds the check that a static pod has its manifest, and serves.
func (e *Exam) Pod(pod StaticPod) { e.pods = append(e.pods, pod) }

// ErrNotListening is a probe's answer where nothing takes its connection.
var ErrNotListening = errors.New("it does not listen")

func (e *Exam) staticPods(ctx context.Context) (found []Finding, _ error) {
	pods := e.pods
	if len(pods) == 0 {
		return nil, nil
	}
	var manifests []string
	for _, pod := range pods {
		manifests = append(manifests, pod.Manifest)
	}
	var present map[string]engine.Stamp
	var looking errgroup.Group
	looking.Go(func() (err error) { present, err = e.Has.Target.Stat(ctx, manifests...); return err })
	faults := parallel.Map(0, pods, func(pod StaticPod) error {
		ctx, cancel := context.WithTimeout(ctx, ProbeTimeout)
		defer cancel()
		return pod.Probe(ctx)
	})
	if err := looking.Wait(); err != nil {
		return nil, err
	}
	api := slices.IndexFunc(pods, func(pod StaticPod) bool { return pod.Name == release.APIServer })
	for i, pod := range pods {
		_, own := e.Has.Started[pod.Name]
		switch {
		case present[pod.Manifest] == "":
			remedy := Runs(ClusterCommand, "%s writes it again")
			if !own && e.Has.NotTakenOver() {
				remedy = Remedy{Advice: "put it back, or have `spray cluster` take the cluster over and write it"}
			}
			found = append(found, e.Problem(pod.Name, fmt.Sprintf("has no %s, since %s is gone", pod.Name, pod.Manifest), remedy))
		case faults[i] != nil && (!pod.NeedsAPI || api >= 0 && faults[api] == nil):
			found = append(found, e.PodProblem(ctx, pod, faults[i]))
		}
	}
	return found, nil
}

// PodProblem describes a static pod that does not serve.
func (e *Exam) PodProblem(ctx context.Context, pod StaticPod, fault error) Finding {
	name := pod.Name
	remedy := Remedy{Advice: "fix what its log names, and the kubelet starts it again within five minutes"}
	if _, own := e.Has.Started[name]; own {
		remedy = Runs(ClusterCommand, "%s puts back its files and starts it; any other cause that its log names must be mended first")
	}
	if name == release.APIServer && !e.Live.Etcd.HasQuorum() {
		remedy = Remedy{Advice: "it needs etcd"}
	}
	f := Problem(e.Has.Name, name, fmt.Sprintf("%s on %s does not serve: %v", name, e.Has.Name, fault), remedy)
	// One that has lost its lease in another host's restart, or its API server in a boot, is back within seconds.
	f.Log, f.Starting = CauseIn(pod.Log(ctx)), e.Live.APIErr == nil && name != release.APIServer
	return f
}
