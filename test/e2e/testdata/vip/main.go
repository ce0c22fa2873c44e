//go:build linux

// Vip stands in for kube-vip, whose image the lab lacks. With the settings and the kubeconfig that
// spray gives kube-vip, it takes a Lease, puts the address on the interface, and listens.
package main

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"log"
	"net"
	"net/http"
	"os"
	"regexp"
	"strings"

	"golang.org/x/sys/unix"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func takeLease() {
	config, err := os.ReadFile("/etc/kubernetes/admin.conf")
	check(err)
	field := func(name string) []byte {
		data, err := base64.StdEncoding.DecodeString(string(regexp.MustCompile(name + `-data: (\S+)`).FindSubmatch(config)[1]))
		check(err)
		return data
	}
	pair, err := tls.X509KeyPair(field("client-certificate"), field("client-key"))
	check(err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(field("certificate-authority"))
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: []tls.Certificate{pair}}}}
	response, err := client.Post("https://kubernetes:"+os.Getenv("port")+"/apis/coordination.k8s.io/v1/namespaces/"+os.Getenv("cp_namespace")+"/leases",
		"application/json", strings.NewReader(`{"metadata": {"name": "`+os.Getenv("vip_leasename")+`"}}`))
	check(err)
	if response.StatusCode != http.StatusCreated && response.StatusCode != http.StatusConflict {
		log.Fatal("the Lease: ", response.Status)
	}
}

func main() {
	takeLease()
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	check(err)
	set := func(request uint, ip net.IP) {
		alias, err := unix.NewIfreq(os.Getenv("vip_interface") + ":vip")
		check(err)
		check(alias.SetInet4Addr(ip.To4()))
		check(unix.IoctlIfreq(socket, request, alias))
	}
	set(unix.SIOCSIFADDR, net.ParseIP(os.Getenv("address")))
	set(unix.SIOCSIFNETMASK, net.IPv4bcast)
	check(http.ListenAndServe(os.Getenv("prometheus_server"), nil))
}
