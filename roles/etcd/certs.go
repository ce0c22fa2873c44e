package etcd

import (
	"cmp"
	"context"
	"path"
	"slices"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/certfile"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

const (
	year = 365 * 24 * time.Hour
	// validity is as long as a CA's: no kubeadm command renews the certificates of a service.
	validity = 10 * year
)

// Keys returns the steps that store the CA and etcdctl's certificate.
func (r Steps) Keys(h *spec.Host) []engine.Step {
	ca := layout.EtcdCA(h.Paths)
	var own []engine.Step
	if !h.Paths.StackedEtcd {
		own = append(own, steps.Directory{Path: layout.EtcdCertDir, Mode: 0o700})
	}
	return append(own, engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		admin, err := certfile.CertificateFiles(ctx, host, r.certificate(spec.EtcdAdminPair(h.Machine), "etcd-admin-"+h.NodeName, r.kept(h).AdminNames...))
		if err != nil {
			return nil, err
		}
		return planFiles(ctx, host, append(certfile.PairFiles(ca, r.CA), admin...))
	}))
}

// planFiles plans the files, without loosening the modes that they have on the host.
func planFiles(ctx context.Context, host engine.Observer, files steps.Files) ([]engine.Change, error) {
	files, err := keepStricterModes(ctx, host, files)
	if err != nil {
		return nil, err
	}
	return files.Plan(ctx, host)
}

func (r Steps) memberCertificates(h *spec.Host) []certfile.Certificate {
	kept, server, peer := r.kept(h), spec.EtcdMemberPair(h.Machine), spec.EtcdPeerPair(h.Machine)
	certs := []certfile.Certificate{r.certificate(server, "etcd-member-"+h.NodeName, slices.Concat(ownNames(h), kept.ServerNames, r.memberAddresses(h))...)}
	if peer != server {
		certs = append(certs, r.certificate(peer, "etcd-member-"+h.NodeName, slices.Concat(ownNames(h), kept.PeerNames)...))
	}
	return certs
}

// ownNames returns h's own names and addresses. They name no other host, so that no member changes when another comes or goes.
func ownNames(h *spec.Host) []string {
	return append([]string{"localhost", "127.0.0.1", "::1", h.NodeName, h.IP.String(), h.AccessIP.String(),
		advertised(h).String(), listening(h).String()}, Of(h).CertNames...)
}

// memberAddresses returns the members' addresses that h's certificate needs. An old API server fails over only to a
// member that has the first one's. Later, those that it has may stay, so that the member does not restart for them.
func (r Steps) memberAddresses(h *spec.Host) (addresses []string) {
	var has []string
	if host := r.Hosts[h.Name]; host != nil && host.EtcdCert != nil {
		has = pki.RequestLike(host.EtcdCert, 0).Names
	}
	for _, other := range r.Cluster.EtcdHosts() {
		if address := advertised(other); address.IsValid() && (r.sharesAddresses() || slices.Contains(has, address.String())) {
			addresses = append(addresses, address.String())
		}
	}
	return addresses
}

func (r Steps) sharesAddresses() bool {
	return release.ChecksFirstEtcdAddress(cmp.Or(r.OldestAPIServer, r.Cluster.Release.Kubernetes))
}

// ClientCertificate returns the certificate with which the API server connects to etcd.
func ClientCertificate(p layout.Paths, ca pki.Pair) certfile.Certificate {
	return Steps{CA: ca}.certificate(layout.EtcdClientPair(p), "kube-apiserver-etcd-client")
}

func (r Steps) certificate(files layout.PairFiles, name string, names ...string) certfile.Certificate {
	request := pki.Request{CommonName: name, Names: names, Validity: validity, RenewBefore: year / 12}
	return certfile.Certificate{Files: files, CA: r.CA, Request: request}
}

// removeCertificates returns the steps that remove etcd's certificates, which control planes have too.
func removeCertificates(p layout.Paths) []engine.Step {
	var paths []string
	for _, name := range []string{"ca", "apiserver-client", "member-*", "admin-*", "node-*"} {
		paths = append(paths, layout.EtcdPair(name).Cert, layout.EtcdPair(name).Key)
	}
	for _, name := range []string{"etcd/ca", "etcd/server", "etcd/peer", "etcd/healthcheck-client", "apiserver-etcd-client"} {
		paths = append(paths, layout.KubePair(p, name).Cert, layout.KubePair(p, name).Key)
	}
	return []engine.Step{steps.Purge{Paths: paths}, steps.RemoveIfEmpty{layout.EtcdCertDir, path.Dir(layout.EtcdCertDir), path.Join(p.Certs, "etcd")}}
}

// ReissueExpired returns the step that issues a member's expired certificates again, while the member keeps running.
// That leaves a restart pending, which Service carries out.
func ReissueExpired(m spec.Machine, ca pki.Pair) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		var files steps.Files
		for _, pair := range slices.Compact([]layout.PairFiles{spec.EtcdMemberPair(m), spec.EtcdPeerPair(m)}) {
			live, err := host.Read(ctx, pair.Cert)
			if err != nil {
				return nil, err
			}
			if leaf, _ := pki.Leaf(live[pair.Cert].Content); leaf != nil && time.Now().After(leaf.NotAfter) {
				issued, err := ca.Issue(pki.RequestLike(leaf, validity))
				if err != nil {
					return nil, err
				}
				files = append(files, certfile.PairFiles(pair, issued)...)
			}
		}
		return planFiles(ctx, host, files)
	})
}

// reissue returns the step that renews the certificates of a member that has not been taken over.
// etcd reads them at every handshake, so it does not restart.
func (r Steps) reissue(m spec.Machine) engine.Step {
	return certfile.Reissue{
		CAs: []pki.Pair{r.CA}, Validity: validity,
		Pairs: slices.Compact([]layout.PairFiles{spec.EtcdMemberPair(m), spec.EtcdPeerPair(m), spec.EtcdAdminPair(m)}),
	}
}

// addMemberAddresses returns the step that adds a new member's address to the certificate of one that keeps running,
// where the API servers need that.
func (r Steps) addMemberAddresses(h *spec.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		has := r.Hosts[h.Name]
		if !r.sharesAddresses() || has == nil || has.EtcdCert == nil {
			return nil, nil
		}
		request := pki.RequestLike(has.EtcdCert, validity)
		request.Names = append(request.Names, r.memberAddresses(h)...)
		files, err := certfile.CertificateFiles(ctx, host, certfile.Certificate{Files: spec.EtcdMemberPair(h.Machine), CA: r.CA, Request: request})
		if err != nil {
			return nil, err
		}
		return planFiles(ctx, host, files)
	})
}
