package pki

import (
	"bytes"
	"cmp"
	"crypto"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/util/keyutil"
)

// Algorithm is a kind of key, by kubeadm's name for it.
type Algorithm string

// The default kinds of key. A cluster's Keys are RSA, which every kubeadm reads, as does all that trusts service account tokens.
const (
	RSA   Algorithm = "RSA-2048"
	ECDSA Algorithm = "ECDSA-P256"
)

func (a Algorithm) generate() (crypto.Signer, error) {
	if a == ECDSA {
		return ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	}
	bits, err := strconv.Atoi(strings.TrimPrefix(string(cmp.Or(a, RSA)), "RSA-"))
	if err != nil {
		return nil, fmt.Errorf("%s is no kind of key", a)
	}
	return rsa.GenerateKey(rand.Reader, bits)
}

// Keys are the secrets that make a cluster this cluster. Everything else can be issued from them.
type Keys struct {
	Cluster        Pair `json:"cluster"`
	FrontProxy     Pair `json:"frontProxy"`
	Etcd           Pair `json:"etcd"`
	ServiceAccount Pair `json:"serviceAccount"`
}

// Parts returns the four pairs, in the order of their fields.
func (k *Keys) Parts() []*Pair { return []*Pair{&k.Cluster, &k.FrontProxy, &k.Etcd, &k.ServiceAccount} }

// Issuing returns the keys with CAs whose certificates get that kind of key.
func (k Keys) Issuing(a Algorithm) Keys {
	k.Cluster.Issues, k.FrontProxy.Issues, k.Etcd.Issues = a, a, a
	return k
}

// Generate makes the keys of a new cluster.
func Generate(validity time.Duration) (Keys, error) { return GenerateWith(RSA, validity, "") }

// GenerateWith is Generate for a kind of key, and with a suffix to the CAs' names. OpenSSL may confuse two CAs of one name.
func GenerateWith(a Algorithm, validity time.Duration, suffix string) (Keys, error) {
	var k Keys
	var g errgroup.Group
	g.Go(func() (err error) { k.Cluster, err = NewCA(a, "kubernetes"+suffix, validity); return err })
	g.Go(func() (err error) { k.FrontProxy, err = NewCA(a, "front-proxy-ca"+suffix, validity); return err })
	g.Go(func() (err error) { k.Etcd, err = NewCA(a, "etcd-ca"+suffix, validity); return err })
	g.Go(func() (err error) { k.ServiceAccount, err = newSigningKey(a); return err })
	err := g.Wait()
	return k, err
}

// NewCA returns a new CA.
func NewCA(a Algorithm, name string, validity time.Duration) (Pair, error) {
	key, err := a.generate()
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

func newSigningKey(a Algorithm) (Pair, error) {
	key, err := a.generate()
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

// KeyIDs returns the ID of each key in a file of certificates or public keys, as a token's header has it.
func KeyIDs(file []byte) (ids []string) {
	keys, _ := keyutil.ParsePublicKeysPEM(file) // a damaged file has none
	for _, key := range keys {
		if der, err := x509.MarshalPKIXPublicKey(key); err == nil {
			sum := sha256.Sum256(der)
			ids = append(ids, base64.RawURLEncoding.EncodeToString(sum[:]))
		}
	}
	return ids
}

// ShareKey reports whether two files of certificates or public keys have a key in common.
func ShareKey(a, b []byte) bool {
	others := KeyIDs(b)
	return slices.ContainsFunc(KeyIDs(a), func(id string) bool { return slices.Contains(others, id) })
}

// Bundle joins PEM files.
func Bundle(files ...[]byte) (all []byte) {
	for _, file := range files {
		if file = bytes.TrimSpace(file); len(file) > 0 {
			all = append(append(all, file...), '\n')
		}
	}
	return all
}

// Without returns a bundle without the certificates whose keys are among the retired ones.
func Without(bundle, retired []byte) (rest []byte) {
	for block, more := pem.Decode(bundle); block != nil; block, more = pem.Decode(more) {
		if one := pem.EncodeToMemory(block); !ShareKey(one, retired) {
			rest = append(rest, one...)
		}
	}
	return rest
}
