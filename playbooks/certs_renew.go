package playbooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/certfile"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
)

const (
	renewRevive    = "certs/revive"
	renewEtcd      = "certs/etcd"
	renewDownPlane = "certs/controlplane-down"
	renewPlane     = "certs/controlplane"
	renewKubelet   = "certs/kubelet"
)

// RenewCerts issues the cluster's certificates again from its authorities, over SSH alone. It spares
// those that a new one would not outlast by a day, unless force is set; so a killed run carries on.
func RenewCerts(ctx context.Context, s *Session, force bool) (*engine.Recap, error) {
	var renewal pki.Renewal
	if force {
		renewal.Force = &pki.Issued{}
	}
	return s.change(ctx, func(ctx context.Context, r *run) error {
		if err := r.whole("certs renew"); err != nil {
			return err
		}
		err := r.open(ctx, r.machines(r.selected))
		r.reportUnreachable()
		if err := cmp.Or(err, r.requireCluster(), r.requireCore(), r.checkAuthorities(), r.checkRestartable()); err != nil {
			return err
		}
		revived, err := r.revive(ctx, renewal)
		if err != nil {
			return err
		}
		b, err := r.renewalBuilder(renewal)
		if err != nil {
			return err
		}
		b.renew()
		if err := b.checkSettings(ctx, revived); err != nil {
			return err
		}
		if err := r.confirmRestarts(ctx, b.nodes); err != nil {
			return err
		}
		err = r.execute(ctx, b.nodes, r.options())
		switch {
		case err != nil || r.DryRun || r.recap.Err() != nil && r.recap.Changed == 0:
		case r.recap.Changed == 0 && force:
			return errors.New("none of these hosts has a certificate of the cluster; `spray scale` adds a host that has not joined")
		case r.recap.Changed == 0:
			r.UI.Info("No certificate would gain a day; --force renews them all the same.")
		default:
			r.UI.Info("Copies of a kubeconfig keep their old certificate; `spray kubeconfig --merge` brings yours up to date.")
		}
		return err
	})
}

// checkAuthorities refuses to issue what nothing would trust.
func (r *run) checkAuthorities() error {
	for _, a := range []pki.Pair{r.survey.Keys.Cluster, r.survey.Keys.FrontProxy, r.survey.Keys.Etcd} {
		switch leaf, err := pki.Leaf(a.Cert); {
		case err != nil:
			return fmt.Errorf("an authority is damaged (%w); `spray certs check` names its file, to be put back from a backup", err)
		case time.Now().After(leaf.NotAfter):
			return fmt.Errorf("the authority %s expired on %s, and spray does not replace authorities; sign its certificate again with the same key, "+
				"put that on every host that has the old one, and run again", leaf.Subject.CommonName, leaf.NotAfter.Format(time.DateOnly))
		case daysUntil(leaf.NotAfter) < 365:
			r.UI.Warn(fmt.Sprintf("the authority %s expires on %s, and all that it has issued with it", leaf.Subject.CommonName, leaf.NotAfter.Format(time.DateOnly)))
		}
	}
	return nil
}

// checkRestartable refuses to restart kubelets that would not come back, or that no API server would hear from.
func (r *run) checkRestartable() error {
	for _, h := range r.survey.Reachable(func(h *survey.Host) bool { return h.Joined && r.selects(h.Name) }) {
		lacks := slices.Clone(h.KubeletLacks)
		if _, err := pki.Leaf(h.Keys.Cluster.Cert); err != nil {
			lacks = append(lacks, "a certificate in "+layout.KubePair(h.Paths, "ca").Cert)
		}
		if len(lacks) > 0 {
			return fmt.Errorf("%s lacks %s, so its kubelet would not start again; run `spray cluster` first", h.Name, strings.Join(lacks, " and "))
		}
	}
	if planes := r.survey.Reachable((*survey.Host).RanControlPlane); len(planes) > 0 && !slices.ContainsFunc(planes, func(h *survey.Host) bool { return h.APIServer != nil }) {
		return lostManifest(planes[0])
	}
	return nil
}

func (r *run) renewalBuilder(renewal pki.Renewal) (*builder, error) {
	c, err := r.steadySpec(nil)
	if err != nil {
		return nil, err
	}
	renewal.Lasting = c.ControlPlane.CertValidity
	r.survey.Keys = r.survey.Keys.Renewing(renewal)
	return r.steadyBuilder(c, nil)
}

// renewed are the hosts of the cluster that the run may change.
func (b *builder) renewed(hosts []*spec.Host) []*spec.Host {
	return slices.DeleteFunc(b.members(hosts), func(h *spec.Host) bool { return !b.selects(h.Name) })
}

