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

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/drift"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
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

// Exam is one look at a reachable host.
type Exam struct {
	*survey.State
	Has  *survey.Host
	Node *corev1.Node
	// Cluster and h are nil where the inventory does not fit the cluster.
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

// Examiner is a role that has something to check on a host.
type Examiner interface {
	// Examine adds the checks. It does not contact the host.
	Examine(*Exam)
}

// Check adds a check. All of a host's run at once.
func (e *Exam) Check(component string, run func(context.Context) ([]Finding, error)) {
	e.checks = append(e.checks, check{component, run})
}

// Examine reports on a host. c is nil where the inventory does not fit the cluster.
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
	}
	report.Node = nodeState(h.IsNode() && r.Live.APIErr != nil, node != nil, report.Ready)
	switch {
	case h.Superseded():
		report.Reachable, report.Findings = true, []Finding{Worded(SeverityProblem, h.Name, ComponentEtcd, h.Err.Error())}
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

// WhyNotReady does not believe a Node that has not heard of its host's last boot.
func WhyNotReady(h *survey.Host, node *corev1.Node) error {
	err := kube.NodeReady(node)
	if err == nil && h.Reachable() && node.Status.NodeInfo.BootID != h.BootID {
		return errors.New("its kubelet has not reported since the host started")
	}
	return err
}

func unjoined(r *survey.State, h *survey.Host) Finding {
	if !h.Joined || r.Live.Nodes[h.NodeName] != nil || r.Live.APIErr != nil || !h.Started["kubelet"] && !h.Inherited("kubelet") {
		return Problem(h.Name, ComponentNode, h.Name+" has not joined", Runs("spray scale", "%s adds it"))
	}
	// A kubelet registers once, when it starts. The new Node has another range for its pods, which only a boot clears from the host.
	again := ExecOn(h.Name, "systemctl", "restart", "kubelet") + " && spray scale && spray reboot " + h.Name
	return Problem(h.Name, ComponentNode, h.Name+" has a kubelet, but the cluster has no Node for it", Runs(again, "%s registers it again"))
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
	for _, role := range spec.RolesWith[Examiner](r.Source) {
		role.Examine(e)
	}
	e.Check("static pods", e.staticPods)
	report.Findings = slices.Concat(parallel.Map(0, e.checks, func(c check) []Finding {
		found, err := c.run(ctx)
		if err != nil { // what was not checked is not known to be healthy
			found = append(found, e.Problem(c.component, fmt.Sprintf("could not be checked (%s): %v", c.component, err), Remedy{}))
		}
		return found
	})...)
}

// Problem and warning take what is said of the host, after its name.
func (e *Exam) Problem(component, text string, way Remedy) Finding {
	return Problem(e.Has.Name, component, e.Has.Name+" "+text, way)
}

func (e *Exam) Warning(component, text string, way Remedy) Finding {
	return Warning(e.Has.Name, component, e.Has.Name+" "+text, way)
}

// Kubectl returns the command that runs it on a control plane. The API must have answered.
func Kubectl(r *survey.State, args ...string) string {
	planes := r.Survey.Reachable(func(h *survey.Host) bool { return h.ControlPlane || h.APIServer != nil })
	h := planes[max(0, slices.IndexFunc(planes, func(h *survey.Host) bool { return !r.Live.APIServers[h.Name].IsZero() }))]
	return ExecOn(h.Name, append([]string{path.Join(h.Paths.Bin, "kubectl"), "--kubeconfig", path.Join(h.Paths.Config, "admin.conf")}, args...)...)
}
