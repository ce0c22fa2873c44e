package cluster

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"slices"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/pki"
)

// blank is a survey of two control planes, an etcd host and a worker, none of which holds anything.
func blank() (s *Survey, cp1, cp2, e1, w1 *Host) {
	s = &Survey{hosts: map[string]*Host{}}
	for _, name := range []string{"cp1", "cp2", "e1", "w1"} {
		h := machine(name, "10.0.0.1", nil)
		h.ControlPlane, h.EtcdMember, h.Worker, h.Paths.EtcdData = name[0] == 'c', name[0] == 'e', name[0] == 'w', "/var/lib/etcd"
		s.hosts[name] = h
	}
	return s, s.Host("cp1"), s.Host("cp2"), s.Host("e1"), s.Host("w1")
}

func TestIdentifyGathersKeysFromAnyHost(t *testing.T) {
	s, cp1, cp2, e1, w1 := blank()
	fails(t, s.Identify())
	same(t, s.Exists(), false)

	k := keys()
	// The first host has lost the key, and an editor has been at its certificate.
	cp1.Keys.Cluster.Cert = slices.Concat([]byte("\n"), k.Cluster.Cert, []byte("\n"))
	cp2.Keys = pki.Keys{Cluster: k.Cluster, FrontProxy: k.FrontProxy, ServiceAccount: k.ServiceAccount}
	e1.Keys.Etcd, w1.Keys.Cluster.Cert = k.Etcd, k.Cluster.Cert
	fails(t, s.Identify())
	same(t, s.Keys, k)
	same(t, s.MissingKeys(), nil)

	cp2.Err = engine.ErrUnreachable
	fails(t, s.Identify())
	same(t, s.Exists(), true)
	same(t, s.MissingKeys(), []string{"cluster authority", "front proxy authority", "service account key"})
}

func TestIdentifyRefusesTwoClusters(t *testing.T) {
	other := keys().FrontProxy
	for _, a := range authorities {
		s, cp1, cp2, _, w1 := blank()
		cp1.Keys, cp2.Keys, w1.Keys = keys(), keys(), keys()
		if a.name == "front proxy authority" {
			*a.of(&cp1.Keys) = keys().Etcd
		} else {
			*a.of(&cp1.Keys) = other
		}
		fails(t, s.Identify(), "different clusters: their "+a.name, Fingerprint(a.of(&cp1.Keys).Cert)+" on cp1, but ", " on cp2, w1;", "spray reset --limit")

		fails(t, s.IdentifyAmong(func(h *Host) bool { return h != cp1 }), "different clusters")
		same(t, s.Keys, keys())
	}
}

func TestADamagedCertificateIsNoOtherCluster(t *testing.T) {
	s, cp1, cp2, _, _ := blank()
	cp1.Keys, cp2.Keys = keys(), keys()
	cp1.Keys.Cluster.Cert, cp1.Keys.ServiceAccount.Cert = keys().Cluster.Cert[:200], []byte("junk")
	fails(t, s.Identify())
	same(t, s.Keys, keys())
	same(t, cp1.StrangerTo(s.Keys), false)
}

func TestIdentifyWantsOneNamePerMachine(t *testing.T) {
	s, cp1, _, _, w1 := blank()
	w1.KubeletCert = &x509.Certificate{Subject: pkix.Name{CommonName: "system:node:w1"}}
	fails(t, s.Identify())
	w1.Facts.Identity, w1.NodeName = cp1.Facts.Identity, "w2"
	fails(t, s.Identify(), "cp1 and w1 are the same machine", "w1 is running as the node w1, not w2")
}

func TestIdentifyResumesAFounding(t *testing.T) {
	s, cp1, cp2, _, _ := blank()
	cp2.Founding = &Founding{Keys: keys(), Members: map[string]string{"e1": "https://10.0.0.3:2380"}}
	fails(t, s.Identify())
	same(t, s.Keys, keys())
	same(t, s.Founding, cp2.Founding)

	cp1.Keys.Cluster = keys().Etcd
	fails(t, s.Identify(), "different clusters")

	cp1.Keys, cp2.Founding = keys(), nil
	fails(t, s.Identify())
	same(t, s.Founding, nil)
}

func TestMayFound(t *testing.T) {
	s, cp1, cp2, e1, w1 := blank()
	w1.Err = engine.ErrUnreachable
	fails(t, s.MayFound())

	cp1.Err, cp2.EtcdData, e1.Err = engine.ErrUnreachable, true, engine.ErrUnreachable
	w1.Err, w1.Joined, cp2.etcdDataNamed = nil, true, true
	fails(t, s.MayFound(), "cp1 cannot be reached", "cp2 has etcd data in /var/lib/etcd", "e1 cannot be reached", "w1 has joined a cluster", "`spray reset`")
}
