package survey

import (
	"cmp"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/probe"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// Use says what a certificate is to the cluster.
type Use string

// The uses of a certificate.
const (
	UseCA             Use = "authority"
	useControlPlane   Use = "control-plane"
	UseEtcd           Use = "etcd"
	useKubelet        Use = "kubelet"
	UseKubeletServing Use = "kubelet-serving"
	// UseOther is for a file that spray neither writes nor renews, such as a spare one of Kubespray's.
	UseOther Use = "other"
)

// Held is a certificate that a host has in a file, perhaps a kubeconfig.
type Held struct {
	File string
	Use  Use
	// Leaf is nil if the file is damaged.
	Leaf *x509.Certificate
}

// uses maps the certificate files that the host's services and administrators depend on to their use.
func (h *Host) uses() map[string]Use {
	p := h.Paths
	uses := map[string]Use{layout.KubeletCert: useKubelet, path.Join(p.Config, "kubelet.conf"): useKubelet}
	for _, files := range []layout.PairFiles{layout.KubePair(p, "ca"), layout.KubePair(p, "front-proxy-ca"), layout.EtcdCA(p)} {
		uses[files.Cert] = UseCA
	}
	if file := h.kubeletListener().File; file == layout.KubeletServingCert || file == layout.KubeletSignedServingCert {
		uses[file] = UseKubeletServing
	}
	if h.EtcdMember {
		for _, files := range []layout.PairFiles{spec.EtcdMemberPair(h.Machine), spec.EtcdPeerPair(h.Machine), spec.EtcdAdminPair(h.Machine)} {
			uses[files.Cert] = UseEtcd
		}
	}
	if h.ControlPlane {
		for _, file := range []string{
			layout.KubePair(p, "apiserver").Cert, layout.KubePair(p, "apiserver-kubelet-client").Cert, layout.KubePair(p, "front-proxy-client").Cert,
			flag(h.APIServer, "etcd-certfile"), path.Join(p.Config, "admin.conf"), path.Join(p.Config, "super-admin.conf"),
			"/etc/kubernetes/controller-manager.conf", "/etc/kubernetes/scheduler.conf",
		} {
			uses[file] = useControlPlane
		}
	}
	return uses
}

// Certificates returns the host's certificates of Kubernetes, etcd and the kubelet, sorted by file. No key leaves the host.
func (h *Host) Certificates(ctx context.Context) ([]Held, error) {
	const rootConfig = "/root/.kube/config"
	var more []string
	for _, l := range h.Listeners() {
		more = append(more, l.File)
	}
	script := engine.Sh(`for f in %s/*.crt %s/etcd/*.crt %s/*.pem %s/*.conf /etc/kubernetes/*.conf %s %s %s `,
		h.Paths.Certs, h.Paths.Certs, layout.EtcdCertDir, h.Paths.Config, rootConfig, layout.KubeletCert, layout.KubeletServingCert).Script + engine.QuoteAll(more) + `; do
	[ -f "$f" ] || continue
	case $f in
	*-key.pem) ;;
	*.conf | */config)
		data=$(sed -n 's/^ *client-certificate-data: *//p' "$f" | head -n 1)
		[ -z "$data" ] || { printf '\nfile %s\n' "$f"; echo "$data" | base64 -d 2>/dev/null; } ;;
	*) printf '\nfile %s\n' "$f"; sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' "$f" ;;
	esac
done; exit 0`
	out, err := h.Target.Query(ctx, engine.Command{Script: script})
	if err != nil {
		return nil, fmt.Errorf("read the certificates: %w", err)
	}
	uses := h.uses()
	var all []Held
	for _, part := range strings.Split(out, "\nfile ")[1:] {
		file, content, _ := strings.Cut(part, "\n")
		held := Held{File: file, Use: cmp.Or(uses[file], UseOther)}
		held.Leaf, _ = pki.Leaf([]byte(content))
		if held.Leaf != nil || held.Use != UseOther {
			all = append(all, held)
		}
	}
	// Root's kubeconfig is renewed while it is a copy.
	for i, copied := range all {
		if copied.File == rootConfig && slices.ContainsFunc(all, func(c Held) bool { return c.Use == useControlPlane && copied.Leaf.Equal(c.Leaf) }) {
			all[i].Use = useControlPlane
		}
	}
	slices.SortFunc(all, func(a, b Held) int { return strings.Compare(a.File, b.File) })
	return slices.CompactFunc(all, func(a, b Held) bool { return a.File == b.File }), nil
}

// Listener is a service that presents the certificate in File, at an address that its own host can dial.
type Listener struct{ Name, Address, File string }

// The names of the listeners, besides release.APIServer.
const (
	EtcdListener    = "etcd"
	KubeletListener = "kubelet"
)

// Listeners returns the listeners that the host's files set up.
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

// Check fails unless the listener presents the certificate that is in its file.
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
