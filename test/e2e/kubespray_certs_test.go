//go:build e2e

package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net"
	"slices"
	"strings"
	"testing"
	"time"
)

// etcdCertificates returns shell text that writes what Kubespray gives every member of etcd: the CA
// with its key, three pairs for each member and one for any other host, all with one list of names.
func etcdCertificates(t *testing.T, v variant) string {
	t.Helper()
	var script strings.Builder
	hosts, members := v.shape().inheritedHosts(), v.shape().inheritedMembers()
	put := func(name, kind string, der []byte) {
		fmt.Fprintf(&script, "put 644 $certs/%s.pem <<END\n%sEND\n", name, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	var (
		ca    *x509.Certificate
		caKey *rsa.PrivateKey
	)
	// The first that it issues signs itself, and then the others.
	issue := func(name string, c x509.Certificate) {
		key, err := rsa.GenerateKey(rand.Reader, 2048)
		must(t, err)
		c.Subject, c.BasicConstraintsValid = pkix.Name{CommonName: "etcd-" + name}, true
		c.NotBefore, c.NotAfter = time.Now().Add(-time.Hour), time.Now().AddDate(0, 0, 36500)
		if ca == nil {
			ca, caKey = &c, key
		}
		der, err := x509.CreateCertificate(rand.Reader, &c, ca, key.Public(), caKey)
		must(t, err)
		put(name, "CERTIFICATE", der)
		// OpenSSL 3 changed the form of the keys that it writes.
		if v.old {
			put(name+"-key", "RSA PRIVATE KEY", x509.MarshalPKCS1PrivateKey(key))
			return
		}
		der, err = x509.MarshalPKCS8PrivateKey(key)
		must(t, err)
		put(name+"-key", "PRIVATE KEY", der)
	}
	issue("ca", x509.Certificate{IsCA: true})
	leaf := x509.Certificate{
		KeyUsage:    x509.KeyUsageContentCommitment | x509.KeyUsageDigitalSignature | x509.KeyUsageKeyEncipherment,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth, x509.ExtKeyUsageServerAuth},
		DNSNames:    slices.Concat(members, []string{"localhost", "etcd", "etcd.kube-system", "etcd.kube-system.svc", "etcd.kube-system.svc.cluster.local"}),
		IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1), net.IPv6loopback},
	}
	for _, host := range members {
		leaf.IPAddresses = append(leaf.IPAddresses, net.ParseIP(address(host)))
	}
	for _, host := range members {
		issue("member-"+host, leaf)
		issue("admin-"+host, leaf)
	}
	for _, host := range hosts {
		issue("node-"+host, leaf)
	}
	return script.String()
}
