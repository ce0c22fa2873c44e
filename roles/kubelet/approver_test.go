package kubelet

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"net"
	"net/netip"
	"testing"

	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

func TestOnlyTheInventorysNamesAreApproved(t *testing.T) {
	host := stepstest.New(t, "od", "tr")
	allowed, err := allowedRequests(&spec.Host{
		Machine: spec.Machine{NodeName: "w1"}, IP: netip.MustParseAddr("10.0.0.9"), AccessIP: netip.MustParseAddr("10.0.0.10"),
	})
	if err != nil {
		t.Fatal(err)
	}
	request := func(node string, names []string, addresses ...string) string {
		template := &x509.CertificateRequest{Subject: pkix.Name{CommonName: "system:node:" + node, Organization: []string{"system:nodes"}}, DNSNames: names}
		for _, address := range addresses {
			template.IPAddresses = append(template.IPAddresses, net.ParseIP(address))
		}
		key, _ := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
		der, err := x509.CreateCertificateRequest(rand.Reader, template, key)
		if err != nil {
			t.Fatal(err)
		}
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}))
	}
	own := []string{"w1"}
	good := request("w1", own, "10.0.0.9")
	var pending string
	for _, r := range [][3]string{
		{"csr-other-name", "system:node:w1", request("w1", []string{"kubernetes", "w1"}, "10.0.0.9")},
		{"csr-own", "system:node:w1", good},
		{"csr-other-address", "system:node:w1", request("w1", own, "10.0.0.1")},
		{"csr-other-subject", "system:node:w1", request("w2", own, "10.0.0.9")},
		{"csr-other-node", "system:node:w2", good},
		{"csr-no-node", "alice", good},
		{"csr-two-blocks", "system:node:w1", good + good},
		{"csr-odd\nname", "system:node:w1", good},
		{"csr-damaged", "system:node:w1", "text"},
		{"csr-both-addresses", "system:node:w1", request("w1", own, "10.0.0.10", "10.0.0.9")},
	} {
		pending += fmt.Sprintf("%x %x %s\n", r[0], r[1], base64.StdEncoding.EncodeToString([]byte(r[2])))
	}
	host.Write(map[string]string{"/pending": pending, "/approve": string(approveScript(layout.Paths{Bin: "/opt", Config: "/etc"}, 6443)), "/opt/kubectl": `#!/bin/sh
case $* in
*certificatesigningrequests*) cat /pending ;;
*" spray-v1-serving-w1 "*) echo ` + allowed + ` ;;
*"certificate approve"*) shift 8; echo "$1" >> /approved ;;
esac
`})
	host.Want("chmod +x /opt/kubectl; sh /approve > /said; cat /approved", "csr-own\ncsr-both-addresses")
}
