package kubelet

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// selfSignedValidity is what a kubelet gives its own serving certificate.
const selfSignedValidity = 365 * 24 * time.Hour

// warnedOf is how long before a certificate's end `certs check` advises a renewal.
const warnedOf = 31 * 24 * time.Hour

// Renew returns the step that replaces those of a kubelet's certificates that the CA's renewal chooses,
// and restarts it. Its settings stay as they are. One whose identity has expired is of no use as it is, so
// its restart disrupts nothing.
func (r Steps) Renew(h *spec.Host, has *survey.Host) engine.Step {
	request := clientRequest(r.Cluster, h)
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		held, err := has.Certificates(ctx)
		if err != nil {
			return nil, err
		}
		leaf := func(file string) *x509.Certificate {
			if i := slices.IndexFunc(held, func(c survey.Held) bool { return c.File == file }); i >= 0 {
				return held[i].Leaf
			}
			return nil
		}
		identity, serving := leaf(layout.KubeletCert), ""
		broken := identity == nil || time.Now().After(identity.NotAfter)
		client := broken || r.due(identity, request.Validity, Of(h).RotateCertificates)
		for _, l := range has.Listeners() {
			if l.File == layout.KubeletServingCert && r.due(leaf(l.File), selfSignedValidity, false) ||
				l.File == layout.KubeletSignedServingCert && r.due(leaf(l.File), request.Validity, true) {
				serving = l.File
			}
		}
		if !client && serving == "" {
			return nil, nil
		}
		change, err := r.renewal(h, client, serving)
		if !broken {
			change.Kind = engine.Disruptive
		}
		return []engine.Change{change}, err
	})
}

// due reports whether a certificate, which is nil if missing or damaged, is to give way to one of that validity.
// One that the kubelet rotates, which it does by nine tenths of its life, is left to it until that is overdue or warned of.
func (r Steps) due(leaf *x509.Certificate, validity time.Duration, rotated bool) bool {
	if leaf == nil {
		return true
	}
	renews, left := r.CA.Renews, time.Until(leaf.NotAfter)
	overdue := rotated && left < leaf.NotAfter.Sub(leaf.NotBefore)/12
	return overdue || renews.Forces(leaf) || (!rotated || left < warnedOf) && renews.Chooses(leaf, validity)
}

// renewal is one script, so that no new certificate is left without its restart. A worker gets
// no short-lived one to trade, as when it joins: there may be no API to trade with for a long time.
// serving is the serving certificate to replace, or empty.
func (r Steps) renewal(h *spec.Host, client bool, serving string) (engine.Change, error) {
	cmd := engine.Sh("set -e; umask 077; mkdir -p %s; cd %s\n", layout.KubeletDir+"/pki", layout.KubeletDir+"/pki")
	issue := func(request pki.Request, file, link string) error {
		pair, err := r.CA.Issue(request)
		content := slices.Concat(pair.Cert, pair.Key)
		cmd.Stdin = append(cmd.Stdin, content...)
		cmd.Script += engine.Sh(`rm -f .spray-new; dd of=.spray-new bs=1 count=%s conv=fsync status=none; mv -fT .spray-new %s
ln -sT %s .spray-new; mv -fT .spray-new %s
`, strconv.Itoa(len(content)), file, file, link).Script
		return err
	}
	var which []string
	if client {
		if err := issue(clientRequest(r.Cluster, h), issuedCert, layout.KubeletCert); err != nil {
			return engine.Change{}, err
		}
		cmd.Script, which = cmd.Script+engine.Sh("rm -f %s\n", joinCert).Script, append(which, "client")
	}
	switch serving {
	case layout.KubeletServingCert: // it makes a new one when it starts
		cmd.Script, which = cmd.Script+"rm -f kubelet.crt kubelet.key\n", append(which, "serving")
	case layout.KubeletSignedServingCert:
		if err := issue(servingRequest(r.Cluster, h), issuedServingCert, serving); err != nil {
			return engine.Change{}, err
		}
		which = append(which, "serving")
	}
	cmd.Script += engine.Sh("systemctl reset-failed %s 2>/dev/null || :; systemctl restart %s", string(unit), string(unit)).Script
	return steps.Run(fmt.Sprintf("restart the kubelet with a new %s certificate", strings.Join(which, " and ")), cmd), nil
}

// Accepted returns the step that waits until the API has heard from a kubelet since its certificates last changed.
func (r Steps) Accepted(h *spec.Host) engine.Step {
	return withLog(engine.Until("the API to hear from the kubelet", r.Cluster.StartTimeout, func(ctx context.Context, host engine.Observer) error {
		out, err := host.Query(ctx, engine.Sh("stat -c %%Y %s %s 2>/dev/null | sort -n | tail -n 1", layout.KubeletCert, layout.KubeletServingCert))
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

// withLog adds the kubelet's log to the error of a wait that fails.
func withLog(wait engine.Step) engine.Step {
	return graph.OnError(wait, func(ctx context.Context, host engine.Target, err error) error {
		return fmt.Errorf("%w\n%s", err, unit.Log(ctx, host))
	})
}
