package playbooks

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/drift"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// The components of findings, besides the names of static pods, timers and workloads.
const (
	componentAPI       = "api"
	componentAPIServer = release.APIServer
	componentBackup    = "backup"
	componentCerts     = "certificates"
	componentDNS       = "dns"
	componentDropIn    = "drop-in"
	componentEtcd      = "etcd"
	componentKubelet   = "kubelet"
	componentNode      = "node"
	componentRuntime   = "runtime"
	componentSSH       = "ssh"
)

func isPlane(h *survey.Host) bool { return h.ControlPlane }

// hasBegun reports whether the host has been given any part of a cluster to run.
func hasBegun(h *survey.Host) bool { return h.Joined || h.EtcdData }

// examination is one look at a reachable host.
type examination struct {
	*run
	has  *survey.Host
	node *corev1.Node
	// c and h are nil where the inventory does not fit the cluster.
	c *spec.Cluster
	h *spec.Host

	// These are asked once, by whichever check is first.
	units   func() (unitStates, error)
	dropIns func() ([]drift.DropIn, error)
}

func (r *run) hostReport(ctx context.Context, c *spec.Cluster, h *survey.Host) HostReport {
	node, member := r.live.Nodes[h.NodeName], r.memberOf(h.Machine)
	report := HostReport{Name: h.Name, Roles: roles(h.Machine), Reachable: h.Reachable(), DropIns: []string{}}
	report.Joined = (!h.IsNode() || node != nil && (h.Joined || !h.Reachable()) || h.Joined && r.live.APIErr != nil) && (!h.EtcdMember || member != nil || h.EtcdData)
	report.Kubelet, report.APIServer = versionText(r.versions[h.Name].Kubelet), versionText(r.live.APIServers[h.Name])
	if member != nil || h.EtcdData {
		report.Etcd = &EtcdReport{Version: strings.TrimPrefix(versionText(r.versions[h.Name].Etcd), "v")}
		if member != nil {
			report.Etcd.Healthy, report.Etcd.Leader = member.Healthy(), member.Leader
		}
	}
	if node != nil {
		report.Ready, report.Kubelet, report.Cordoned = whyNotReady(h, node) == nil, node.Status.NodeInfo.KubeletVersion, node.Spec.Unschedulable
	}
	report.Node = nodeState(h.IsNode() && r.live.APIErr != nil, node != nil, report.Ready)
	switch {
	case h.Superseded():
		report.Reachable, report.findings = true, []Finding{worded(severityProblem, h.Name, componentEtcd, h.Err.Error())}
	case !h.Reachable():
		gone := remedy{advice: "bring it back, or if it is gone for good, take it out with `spray remove-node " + h.Name + "`"}
		if h.EtcdMember && member == nil && r.declaredDead(h.Machine) {
			gone.advice = "it was declared dead, and must not start with its old data: wipe it and run `spray cluster`, or take it out with `spray remove-node " + h.Name + "`"
		}
		report.findings = []Finding{problemOf(h.Name, componentSSH, h.Name+" cannot be reached: "+h.WhyUnreachable(), gone)}
	case report.Joined:
		r.examine(ctx, c, h, &report)
	case r.live.API != nil:
		report.findings = []Finding{r.unjoined(h)}
	}
	return report
}

// whyNotReady does not believe a Node that has not heard of its host's last boot.
func whyNotReady(h *survey.Host, node *corev1.Node) error {
	err := kube.NodeReady(node)
	if err == nil && h.Reachable() && node.Status.NodeInfo.BootID != h.BootID {
		return errors.New("its kubelet has not reported since the host started")
	}
	return err
}

func (r *run) unjoined(h *survey.Host) Finding {
	if !h.Joined || r.live.Nodes[h.NodeName] != nil || r.live.APIErr != nil || !h.Started["kubelet"] && !h.Inherited("kubelet") {
		return problemOf(h.Name, componentNode, h.Name+" has not joined", runs("spray scale", "%s adds it"))
	}
	// A kubelet registers once, when it starts. The new Node has another range for its pods, which only a boot clears from the host.
	again := execOn(h.Name, "systemctl", "restart", "kubelet") + " && spray scale && spray reboot " + h.Name
	return problemOf(h.Name, componentNode, h.Name+" has a kubelet, but the cluster has no Node for it", runs(again, "%s registers it again"))
}