// revive replaces, everywhere at once, the expired certificates that a roll could not wait for: no etcd member
// is healthy until a quorum trusts each other again, and static pods need their kubelets. etcd reads its
// files at every handshake, so no member stops; one that still has its old connections keeps serving.
func (r *run) revive(ctx context.Context, renewal pki.Renewal) (revived bool, _ error) {
	b, err := r.renewalBuilder(renewal)
	if err != nil {
		return false, err
	}
	var members bool
	for _, h := range b.renewed(b.c.Hosts) {
		has := r.survey.Host(h.Name)
		var steps []engine.Step
		if has.EtcdData && h.EtcdMember && (has.EtcdCert == nil || time.Now().After(has.EtcdCert.NotAfter) || !r.live.Etcd.HasQuorum()) {
			steps, members = do(etcd.Revive(h.Machine, r.survey.Keys.Etcd)), true
		}
		if step := r.kubeletConfRenewal(ctx, b, has); step != nil {
			steps = append(steps, step)
		}
		if has.Joined && (has.KubeletCert == nil || time.Now().After(has.KubeletCert.NotAfter)) {
			steps = append(steps, b.kubelet.Renew(h, has))
		}
		if len(steps) > 0 {
			b.add(renewRevive, h.Name, "", steps)
		}
	}
	if len(b.nodes) == 0 {
		return false, nil
	}
	if r.DryRun { // the rolls that follow show the same certificates
		return true, nil
	}
	// A host that fails here fails again in its roll, and holds up no other.
	if err := r.execute(ctx, b.nodes, r.options()); err != nil && (!errors.Is(err, errStopped) || r.recap.Interrupted) {
		return true, err
	}
	if members {
		// The members' names and versions go into the spec. Those that are stopped start in the next graph.
		_ = engine.Await(ctx, "etcd", 15*time.Second, func(ctx context.Context) error {
			if r.live.Etcd = b.etcd.Client.State(ctx); !r.live.Etcd.HasQuorum() {
				return errors.New("it has no quorum")
			}
			return nil
		})
		r.readVersions(ctx, false)
	}
	return true, ctx.Err()
}

// kubeletConfRenewal returns the step that renews a certificate which kubeadm has embedded in a control plane's
// kubelet.conf, or nil if none is due. The kubelet does not start once that has expired, whatever others it has.
func (r *run) kubeletConfRenewal(ctx context.Context, b *builder, has *survey.Host) engine.Step {
	if !has.ControlPlane || !has.Inherited("kubelet") {
		return nil
	}
	step := certfile.Reissue{
		Authorities: []pki.Pair{r.survey.Keys.Cluster}, Validity: b.c.ControlPlane.CertValidity,
		Kubeconfigs: []string{path.Join(has.Paths.Config, "kubelet.conf")},
	}
	if changes, err := step.Plan(ctx, has.Target); err == nil && len(changes) == 0 {
		return nil
	}
	return step
}

// renew adds the rolls: etcd, the control planes, the kubelets. Each only waits for the one before, however
// that ended, since a cluster that has lost a member for good needs its other certificates all the more.
// What has not been taken over gets new certificates in its own files, and stays as it is otherwise.
func (b *builder) renew() {
	for _, h := range b.renewed(b.c.EtcdHosts()) {
		if has := b.survey.Host(h.Name); has.Inherited("etcd") {
			b.add(renewEtcd, h.Name, "", append(do(b.etcd.Reissue(h.Machine)), b.serves(has, survey.EtcdListener)...))
		} else if has.EtcdData {
			steps := slices.Concat(do(etcd.Download(h)), b.etcd.Keys(h), b.etcd.Service(h), b.serves(has, survey.EtcdListener))
			b.add(renewEtcd, h.Name, "", steps).Roll = b.etcdRoll(h)
		}
	}
	for _, h := range b.renewed(b.c.ControlPlanes()) {
		has := b.survey.Host(h.Name)
		if has.APIServer == nil {
			continue
		}
		// One that is down goes first, so that one that works can be spared.
		name, needs := renewDownPlane, []engine.Need{engine.AfterSettled(renewEtcd)}
		if _, answers := b.live.APIServers[h.Name]; answers {
			name, needs = renewPlane, append(needs, engine.AfterSettled(renewDownPlane))
		}
		role, own := b.plane(h)
		apiServer, manager, scheduler := role.Pods(own)
		steps := slices.Concat(b.tools(h), role.Inputs(own), do(apiServer), b.serves(has, release.APIServer), do(manager, scheduler))
		if controlplane.RunsInheritedPods(has) {
			steps = append(do(role.Reissue(has)), b.serves(has, release.APIServer)...)
		}
		b.add(name, h.Name, "", steps, needs...).Roll = b.nodeRoll(h)
	}
	planes := []engine.Need{engine.AfterSettled(renewDownPlane), engine.AfterSettled(renewPlane)}
	for _, h := range b.renewed(b.c.Nodes()) {
		if has := b.survey.Host(h.Name); has.Joined {
			steps := slices.Concat(do(b.kubelet.Renew(h, has)), b.serves(has, survey.KubeletListener), do(b.kubelet.Accepted(h)))
			// No gate: its pods run on.
			b.add(renewKubelet, h.Name, "", steps, planes...).Roll = &engine.Roll{Budgets: b.nodeRoll(h).Budgets}
		}
	}
	if b.c.Local.Kubeconfig && b.Limit == nil {
		b.add("client/kubeconfig", "", "", do(b.localKubeconfig()), planes...)
	}
}

// serves waits until a service presents the certificate that is in its file.
func (b *builder) serves(h *survey.Host, service string) (steps []engine.Step) {
	for _, l := range h.Listeners() {
		if l.Name == service {
			steps = append(steps, engine.Until(service+" to serve its certificate", b.c.StartTimeout, l.Check))
		}
	}
	return steps
}

// gateOtherChanges keeps a renewal from applying, by the way, what else the inventory has changed.
const gateOtherChanges = "other-changes"

// checkSettings is that gate. It only warns where the cluster is down, which a renewal may be about to repair.
func (b *builder) checkSettings(ctx context.Context, revived bool) error {
	if b.skips(gateOtherChanges) {
		return nil
	}
	changes, err := b.rehearse(ctx, b.nodes, b.options())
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
	if revived || b.live.APIErr != nil || b.DryRun {
		b.UI.Warn(text)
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
