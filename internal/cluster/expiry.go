package cluster

import (
	"context"
	"crypto/x509"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/pki"
)

// KubeletServingCert is the one that a kubelet signs for itself at its first start, and never renews.
const KubeletServingCert = KubeletDir + "/pki/kubelet.crt"

// KubeletSignedServingCert is a link to the one that the cluster's authority signs instead, for a kubelet that rotates it.
const KubeletSignedServingCert = KubeletDir + "/pki/kubelet-server-current.pem"

// Use says what a certificate is to the cluster.
type Use string

// The uses.
const (
	UseAuthority      Use = "authority"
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
	uses := map[string]Use{KubeletCert: UseKubelet, path.Join(p.Config, "kubelet.conf"): UseKubelet}
	for _, files := range []PairFiles{KubePair(p, "ca"), KubePair(p, "front-proxy-ca"), EtcdAuthority(p)} {
		uses[files.Cert] = UseAuthority
	}
	if file := h.kubeletListener().File; file == KubeletServingCert || file == KubeletSignedServingCert {
		uses[file] = UseKubeletServing
	}
	if h.EtcdMember {
		for _, files := range []PairFiles{EtcdMemberPair(h.Machine), EtcdPeerPair(h.Machine), EtcdAdminPair(h.Machine)} {
			uses[files.Cert] = UseEtcd
		}
	}
	if h.ControlPlane {
		for _, file := range []string{
			KubePair(p, "apiserver").Cert, KubePair(p, "apiserver-kubelet-client").Cert, KubePair(p, "front-proxy-client").Cert,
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
		h.Paths.Certs, h.Paths.Certs, EtcdCertDir, h.Paths.Config, rootConfig, KubeletCert, KubeletServingCert).Script + engine.QuoteAll(more) + `; do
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
