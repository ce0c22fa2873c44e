package kubelet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/cluster"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
)

// selfSignedValidity is what a kubelet gives its own serving certificate.
const selfSignedValidity = 365 * 24 * time.Hour

// Renew returns the step that replaces those of a kubelet's certificates that the authority's renewal chooses,
// and restarts it. Its settings stay as they are. One whose identity has expired is of no use as it is, so
// its restart disrupts nothing.
func (r Role) Renew(h *spec.Host, has *cluster.Host) engine.Step {
	request := clientRequest(r.Cluster, h)
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		held, err := has.Certificates(ctx)
		if err != nil {
			return nil, err
		}
		client, serving, broken := true, false, true
		for _, c := range held {
			switch {
			case c.Use == cluster.UseKubeletServing:
				serving = c.Leaf == nil || r.Authority.Renews.Chooses(c.Leaf, selfSignedValidity)
			case c.File != cluster.KubeletCert || c.Leaf == nil || time.Now().After(c.Leaf.NotAfter):
			case h.Kubelet.RotateCertificates:
				// The kubelet renews it by nine tenths of its life, unless something is wrong.
				overdue := time.Until(c.Leaf.NotAfter) < c.Leaf.NotAfter.Sub(c.Leaf.NotBefore)/12
				client, broken = overdue || pki.Renewal{IssuedBefore: r.Authority.Renews.IssuedBefore}.Chooses(c.Leaf, 0), false
			default:
				client, broken = r.Authority.Renews.Chooses(c.Leaf, request.Validity), false
			}
		}
		if !client && !serving {
			return nil, nil
		}
		change, err := r.renewal(request, client, serving)
		if !broken {
			change.Kind = engine.Disruptive
		}
		return []engine.Change{change}, err
	})
}

// renewal is one script, so that no new certificate is left without its restart. A worker gets
// no short-lived one to trade, as when it joins: there may be no API to trade with for a long time.
func (r Role) renewal(request pki.Request, client, serving bool) (engine.Change, error) {
	cmd := engine.Sh("set -e; umask 077; mkdir -p %s; cd %s\n", cluster.KubeletDir+"/pki", cluster.KubeletDir+"/pki")
	var which []string
	if client {
		pair, err := r.Authority.Issue(request)
		if err != nil {
			return engine.Change{}, err
		}
		cmd.Stdin, which = slices.Concat(pair.Cert, pair.Key), append(which, "client")
		cmd.Script += engine.Sh(`rm -f .spray-new; dd of=.spray-new conv=fsync status=none; mv -fT .spray-new %s
ln -sT %s .spray-new; mv -fT .spray-new %s; rm -f %s
`, issuedCert, issuedCert, cluster.KubeletCert, joinCert).Script
	}
	if serving { // it makes a new one when it starts
		cmd.Script, which = cmd.Script+"rm -f kubelet.crt kubelet.key\n", append(which, "serving")
	}
	cmd.Script += engine.Sh("systemctl reset-failed %s 2>/dev/null || :; systemctl restart %s", string(unit), string(unit)).Script
	return steps.Run(fmt.Sprintf("restart the kubelet with a new %s certificate", strings.Join(which, " and ")), cmd), nil
}

// Accepted returns the step that waits until the API has heard from a kubelet since its certificates last changed.
func (r Role) Accepted(h *spec.Host) engine.Step {
	return explained(engine.Until("the API to hear from the kubelet", r.Cluster.StartTimeout, func(ctx context.Context, host engine.Observer) error {
		out, err := host.Query(ctx, engine.Sh("stat -c %%Y %s %s 2>/dev/null | sort -n | tail -n 1", cluster.KubeletCert, cluster.KubeletServingCert))
		if err != nil {
			return err
		}
		changed, _ := strconv.ParseInt(strings.TrimSpace(out), 10, 64) // with neither file, any heartbeat will do
		beat, err := r.API.Heartbeat(ctx, h.NodeName, h.Release.NodeLeases)
		if err == nil && beat.Unix() <= changed { // both by the host's clock
			err = errors.New("it has not reported with its new certificate")
		}
		return err
	}))
}

// explained adds the kubelet's log to a wait that fails.
func explained(wait engine.Step) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		changes, err := wait.Plan(ctx, host)
		for i, change := range changes {
			changes[i].Apply = func(ctx context.Context, host engine.Target) error {
				if err := change.Apply(ctx, host); err != nil {
					return fmt.Errorf("%w\n%s", err, unit.Log(ctx, host))
				}
				return nil
			}
		}
		return changes, err
	})
}
