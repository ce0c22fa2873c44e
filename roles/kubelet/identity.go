package kubelet

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
)

const (
	// joinCert is what a worker joins with. It names that node alone, lasts an hour, and is
	// issued as already old, so that the kubelet at once trades it for a key of its own.
	joinCert     = layout.KubeletDir + "/pki/kubelet-client-join.pem"
	joinValidity = time.Hour
	joinBackdate = 24 * time.Hour

	// issuedCert is for a kubelet that must work before any API does, or that renews nothing itself.
	issuedCert = layout.KubeletDir + "/pki/kubelet-client-issued.pem"
)

func joins(h *spec.Host) bool { return !h.ControlPlane && Of(h).RotateCertificates }

func clientRequest(c *spec.Cluster, h *spec.Host) pki.Request {
	return pki.Request{CommonName: "system:node:" + h.NodeName, Groups: []string{"system:nodes"}, Validity: c.CertValidity}
}

// identity returns the step that gives a kubelet a client certificate, if it has none that works.
func (r Steps) identity(h *spec.Host) engine.Step {
	request, file := clientRequest(r.Cluster, h), issuedCert
	if joins(h) {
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

// selfSign spares a new kubelet the making of its serving certificate. It must have both files or none,
// so this comes before its identity, and is repeated until that is there.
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

// Joined returns the steps that wait until a worker's kubelet has a key of its own, and delete the one that it joined with.
func (r Steps) Joined(h *spec.Host) []engine.Step {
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
