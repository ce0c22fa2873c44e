package survey

import (
	"context"
	"crypto/x509"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
)

// Use says what a certificate is to the cluster.
type Use string

// The uses.
const (
	UseCA             Use = "authority"
	UseControlPlane   Use = "control-plane"
	UseEtcd           Use = "etcd"
	UseKubelet        Use = "kubelet"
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

// uses has the files that the host's own services and administrators depend on.
func (h *Host) uses() map[string]Use {
	p := h.Paths
	uses := map[string]Use{layout.KubeletCert: UseKubelet, path.Join(p.Config, "kubelet.conf"): UseKubelet}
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
			uses[file] = UseControlPlane
		}
	}
	return uses
}

// Certificates lists all that the host has of Kubernetes, etcd and its kubelet, by file. No key leaves the host.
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
		held := Held{File: file, Use: uses[file]}
		held.Leaf, _ = pki.Leaf([]byte(content))
		if held.Use == "" {
			held.Use = UseOther
		}
		if held.Leaf != nil || held.Use != UseOther {
			all = append(all, held)
		}
	}
	// Root's kubeconfig is renewed while it is a copy.
	for i, copied := range all {
		if copied.File == rootConfig && slices.ContainsFunc(all, func(c Held) bool { return c.Use == UseControlPlane && copied.Leaf.Equal(c.Leaf) }) {
			all[i].Use = UseControlPlane
		}
	}
	slices.SortFunc(all, func(a, b Held) int { return strings.Compare(a.File, b.File) })
	return slices.CompactFunc(all, func(a, b Held) bool { return a.File == b.File }), nil
}
