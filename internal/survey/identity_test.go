package survey

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"net"
	"net/netip"
	"slices"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
)

// blank is a survey of two control planes, an etcd host and a worker, none of which holds anything.
func blank() (s *Survey, cp1, cp2, e1, w1 *Host) {
	s = &Survey{}
	for _, name := range []string{"cp1", "cp2", "e1", "w1"} {
		h := machine(name, "10.0.0.1", nil)
		h.ControlPlane, h.EtcdMember, h.Worker, h.Paths.EtcdData = name[0] == 'c', name[0] == 'e', name[0] == 'w', "/var/lib/etcd"
		s.put(h)
	}
	return s, s.Host("cp1"), s.Host("cp2"), s.Host("e1"), s.Host("w1")
}

func TestIdentifyGathersKeysFromAnyHost(t *testing.T) {
	s, cp1, cp2, e1, w1 := blank()
	testkit.Fails(t, s.identify())
	testkit.Same(t, s.Exists(), false)

	k := testkit.Keys()
	// The first host has lost the key, and an editor has been at its certificate.
	cp1.Keys.Cluster.Cert = slices.Concat([]byte("\n"), k.Cluster.Cert, []byte("\n"))
	cp2.Keys = pki.Keys{Cluster: k.Cluster, FrontProxy: k.FrontProxy, ServiceAccount: k.ServiceAccount}
	e1.Keys.Etcd, w1.Keys.Cluster.Cert = k.Etcd, k.Cluster.Cert
	testkit.Fails(t, s.identify())
	testkit.Same(t, s.Keys, k)
	testkit.Same(t, s.MissingKeys(), nil)

	cp2.Err = engine.ErrUnreachable
	testkit.Fails(t, s.identify())
	testkit.Same(t, s.Exists(), true)
	testkit.Same(t, s.MissingKeys(), []string{"cluster CA", "front proxy CA", "service account key"})
}

func TestIdentifyRefusesTwoClusters(t *testing.T) {
	other := testkit.Keys().FrontProxy
	for _, a := range cas {
		s, cp1, cp2, _, w1 := blank()
		cp1.Keys, cp2.Keys, w1.Keys = testkit.Keys(), testkit.Keys(), testkit.Keys()
		if a.name == "front proxy CA" {
			*a.of(&cp1.Keys) = testkit.Keys().Etcd
		} else {
			*a.of(&cp1.Keys) = other
		}
		testkit.Fails(t, s.identify(), "different clusters: their "+a.name, Fingerprint(a.of(&cp1.Keys).Cert)+" on cp1, but ", " on cp2, w1;", "spray reset --limit")

		testkit.Fails(t, s.IdentifyAmong(func(h *Host) bool { return h != cp1 }), "different clusters")
		testkit.Same(t, s.Keys, testkit.Keys())
	}
}

func TestADamagedCertificateIsNoOtherCluster(t *testing.T) {
	s, cp1, cp2, _, _ := blank()
	cp1.Keys, cp2.Keys = testkit.Keys(), testkit.Keys()
	cp1.Keys.Cluster.Cert, cp1.Keys.ServiceAccount.Cert = testkit.Keys().Cluster.Cert[:200], []byte("junk")
	testkit.Fails(t, s.identify())
	testkit.Same(t, s.Keys, testkit.Keys())
	testkit.Same(t, cp1.InOtherCluster(s.Keys), false)
}

func TestIdentifyWantsOneNamePerMachine(t *testing.T) {
	s, cp1, _, _, w1 := blank()
	w1.KubeletCert = &x509.Certificate{Subject: pkix.Name{CommonName: "system:node:w1"}}
	testkit.Fails(t, s.identify())
	w1.Facts.Identity, w1.NodeName = cp1.Facts.Identity, "w2"
	testkit.Fails(t, s.identify(), "cp1 and w1 are the same machine", "w1 is running as the node w1, not w2")
}

func TestIdentifyResumesAFounding(t *testing.T) {
	s, cp1, cp2, _, _ := blank()
	cp2.Founding = &Founding{Keys: testkit.Keys(), Members: map[string]string{"e1": "https://10.0.0.3:2380"}}
	testkit.Fails(t, s.identify())
	testkit.Same(t, s.Keys, testkit.Keys())
	testkit.Same(t, s.Founding, cp2.Founding)

	cp1.Keys.Cluster = testkit.Keys().Etcd
	testkit.Fails(t, s.identify(), "different clusters")

	cp1.Keys, cp2.Founding = testkit.Keys(), nil
	testkit.Fails(t, s.identify())
	testkit.Same(t, s.Founding, nil)
}

func TestMayFound(t *testing.T) {
	s, cp1, cp2, e1, w1 := blank()
	w1.Err = engine.ErrUnreachable
	testkit.Fails(t, s.CheckNewCluster())

	cp1.Err, cp2.EtcdData, e1.Err = engine.ErrUnreachable, true, engine.ErrUnreachable
	w1.Err, w1.Joined, cp2.etcdDataNamed = nil, true, true
	testkit.Fails(t, s.CheckNewCluster(), "cp1 cannot be reached", "cp2 has etcd data in /var/lib/etcd", "e1 cannot be reached", "w1 has joined a cluster", "`spray reset`")
}

func machine(name, address string, to map[string]net.Listener) *Host {
	return &Host{
		Machine: spec.Machine{Name: name, NodeName: name}, Target: engine.NewTarget(name, testkit.Routes{To: to}),
		Facts: &facts.Facts{Identity: name, Addresses: []facts.Address{{Prefix: netip.MustParsePrefix(address + "/24")}}},
	}
}
