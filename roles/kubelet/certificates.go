package kubelet

import (
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/certfile"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

const (
	// joinCert is what a worker joins with. It names that node alone, lasts an hour, and is
	// issued as already old, so that the kubelet at once trades it for a key of its own.
	joinCert     = layout.KubeletDir + "/pki/kubelet-client-join.pem"
	joinValidity = time.Hour
	joinBackdate = 24 * time.Hour

	// issuedCert is for a kubelet that must work before any API does, or that renews nothing itself.
	issuedCert = layout.KubeletDir + "/pki/kubelet-client-issued.pem"

	// selfSignedValidity is what a kubelet gives its own serving certificate.
	selfSignedValidity = 365 * 24 * time.Hour
	// warningPeriod is how long before a certificate's end `certs check` advises a renewal.
	warningPeriod = 31 * 24 * time.Hour
)

func joins(h *spec.Host) bool { return !h.ControlPlane && Of(h).RotateCertificates }

func clientRequest(c *spec.Cluster, h *spec.Host) pki.Request {
	return pki.Request{CommonName: "system:node:" + h.NodeName, Groups: []string{"system:nodes"}, Validity: c.CertValidity}
}

// identity returns the step that gives a kubelet a client certificate, if it has none that works.
func (r Steps) identity(h *spec.Host) engine.Step {
	request, file := clientRequest(r.Cluster, h), issuedCert
	if joins(h) && !r.CA.OnlyFirst { // in a rotation, a controller manager may still sign with the old CA
		file, request.Validity, request.Backdate = joinCert, joinValidity, joinBackdate
	}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		current, err := host.Query(ctx, engine.Sh("[ ! -e %s ] || cat %s", layout.KubeletCert, layout.KubeletCert))
		if err != nil || r.CA.Check(pki.Pair{Cert: []byte(current), Key: []byte(current)}, request) == nil {
			return nil, err
		}
		return []engine.Change{steps.OweRestart(name), {Summary: "give the kubelet a certificate", Apply: func(ctx context.Context, host engine.Target) error {
			pair, err := r.CA.Issue(request)
			if err == nil && current == "" && !Of(h).RotateServing {
				err = selfSign(ctx, host, h)
			}
			if err != nil {
				return err
			}
			if err := (steps.File{Path: file, Content: slices.Concat(pair.Cert, pair.Key), Secret: true}).Write(ctx, host); err != nil {
				return err
			}
			return steps.File{Path: layout.KubeletCert, Link: file}.Write(ctx, host)
		}}}, nil
	})
}

// selfSign writes a new kubelet's serving certificate, so that it need not make one. It must have both files or none, so this comes
// before its identity, and is repeated until that is there.
func selfSign(ctx context.Context, host engine.Target, h *spec.Host) error {
	pair, err := pki.SelfSigned(h.NodeName, selfSignedValidity)
	if err != nil {
		return err
	}
	if err := (steps.File{Path: layout.KubeletDir + "/pki/kubelet.key", Content: pair.Key, Secret: true}).Write(ctx, host); err != nil {
		return err
	}
	return steps.File{Path: layout.KubeletServingCert, Content: pair.Cert}.Write(ctx, host)
}

// FinishJoin returns the steps that wait until a worker's kubelet has a key of its own, and delete the one that it joined with.
func (r Steps) FinishJoin(h *spec.Host) []engine.Step {
	if !joins(h) {
		return nil
	}
	traded := engine.Until("the kubelet to get its own certificate", r.Cluster.StartTimeout, func(ctx context.Context, host engine.Observer) error {
		files, err := host.Read(ctx, layout.KubeletCert)
		if err == nil && files[layout.KubeletCert].Link == joinCert {
			err = errors.New("the controller manager has not signed its request; see `kubectl get csr`")
		}
		return err
	})
	return []engine.Step{traded, steps.Purge{Paths: []string{joinCert}}}
}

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

// due reports whether a certificate, which is nil if missing or damaged, is to be replaced by one of that validity. One that the
// kubelet rotates, which it does by nine tenths of its life, is left to it until that is overdue or within warningPeriod.
func (r Steps) due(leaf *x509.Certificate, validity time.Duration, rotated bool) bool {
	if leaf == nil {
		return true
	}
	renews, left := r.CA.Renews, time.Until(leaf.NotAfter)
	overdue := rotated && left < leaf.NotAfter.Sub(leaf.NotBefore)/12
	return overdue || renews.Forces(leaf) || (!rotated || left < warningPeriod) && renews.Chooses(leaf, validity)
}

// renewal returns the change that replaces the certificates and restarts the kubelet. It is one script, so that no new certificate is
// left without its restart. serving is the serving certificate to replace, or empty. A worker gets no short-lived one to trade, as
// when it joins: there may be no API to trade with for a long time.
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
	restart := steps.Run(fmt.Sprintf("restart the kubelet with a new %s certificate", strings.Join(which, " and ")), cmd)
	run := restart.Apply
	restart.Apply = func(ctx context.Context, host engine.Target) error {
		if err := serviceInputs(r.Cluster, h).Present(ctx, host, name); err != nil {
			return err
		}
		return run(ctx, host)
	}
	return restart, nil
}

// accepted returns the step that waits until the API has heard from a kubelet since its certificates last changed.
func (r Steps) accepted(h *spec.Host) engine.Step {
	heard := engine.Until("the API to hear from the kubelet", r.Cluster.StartTimeout, func(ctx context.Context, host engine.Observer) error {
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
	})
	return graph.OnError(heard, func(ctx context.Context, host engine.Target, err error) error {
		return fmt.Errorf("%w\n%s", err, unit.Log(ctx, host))
	})
}

// ConfRenewal returns the step that renews a certificate which kubeadm has embedded in a control plane's kubelet.conf, or nil
// if none is due. The kubelet does not start once that has expired, whatever others it has.
func ConfRenewal(ctx context.Context, g *graph.Builder, has *survey.Host) engine.Step {
	if !has.ControlPlane || !has.Inherited("kubelet") {
		return nil
	}
	step := certfile.Reissue{
		CAs: []pki.Pair{g.Survey.Keys.Cluster}, Validity: g.Cluster.CertValidity,
		Kubeconfigs: []string{path.Join(has.Paths.Config, "kubelet.conf")},
	}
	if changes, err := step.Plan(ctx, has.Target); err == nil && len(changes) == 0 {
		return nil
	}
	return step
}
