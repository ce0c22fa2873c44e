package pki

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/util/keyutil"
)

// Keys are the secrets that make a cluster this cluster. Everything else can be issued from them.
type Keys struct {
	Cluster        Pair `json:"cluster"`
	FrontProxy     Pair `json:"frontProxy"`
	Etcd           Pair `json:"etcd"`
	ServiceAccount Pair `json:"serviceAccount"`
}

// They are RSA: every kubeadm reads that, and so does every service that trusts service account tokens.
const rsaBits = 2048

// Generate makes the keys of a new cluster.
func Generate(validity time.Duration) (Keys, error) {
	var k Keys
	var g errgroup.Group
	g.Go(func() (err error) { k.Cluster, err = newCA("kubernetes", validity); return err })
	g.Go(func() (err error) { k.FrontProxy, err = newCA("front-proxy-ca", validity); return err })
	g.Go(func() (err error) { k.Etcd, err = newCA("etcd-ca", validity); return err })
	g.Go(func() (err error) { k.ServiceAccount, err = newSigningKey(); return err })
	err := g.Wait()
	return k, err
}

func newCA(name string, validity time.Duration) (Pair, error) {
	key, err := rsa.GenerateKey(rand.Reader, rsaBits)
	if err != nil {
		return Pair{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: name},
		DNSNames:              []string{name},
		NotBefore:             time.Now().Add(-clockSlack),
		NotAfter:              time.Now().Add(validity),
		KeyUsage:              x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment | x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	return sign(template, template, key, key)
}

func newSigningKey() (Pair, error) {
	key, err := rsa.GenerateKey(rand.Reader, rsaBits)
	if err != nil {
		return Pair{}, err
	}
	public, err := x509.MarshalPKIXPublicKey(key.Public())
	if err != nil {
		return Pair{}, err
	}
	private, err := keyutil.MarshalPrivateKeyToPEM(key)
	return Pair{Cert: pem.EncodeToMemory(&pem.Block{Type: "PUBLIC KEY", Bytes: public}), Key: private}, err
}