// examine runs all checks of a host at once. One that finds nothing costs a round trip or two.
func (r *run) examine(ctx context.Context, c *spec.Cluster, has *survey.Host, report *HostReport) {
	e := &examination{run: r, has: has, node: r.live.Nodes[has.NodeName]}
	if c != nil {
		if i := slices.IndexFunc(c.Hosts, func(h *spec.Host) bool { return h.Name == has.Name && h.Facts != nil }); i >= 0 {
			e.c, e.h = c, c.Hosts[i]
		}
	}
	e.units = sync.OnceValues(func() (unitStates, error) { return e.askUnits(ctx) })
	e.dropIns = sync.OnceValues(func() ([]drift.DropIn, error) {
		if e.h == nil {
			return nil, nil
		}
		return drift.Foreign(ctx, has.Target, e.c, e.h)
	})
	checks := []struct {
		component string
		check     func(context.Context) ([]Finding, error)
	}{
		{componentKubelet, e.services},
		{componentEtcd, e.member},
		{"static pods", e.staticPods},
		{componentNode, e.nodeFindings},
		{"timers", e.timers},
		{componentBackup, func(ctx context.Context) ([]Finding, error) { return e.backups(ctx, report) }},
		{componentCerts, func(ctx context.Context) ([]Finding, error) { return e.certificates(ctx, report) }},
		{componentDropIn, func(context.Context) ([]Finding, error) { return e.foreignDropIns(report) }},
	}
	found := make([][]Finding, len(checks))
	var wg sync.WaitGroup
	for i, c := range checks {
		wg.Go(func() {
			var err error
			if found[i], err = c.check(ctx); err != nil { // what was not checked is not known to be healthy
				found[i] = append(found[i], e.problem(c.component, fmt.Sprintf("could not be checked (%s): %v", c.component, err), remedy{}))
			}
		})
	}
	wg.Wait()
	report.findings = slices.Concat(found...)
}

// problem and warning take what is said of the host, after its name.
func (e *examination) problem(component, text string, way remedy) Finding {
	return problemOf(e.has.Name, component, e.has.Name+" "+text, way)
}

func (e *examination) warning(component, text string, way remedy) Finding {
	return warningOf(e.has.Name, component, e.has.Name+" "+text, way)
}

// kubectl returns the command that runs it on a control plane. The API must have answered.
func (r *run) kubectl(args ...string) string {
	planes := r.survey.Reachable(func(h *survey.Host) bool { return h.ControlPlane || h.APIServer != nil })
	h := planes[max(0, slices.IndexFunc(planes, func(h *survey.Host) bool { return !r.live.APIServers[h.Name].IsZero() }))]
	return execOn(h.Name, append([]string{path.Join(h.Paths.Bin, "kubectl"), "--kubeconfig", path.Join(h.Paths.Config, "admin.conf")}, args...)...)
}

// certificates leaves out those on which the cluster does not depend, which `certs check` has.
func (e *examination) certificates(ctx context.Context, report *HostReport) (found []Finding, _ error) {
	held, err := e.has.Certificates(ctx)
	held = slices.DeleteFunc(held, func(c survey.Held) bool { return c.Use == survey.UseOther || c.Use == survey.UseKubeletServing })
	judged := judgeCerts(e.has.Name, held, nil, nil)
	for _, c := range judged.Certificates {
		if report.CertificateDays == nil || c.Days < *report.CertificateDays {
			report.CertificateDays = new(c.Days)
		}
	}
	for _, sentence := range judged.Problems {
		found = append(found, worded(severityProblem, e.has.Name, componentCerts, sentence))
	}
	for _, sentence := range judged.Warnings {
		found = append(found, worded(severityWarning, e.has.Name, componentCerts, sentence))
	}
	return found, err
}

func (e *examination) foreignDropIns(report *HostReport) (found []Finding, _ error) {
	dropIns, err := e.dropIns()
	for _, d := range dropIns {
		report.DropIns = append(report.DropIns, d.Path)
		found = append(found, e.warning(componentDropIn, "differs from the inventory by "+d.String(), remedy{d.Remedy(e.has.Name), d.Advice(e.has.Name)}))
	}
	return found, err
}

func roles(m spec.Machine) []string {
	var roles []string
	for role, has := range map[string]bool{"control-plane": m.ControlPlane, "etcd": m.EtcdMember, "worker": m.Worker} {
		if has {
			roles = append(roles, role)
		}
	}
	slices.Sort(roles)
	return roles
}
