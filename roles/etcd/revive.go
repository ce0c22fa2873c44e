package etcd

import (
	"context"
	"slices"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/certfile"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
)

// Revive returns the step that issues a member's expired certificates again, under the member as it runs.
// That leaves a restart owed, which Service pays.
func Revive(m spec.Machine, ca pki.Pair) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		var files steps.Files
		for _, pair := range slices.Compact([]layout.PairFiles{spec.EtcdMemberPair(m), spec.EtcdPeerPair(m)}) {
			live, err := host.Read(ctx, pair.Cert)
			if err != nil {
				return nil, err
			}
			if leaf, _ := pki.Leaf(live[pair.Cert].Content); leaf != nil && time.Now().After(leaf.NotAfter) {
				issued, err := ca.Issue(pki.Like(leaf, validity))
				if err != nil {
					return nil, err
				}
				files = append(files, certfile.Holding(pair, issued)...)
			}
		}
		files, err := noLooser(ctx, host, files)
		if err != nil {
			return nil, err
		}
		return files.Plan(ctx, host)
	})
}

// Reissue returns the step that renews the certificates of a member that has not been taken over.
// etcd reads them at every handshake, so it does not restart.
func (r Steps) Reissue(m spec.Machine) engine.Step {
	return certfile.Reissue{
		CAs: []pki.Pair{r.CA}, Validity: validity,
		Pairs: slices.Compact([]layout.PairFiles{spec.EtcdMemberPair(m), spec.EtcdPeerPair(m), spec.EtcdAdminPair(m)}),
	}
}

// ShareAddresses returns the step that adds a new member's address to the certificate of one that keeps running,
// where the API servers need that.
func (r Steps) ShareAddresses(h *spec.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		has := r.Hosts[h.Name]
		if !r.sharesAddresses() || has == nil || has.EtcdCert == nil {
			return nil, nil
		}
		request := pki.Like(has.EtcdCert, validity)
		request.Names = append(request.Names, r.memberAddresses(h)...)
		files, err := certfile.CertificateFiles(ctx, host, certfile.Certificate{Files: spec.EtcdMemberPair(h.Machine), CA: r.CA, Request: request})
		if err == nil {
			files, err = noLooser(ctx, host, files)
		}
		if err != nil {
			return nil, err
		}
		return files.Plan(ctx, host)
	})
}
