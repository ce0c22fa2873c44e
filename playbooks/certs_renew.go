package playbooks

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/roles/certs"
	"github.com/spray/spray/roles/client"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
)

// renewers lists the roles that have certificates. Each only waits for the one before, however that ended,
// since a cluster that has lost a member for good needs its other certificates all the more.
var renewers = []graph.Renewer{etcd.Role{}, controlplane.Role{}, kubelet.Role{}, client.Role{}}

// RenewCerts issues the cluster's certificates again from its CAs, over SSH alone. It spares
// those that a new one would not outlast by a day, unless force is set; so a killed run carries on.
func RenewCerts(ctx context.Context, s *run.Session, force bool) (*engine.Recap, error) {
	var renewal pki.Renewal
	if force {
		renewal.Force = &pki.Issued{}
	}
	return s.Change(ctx, func(ctx context.Context, r *run.Run) error {
		if err := r.RefuseTags("certs renew"); err != nil {
			return err
		}
		err := r.Open(ctx, r.Machines(r.Selected))
		r.ReportUnreachable()
		if err != nil {
			return err
		}
		if err := r.RequireClusterAndCore(); err != nil {
			return err
		}
		if err := certs.CheckCAs(r.State); err != nil {
			return err
		}
		if err := certs.CheckRestartable(r.State); err != nil {
			return err
		}
		replaced, err := replaceExpired(ctx, r, renewal)
		if err != nil {
			return err
		}
		g, err := renewalGraph(r, renewal)
		if err != nil {
			return err
		}
		for _, role := range renewers {
			role.Renew(g)
		}
		if err := checkSettings(ctx, r, g.Build(), replaced); err != nil {
			return err
		}
		if err := r.ConfirmRestarts(ctx, g.Build()); err != nil {
			return err
		}
		err = r.Execute(ctx, g.Build(), r.Options())
		switch {
		case err != nil || r.DryRun || r.Recap.Err() != nil && r.Recap.Changed == 0:
		case r.Recap.Changed == 0 && force:
			return errors.New("none of these hosts has a certificate of the cluster; `spray scale` adds a host that has not joined")
		case r.Recap.Changed == 0:
			r.Info("No certificate would gain a day; --force renews them all the same.")
		default:
			r.Info("Copies of a kubeconfig keep their old certificate; `spray kubeconfig --merge` brings yours up to date.")
		}
		return err
	})
}

// renewalGraph returns an empty graph, and sets the survey's keys to renew the certificates that they issue.
func renewalGraph(r *run.Run, renewal pki.Renewal) (*graph.Builder, error) {
	c, err := r.SteadySpec(nil)
	if err != nil {
		return nil, err
	}
	renewal.Lasting = c.CertValidity
	r.Survey.Keys = r.Survey.Keys.Renewing(renewal)
	return r.SteadyGraph(c, nil)
}

// replaceExpired replaces, everywhere at once, the expired certificates that a roll could not wait for: no etcd member
// is healthy until a quorum trusts each other again, and static pods need their kubelets. etcd reads its
// files at every handshake, so no member stops; one that still has its old connections keeps serving.
func replaceExpired(ctx context.Context, r *run.Run, renewal pki.Renewal) (replaced bool, _ error) {
	g, err := renewalGraph(r, renewal)
	if err != nil {
		return false, err
	}
	var members bool
	for _, h := range g.Chosen(g.Cluster.Hosts) {
		has := r.Survey.Host(h.Name)
		var steps []engine.Step
		if has.EtcdData && h.EtcdMember && (has.EtcdCert == nil || time.Now().After(has.EtcdCert.NotAfter) || !r.Live.Etcd.HasQuorum()) {
			steps, members = graph.Do(etcd.ReissueExpired(h.Machine, r.Survey.Keys.Etcd)), true
		}
		if step := kubelet.ConfRenewal(ctx, g, has); step != nil {
			steps = append(steps, step)
		}
		if has.Joined && (has.KubeletCert == nil || time.Now().After(has.KubeletCert.NotAfter)) {
			steps = append(steps, kubelet.For(g).Renew(h, has))
		}
		if len(steps) > 0 {
			g.Add(h, "certs/revive", steps...)
		}
	}
	if len(g.Build()) == 0 {
		return false, nil
	}
	if r.DryRun { // the rolls that follow show the same certificates
		return true, nil
	}
	// A host that fails here fails again in its roll, and holds up no other.
	if err := r.Execute(ctx, g.Build(), r.Options()); err != nil && (!errors.Is(err, run.ErrStopped) || r.Recap.Interrupted) {
		return true, err
	}
	if members {
		// The members' names and versions go into the spec. Those that are stopped start in the next graph.
		_ = engine.Await(ctx, "etcd", 15*time.Second, func(ctx context.Context) error {
			if r.Live.Etcd = g.Etcd.State(ctx); !r.Live.Etcd.HasQuorum() {
				return errors.New("it has no quorum")
			}
			return nil
		})
		r.ReadVersions(ctx, false)
	}
	return true, ctx.Err()
}

// gateOtherChanges keeps a renewal from also applying other changes of the inventory.
var gateOtherChanges = graph.NewGate("other-changes")

// checkSettings fails if the nodes would change more than certificates. It only warns where the cluster is down,
// which a renewal may be about to repair.
func checkSettings(ctx context.Context, r *run.Run, nodes []engine.Node, replaced bool) error {
	if r.Skips(gateOtherChanges) {
		return nil
	}
	changes, err := r.Preview(ctx, nodes, r.Options())
	var others []string
	for _, change := range changes {
		if changesSettings(change.Diff) {
			others = append(others, change.Summary+" on "+change.Host)
		}
	}
	if err != nil || len(others) == 0 {
		return err
	}
	slices.Sort(others)
	text := "besides certificates, the inventory asks to " + strings.Join(others, ", ")
	if replaced || r.Live.APIErr != nil || r.DryRun {
		r.Warn(text)
		return nil
	}
	return fmt.Errorf("%s; apply that with `spray cluster` first, or along with the renewal by --skip-gate %s", text, gateOtherChanges)
}

// changesSettings reports whether a diff is of more than a certificate, or the digest of one in a static pod.
// A missing file has no settings to change: a power cut in a renewal can leave a static pod without its manifest.
func changesSettings(diff string) bool {
	header, body, _ := strings.Cut(diff, "\n@@")
	if strings.Contains(header, ".crt") || strings.Contains(header, ".pem") || strings.HasPrefix(body, " -0,0 ") {
		return false
	}
	for line := range strings.Lines(body) {
		if (line[0] == '+' || line[0] == '-') && !strings.Contains(line, "/.spray-v1-") {
			return true
		}
	}
	return false
}
