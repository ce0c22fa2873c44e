package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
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
		all = append(all, Listener{release.APIServer, layout.Loopback(planes{h}.settings().APIPort),
			cmp.Or(flag(h.APIServer, "tls-cert-file"), layout.KubePair(h.Paths, "apiserver").Cert)})
	}
	if h.EtcdData {
		all = append(all, Listener{EtcdListener, layout.Loopback(layout.EtcdClientPort), spec.EtcdMemberPair(h.Machine).Cert})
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
		config.TLSCertFile = layout.KubeletSignedServingCert
	}
	return Listener{KubeletListener, net.JoinHostPort(config.Address, strconv.Itoa(cmp.Or(config.Port, 10250))), cmp.Or(config.TLSCertFile, layout.KubeletServingCert)}
}

// Check says why the listener does not present the certificate that is in its file, or returns nil.
func (l Listener) Check(ctx context.Context, host engine.Observer) error {
	served, err := probe.Certificate(ctx, host, l.Address)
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

// APIServerPairs returns the certificates that the host's API server presents, as its manifest names them.
func (h *Host) APIServerPairs() (pairs []layout.PairFiles) {
	for _, flags := range [][2]string{
		{"tls-cert-file", "tls-private-key-file"}, {"kubelet-client-certificate", "kubelet-client-key"},
		{"proxy-client-cert-file", "proxy-client-key-file"}, {"etcd-certfile", "etcd-keyfile"},
	} {
		if pair := (layout.PairFiles{Cert: flag(h.APIServer, flags[0]), Key: flag(h.APIServer, flags[1])}); pair.Cert != "" && pair.Key != "" {
			pairs = append(pairs, pair)
		}
	}
	return pairs
}
