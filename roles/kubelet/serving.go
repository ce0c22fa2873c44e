package kubelet

import (
	"context"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	_ "embed"
	"encoding/hex"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/timer"
)

const (
	// servingCert is a link, which the kubelet moves when it rotates.
	servingCert       = layout.KubeletSignedServingCert
	issuedServingCert = layout.KubeletDir + "/pki/kubelet-server-issued.pem"

	// allowedPrefix, followed by a node's name, names the ConfigMap that lists the requests to approve for that node.
	allowedPrefix = "spray-v1-serving-"
)

func servingRequest(c *spec.Cluster, h *spec.Host) pki.Request {
	request := clientRequest(c, h)
	request.Names = append([]string{h.NodeName}, spec.AddressTexts(h.IPs())...)
	return request
}

// serving returns the step that gives a kubelet its first serving certificate, and another if it has failed to
// rotate. Without one it would answer nobody until an approver had got to its request.
func (r Steps) serving(h *spec.Host) engine.Step {
	request := servingRequest(r.Cluster, h)
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if !Of(h).RotateServing {
			return nil, nil
		}
		current, err := host.Query(ctx, engine.Sh("[ ! -e %s ] || sed -n '/BEGIN CERTIFICATE/,/END CERTIFICATE/p' %s", servingCert, servingCert))
		if err != nil {
			return nil, err
		}
		// The kubelet rotates by nine tenths of the life.
		if leaf, err := pki.Leaf([]byte(current)); err == nil && r.CA.Accepts(leaf) && time.Until(leaf.NotAfter) > leaf.NotAfter.Sub(leaf.NotBefore)/12 {
			return nil, nil
		}
		return []engine.Change{steps.OweRestart(name), {Summary: "give the kubelet a serving certificate", Apply: func(ctx context.Context, host engine.Target) error {
			pair, err := r.CA.Issue(request)
			if err != nil {
				return err
			}
			if err := (steps.File{Path: issuedServingCert, Content: slices.Concat(pair.Cert, pair.Key), Secret: true}).Write(ctx, host); err != nil {
				return err
			}
			return steps.File{Path: servingCert, Link: issuedServingCert}.Write(ctx, host)
		}}}, nil
	})
}

// allowedRequests returns, in hexadecimal, the signed part of each request that h's kubelet may make, less its key.
// So the approver needs no parser, and nothing that is not in the inventory can be in a request that it accepts.
func allowedRequests(h *spec.Host) (string, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return "", err
	}
	point, err := key.PublicKey.Bytes()
	if err != nil {
		return "", err
	}
	// A cloud provider may add the outer address. The kubelet sorts them as text.
	sorted := func(addresses []netip.Addr) []netip.Addr {
		slices.SortFunc(addresses, func(a, b netip.Addr) int { return strings.Compare(a.String(), b.String()) })
		return slices.Compact(addresses)
	}
	var allowed []string
	for _, addresses := range [][]netip.Addr{sorted(h.IPs()), sorted(h.AllIPs())} {
		template := &x509.CertificateRequest{
			Subject: pkix.Name{CommonName: "system:node:" + h.NodeName, Organization: []string{"system:nodes"}}, DNSNames: []string{h.NodeName},
		}
		for _, address := range addresses {
			template.IPAddresses = append(template.IPAddresses, address.AsSlice())
		}
		der, err := x509.CreateCertificateRequest(rand.Reader, template, key)
		if err != nil {
			return "", err
		}
		request, err := x509.ParseCertificateRequest(der)
		if err != nil {
			return "", err
		}
		allowed = append(allowed, strings.Replace(hex.EncodeToString(request.RawTBSCertificateRequest), hex.EncodeToString(point[1:]), "", 1))
	}
	return strings.Join(slices.Compact(allowed), " "), nil
}

// AllowServingRequests returns the step that tells the approver what h's kubelet may ask for. That is kept where no kubelet
// can write, and goes with the Node.
func (r Steps) AllowServingRequests(h *spec.Host) engine.Step {
	configMaps, name := r.API.CoreV1().ConfigMaps(metav1.NamespaceSystem), allowedPrefix+h.NodeName
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		allowed, err := allowedRequests(h)
		if err != nil {
			return nil, err
		}
		node, err := r.API.Node(ctx, h.NodeName)
		if err != nil {
			return nil, kube.Pending(err)
		}
		want := &corev1.ConfigMap{Data: map[string]string{"requests": allowed}, ObjectMeta: metav1.ObjectMeta{
			Name: name, OwnerReferences: []metav1.OwnerReference{{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}},
		}}
		live, err := configMaps.Get(ctx, name, metav1.GetOptions{})
		if kube.IgnoreNotFound(err) != nil || live.Data["requests"] == allowed && slices.Equal(live.OwnerReferences, want.OwnerReferences) {
			return nil, kube.Pending(err)
		}
		return []engine.Change{{Summary: "let " + h.NodeName + " rotate its serving certificate", Apply: func(ctx context.Context, _ engine.Target) error {
			return kube.Retry(ctx, "the ConfigMap "+name, func(ctx context.Context) error {
				_, err := configMaps.Update(ctx, want, metav1.UpdateOptions{})
				if apierrors.IsNotFound(err) {
					_, err = configMaps.Create(ctx, want, metav1.CreateOptions{})
				}
				return err
			})
		}}}, nil
	})
}

const (
	approver      = "kubelet-csr-approver"
	approverTimer = steps.Unit(approver + ".timer")

	approverService = `[Unit]
Description=Approve the kubelets' requests for serving certificates

[Service]
Type=oneshot
ExecStart=/bin/sh %s
TimeoutStartSec=10min
`
	// A kubelet waits 15 minutes for an answer before it asks again.
	approverSchedule = `[Unit]
Description=Approve the kubelets' requests for serving certificates

[Timer]
OnActiveSec=1min
OnUnitInactiveSec=1min

[Install]
WantedBy=timers.target
`
)

//go:embed approve.sh
var approveText string

func approverOf(p layout.Paths) timer.Timer {
	return timer.Timer{Name: approver, Script: path.Join(p.Config, approver+".sh")}
}

func approveScript(p layout.Paths, port int) []byte {
	return []byte(engine.Sh("kubectl=%s kubeconfig=%s server=%s prefix=%s\n",
		path.Join(p.Bin, "kubectl"), path.Join(p.Config, "admin.conf"), layout.Loopback(port), allowedPrefix).Script + approveText)
}

// Approved reports whether the control planes approve the serving certificates of h's kubelet.
func Approved(h *spec.Host) bool { return Of(h).RotateServing && Of(h).ApproveServing }

// installApprover adds the nodes that install or remove the approver of serving certificates on each control plane.
func installApprover(g *graph.Builder) {
	const name = "kubelet/approver"
	nodes := g.Nodes()
	for _, h := range g.ControlPlanes() {
		switch t := approverOf(h.Paths); {
		case slices.ContainsFunc(nodes, Approved):
			g.Add(h, name, t.Install(timer.Files{
				Script:  approveScript(h.Paths, g.Cluster.API.Port),
				Service: fmt.Appendf(nil, approverService, render.UnitWord(t.Script)), Timer: []byte(approverSchedule),
			})).Tags(Tags).After(graph.PlaneConfigured, graph.ToolsReady)
		case len(nodes) == len(g.Cluster.Nodes()) || !Of(h).ApproveServing: // else one that was not asked may need it
			g.Add(h, name, t.RemoveOwn("")).Tags(Tags)
		}
	}
}
