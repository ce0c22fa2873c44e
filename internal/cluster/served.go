package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
)

// Listener is a service that presents the certificate in File, at an address that its own host can dial.
type Listener struct{ Name, Address, File string }

// The names of the listeners, besides release.APIServer.
const (
	EtcdListener    = "etcd"
	KubeletListener = "kubelet"
)

// Listeners returns those that the host's files set up.
func (h *Host) Listeners() (all []Listener) {
	if h.APIServer != nil {
		all = append(all, Listener{release.APIServer, Loopback(planes{h}.settings().APIPort),
			cmp.Or(flag(h.APIServer, "tls-cert-file"), KubePair(h.Paths, "apiserver").Cert)})
	}
	if h.EtcdData {
		all = append(all, Listener{EtcdListener, Loopback(EtcdClientPort), EtcdMemberPair(h.Machine).Cert})
	}
	if h.Joined {
		all = append(all, h.kubeletListener())
	}
	return all
}

func (h *Host) kubeletListener() Listener {
	var config struct {
		Address            string `json:"address"`
		Port               int    `json:"port"`
		TLSCertFile        string `json:"tlsCertFile"`
		ServerTLSBootstrap bool   `json:"serverTLSBootstrap"`
	}
	_ = yaml.Unmarshal(h.kubeletConfig, &config) // what cannot be read has its default
	if address, err := netip.ParseAddr(config.Address); err != nil || address.IsUnspecified() {
		config.Address = "127.0.0.1"
	}
	if config.ServerTLSBootstrap {
		config.TLSCertFile = KubeletSignedServingCert
	}
	return Listener{KubeletListener, net.JoinHostPort(config.Address, strconv.Itoa(cmp.Or(config.Port, 10250))), cmp.Or(config.TLSCertFile, KubeletServingCert)}
}

// Served returns the certificate that a TLS server presents to the host, whoever issued it and however old it is.
func Served(ctx context.Context, host engine.Observer, address string) (*x509.Certificate, error) {
	ctx, cancel := context.WithTimeout(ctx, lookTimeout)
	defer cancel()
	conn, err := host.Dial(ctx, address)
	if err != nil {
		return nil, err
	}
	defer conn.Close() //nolint:errcheck // nothing was sent
	var leaf *x509.Certificate
	// Noted on the way: a server that wants a client's certificate fails the handshake after it has shown its own.
	err = tls.Client(conn, &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(s tls.ConnectionState) error {
		leaf = s.PeerCertificates[0]
		return nil
	}}).HandshakeContext(ctx)
	if leaf == nil {
		return nil, err
	}
	return leaf, nil
}

// Check says why the listener does not present the certificate that is in its file, or returns nil.
func (l Listener) Check(ctx context.Context, host engine.Observer) error {
	served, err := Served(ctx, host, l.Address)
	if err != nil {
		return fmt.Errorf("it does not answer at %s: %w", l.Address, err)
	}
	out, err := host.Query(ctx, engine.Sh("sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' %s", l.File))
	if err != nil {
		return err
	}
	if stored, _ := pki.Leaf([]byte(out)); !served.Equal(stored) {
		return errors.New("it serves another certificate than " + l.File)
	}
	return nil
}
