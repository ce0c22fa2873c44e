// Package pki makes and checks the certificates and keys of a cluster.
package pki

import (
	"cmp"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// clockSlack backdates certificates, so that a host whose clock is a little behind accepts them.
const clockSlack = time.Hour

// Pair is a certificate and its key, in PEM. For the service account key, Cert holds the public key.
type Pair struct {
	Cert []byte `json:"cert"`
	Key  []byte `json:"key"`
	// Renews, on a CA, chooses certificates to issue again even though they meet their requests.
	Renews Renewal `json:"-"`
	// Issues, on a CA, is the kind of key that its certificates get.
	Issues Algorithm `json:"-"`
	// OnlyFirst, on a CA whose Cert is a bundle, has what the others in it have signed issued again.
	OnlyFirst bool `json:"-"`
}

// Request describes a certificate.
type Request struct {
	CommonName string
	Groups     []string
	// Names are host names and addresses. A certificate with names also serves.
	Names    []string
	Validity time.Duration
	// Backdate starts the certificate that much earlier than usual.
	Backdate time.Duration
	// RenewBefore has a certificate renewed once less than this is left of it.
	RenewBefore time.Duration
}

// RequestLike returns the request for a certificate with the subject and names of leaf.
func RequestLike(leaf *x509.Certificate, validity time.Duration) Request {
	names := slices.Clone(leaf.DNSNames)
	for _, ip := range leaf.IPAddresses {
		names = append(names, ip.String())
	}
	return Request{CommonName: leaf.Subject.CommonName, Groups: leaf.Subject.Organization, Names: names, Validity: validity}
}

// Leaf parses the first certificate of a PEM file.
func Leaf(file []byte) (*x509.Certificate, error) {
	certs, err := cert.ParseCertsPEM(file)
	if err != nil {
		return nil, err
	}
	return certs[0], nil
}

// Issue returns a new certificate from the CA. Unless the CA says otherwise its key is ECDSA, which takes no time to make.
func (ca Pair) Issue(r Request) (Pair, error) {
	if len(ca.Key) == 0 {
		return Pair{}, fmt.Errorf("cannot issue a certificate for %s: no reachable host has the CA's key", r.CommonName)
	}
	signer, err := tls.X509KeyPair(ca.Cert, ca.Key)
	if err != nil {
		return Pair{}, fmt.Errorf("the CA for %s is damaged: %w", r.CommonName, err)
	}
	key, err := cmp.Or(ca.Issues, ECDSA).generate()
	if err != nil {
		return Pair{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: r.CommonName, Organization: r.Groups},
		NotBefore:             time.Now().Add(-clockSlack - r.Backdate),
		NotAfter:              time.Now().Add(r.Validity),
		KeyUsage:              x509.KeyUsageDigitalSignature,
		ExtKeyUsage:           []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
		BasicConstraintsValid: true,
	}
	if _, isRSA := key.(*rsa.PrivateKey); isRSA {
		template.KeyUsage |= x509.KeyUsageKeyEncipherment
	}
	if len(r.Names) > 0 {
		template.ExtKeyUsage = append(template.ExtKeyUsage, x509.ExtKeyUsageServerAuth)
	}
	for _, name := range canonical(r.Names) {
		if ip := net.ParseIP(name); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	issued, err := sign(template, signer.Leaf, key, signer.PrivateKey)
	ca.Renews.record(issued)
	return issued, err
}

// SelfSigned returns a self-signed serving certificate, as Kubernetes' programs make when they
// are given none. Theirs takes two RSA keys, and with that a second or so.
func SelfSigned(name string, validity time.Duration) (Pair, error) {
	key, err := ECDSA.generate()
	if err != nil {
		return Pair{}, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name},
		NotBefore: time.Now().Add(-clockSlack), NotAfter: time.Now().Add(validity),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	return sign(template, template, key, key)
}

func sign(template, parent *x509.Certificate, key crypto.Signer, parentKey crypto.PrivateKey) (Pair, error) {
	der, err := x509.CreateCertificate(rand.Reader, template, parent, key.Public(), parentKey)
	if err != nil {
		return Pair{}, fmt.Errorf("sign the certificate for %s: %w", template.Subject.CommonName, err)
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	return Pair{Cert: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), Key: keyPEM}, err
}

// Signed reports whether the CA issued leaf.
func (ca Pair) Signed(leaf *x509.Certificate) bool {
	cas, err := cert.ParseCertsPEM(ca.Cert)
	return err == nil && slices.ContainsFunc(cas, func(c *x509.Certificate) bool { return leaf.CheckSignatureFrom(c) == nil })
}

// Accepts reports whether leaf may stay: the CA issued it, and is not being replaced.
func (ca Pair) Accepts(leaf *x509.Certificate) bool {
	if ca.OnlyFirst {
		return ca.Signer().Signed(leaf)
	}
	return ca.Signed(leaf)
}

// Signer returns the CA without the others that its bundle trusts.
func (ca Pair) Signer() Pair {
	if first, _ := pem.Decode(ca.Cert); first != nil {
		ca.Cert = pem.EncodeToMemory(first)
	}
	return ca
}

// Check returns why p is not what the CA would issue for r, or nil.
func (ca Pair) Check(p Pair, r Request) error {
	pair, err := tls.X509KeyPair(p.Cert, p.Key)
	if err != nil {
		return err
	}
	leaf, has := pair.Leaf, RequestLike(pair.Leaf, r.Validity)
	switch {
	case !ca.Accepts(leaf):
		return errors.New("another CA issued it")
	case time.Until(leaf.NotAfter) <= r.RenewBefore || ca.Renews.Chooses(leaf, r.Validity):
		return errors.New("it is due for renewal")
	case has.CommonName != r.CommonName || !slices.Equal(canonical(has.Groups), canonical(r.Groups)):
		return errors.New("its subject differs")
	case !slices.Equal(canonical(has.Names), canonical(r.Names)):
		return errors.New("its names differ")
	}
	return nil
}

// Keep returns p if it passes Check, and otherwise a new certificate.
func (ca Pair) Keep(p Pair, r Request) (Pair, error) {
	if ca.Check(p, r) == nil {
		return p, nil
	}
	return ca.Issue(r)
}

// ClientTLS returns a configuration that trusts the CA, with a client certificate that exists only in memory.
func (ca Pair) ClientTLS(serverName string) (*tls.Config, error) {
	return ca.ClientTLSAs(serverName, "spray")
}

// ClientTLSAs is ClientTLS for a user and its groups.
func (ca Pair) ClientTLSAs(serverName, user string, groups ...string) (*tls.Config, error) {
	ca.Issues = ECDSA
	p, err := ca.Issue(Request{CommonName: user, Groups: groups, Validity: 72 * time.Hour})
	if err != nil {
		return nil, err
	}
	client, err := tls.X509KeyPair(p.Cert, p.Key)
	if err != nil {
		return nil, err
	}
	roots, err := cert.NewPoolFromBytes(ca.Cert)
	return &tls.Config{ServerName: serverName, RootCAs: roots, Certificates: []tls.Certificate{client}, MinVersion: tls.VersionTLS12}, err
}

// canonical returns the names sorted and without repeats, with each address in its standard form.
func canonical(names []string) []string {
	names = slices.Clone(names)
	for i, name := range names {
		if ip := net.ParseIP(name); ip != nil {
			names[i] = ip.String()
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}
