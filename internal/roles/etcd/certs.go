package etcd

import (
	"path"
	"slices"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/cluster"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
)

// Keys returns the steps that store the authority and etcdctl's certificate.
func (r Role) Keys(h *spec.Host) []engine.Step {
	authority := cluster.EtcdAuthority(h.Paths)
	var own []engine.Step
	if !h.Paths.StackedEtcd {
		own = append(own, steps.Directory{Path: cluster.EtcdCertDir, Mode: 0o700})
	}
	return append(own, authority.Holding(r.Authority), r.certificate(cluster.EtcdAdminPair(h.Machine), "etcd-admin-"+h.NodeName))
}

// memberCertificates name only their own host, so that no other member changes when one comes or goes.
func (r Role) memberCertificates(h *spec.Host) []cluster.Certificate {
	names := append([]string{"localhost", "127.0.0.1", "::1", h.NodeName, h.IP.String(), h.AccessIP.String(),
		advertised(h).String(), listening(h).String()}, h.Etcd.CertNames...)
	var certs []cluster.Certificate
	for _, files := range slices.Compact([]cluster.PairFiles{cluster.EtcdMemberPair(h.Machine), cluster.EtcdPeerPair(h.Machine)}) {
		certs = append(certs, r.certificate(files, "etcd-member-"+h.NodeName, names...))
	}
	return certs
}

// ClientCertificate is the API server's.
func ClientCertificate(p spec.Paths, authority pki.Pair) cluster.Certificate {
	return Role{Authority: authority}.certificate(cluster.EtcdClientPair(p), "kube-apiserver-etcd-client")
}

// certificate lasts as long as an authority: no kubeadm command renews those of a service.
func (r Role) certificate(files cluster.PairFiles, name string, names ...string) cluster.Certificate {
	const year = 365 * 24 * time.Hour
	request := pki.Request{CommonName: name, Names: names, Validity: 10 * year, RenewBefore: year / 12}
	return cluster.Certificate{Files: files, Authority: r.Authority, Request: request}
}

// RemoveCertificates returns the steps that remove etcd's certificates, which control planes have too.
func RemoveCertificates(p spec.Paths) []engine.Step {
	var paths []string
	for _, name := range []string{"ca", "apiserver-client", "member-*", "admin-*", "node-*"} {
		paths = append(paths, cluster.EtcdPair(name).Cert, cluster.EtcdPair(name).Key)
	}
	for _, name := range []string{"etcd/ca", "etcd/server", "etcd/peer", "etcd/healthcheck-client", "apiserver-etcd-client"} {
		paths = append(paths, cluster.KubePair(p, name).Cert, cluster.KubePair(p, name).Key)
	}
	return []engine.Step{steps.Purge{Paths: paths}, steps.RemoveIfEmpty{cluster.EtcdCertDir, path.Dir(cluster.EtcdCertDir), path.Join(p.Certs, "etcd")}}
}
