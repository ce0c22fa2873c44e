package calico

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/certfile"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// Kubespray up to 2.22 writes one of these on each host, and Calico's pod does not work without it.
// The pod makes the second from the first. Where it needs no template, it also writes calicoKubeconfig.
const (
	calicoTemplate   = layout.CNIConfigDir + "/calico.conflist.template"
	calicoList       = layout.CNIConfigDir + "/10-calico.conflist"
	calicoKubeconfig = layout.CNIConfigDir + "/calico-kubeconfig"
)

// calicoPrograms come with the configuration where there is no template, as in Kubespray 2.8.
var calicoPrograms = []string{"/opt/cni/bin/calico", "/opt/cni/bin/calico-ipam"}

// peerFiles gives a node the files that its peers have for a Calico that Kubespray installed.
type peerFiles struct {
	// Peers are the nodes to copy from.
	Peers []*survey.Host
	API   *kube.API
	// EtcdCA issues the node's certificate, where Calico keeps its data in etcd.
	EtcdCA pki.Pair
}

// step returns the step that copies the files to h. It leaves a node that has a Calico configuration as it is.
func (c peerFiles) step(h *spec.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if own, err := host.Read(ctx, calicoTemplate, calicoList); err != nil || len(own) > 0 {
			return nil, err
		}
		peer, config, err := c.findConfig(ctx, h)
		if err != nil || peer == nil {
			return nil, err
		}
		config.Content = configFor(config.Content, peer.Machine, h.Machine)
		all, err := c.etcdAccess(ctx, h, config.Content)
		if err != nil {
			return nil, err
		}
		if config.Path == calicoList {
			if kubeconfig := jsonText(config.Content, "kubeconfig"); path.IsAbs(kubeconfig) {
				all = append(all, steps.File{Path: kubeconfig, Link: path.Join(h.Paths.Config, "kubelet.conf")})
			}
			all = append(all, copyPrograms(peer, h))
		}
		// The configuration comes last, since it tells the next run that the rest is there.
		return append(all, config).Plan(ctx, host)
	})
}

// findConfig returns the configuration that Kubespray wrote on a peer, or no peer if there is none.
// It prefers a peer with h's architecture.
func (c peerFiles) findConfig(ctx context.Context, h *spec.Host) (from *survey.Host, config steps.File, _ error) {
	for _, peer := range c.Peers {
		if peer.Name == h.Name {
			continue
		}
		files, err := peer.Target.Read(ctx, calicoTemplate, calicoList, calicoKubeconfig)
		if err != nil {
			return nil, config, err
		}
		if template, found := files[calicoTemplate]; found {
			return peer, steps.File{Path: calicoTemplate, Content: template.Content}, nil
		}
		if _, byPod := files[calicoKubeconfig]; byPod {
			return nil, config, nil
		}
		if list, found := files[calicoList]; found {
			if from, config = peer, (steps.File{Path: calicoList, Content: list.Content}); peer.Facts.Arch == h.Facts.Arch {
				break
			}
		}
	}
	return from, config, nil
}

var nodeNameField = regexp.MustCompile(`("nodename"\s*:\s*)"[^"_][^"]*"`) // a value that begins with _ is Calico's placeholder

// configFor replaces a peer's names in config by the host's. It edits text, since a template is not JSON until Calico fills it in.
func configFor(config []byte, peer, host spec.Machine) []byte {
	config = nodeNameField.ReplaceAll(config, []byte("${1}"+strconv.Quote(host.NodeName)))
	theirs, ours := layout.EtcdPair("node-"+peer.Name), layout.EtcdPair("node-"+host.Name)
	return []byte(strings.NewReplacer(path.Base(theirs.Cert), path.Base(ours.Cert), path.Base(theirs.Key), path.Base(ours.Key)).Replace(string(config)))
}

// jsonText returns the text of the first field of that name, or "".
func jsonText(config []byte, field string) string {
	if m := regexp.MustCompile(`"` + field + `"\s*:\s*"([^"]*)"`).FindSubmatch(config); m != nil {
		return string(m[1])
	}
	return ""
}

// etcdAccess returns the steps that write a certificate for etcd where the configuration names one, and where Calico's pod looks for it.
func (c peerFiles) etcdAccess(ctx context.Context, h *spec.Host, config []byte) (steps.Group, error) {
	named, ca := layout.PairFiles{Cert: jsonText(config, "etcd_cert_file"), Key: jsonText(config, "etcd_key_file")}, jsonText(config, "etcd_ca_cert_file")
	if !path.IsAbs(named.Cert) || !path.IsAbs(named.Key) || !path.IsAbs(ca) {
		return nil, nil
	}
	leaf, err := pki.Leaf(c.EtcdCA.Cert)
	if err != nil {
		return nil, fmt.Errorf("etcd's CA cannot be read: %w", err)
	}
	// Nothing renews it, so like Kubespray's it lasts as long as the CA.
	pair, err := c.EtcdCA.Issue(pki.Request{CommonName: "etcd-node-" + h.Name, Validity: time.Until(leaf.NotAfter)})
	if err != nil {
		return nil, err
	}
	set, err := c.API.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, calicoNode, metav1.GetOptions{})
	if err := kube.IgnoreNotFound(err); err != nil {
		return nil, kube.Pending(err)
	}
	files := append(certfile.PairFiles(named, pair), steps.File{Path: ca, Content: c.EtcdCA.Cert})
	for _, v := range set.Spec.Template.Spec.Volumes {
		if v.Name == "etcd-certs" && v.HostPath != nil && path.Clean(v.HostPath.Path) != path.Dir(named.Key) {
			mounted := layout.PairFiles{Cert: path.Join(v.HostPath.Path, "cert.crt"), Key: path.Join(v.HostPath.Path, "key.pem")}
			files = append(append(files, certfile.PairFiles(mounted, pair)...), steps.File{Path: path.Join(v.HostPath.Path, "ca_cert.crt"), Content: c.EtcdCA.Cert})
		}
	}
	return steps.Group{files}, nil
}

// copyPrograms returns the step that copies Calico's CNI programs from a peer.
func copyPrograms(peer *survey.Host, h *spec.Host) engine.Step {
	return engine.StepFunc(func(context.Context, engine.Observer) (changes []engine.Change, _ error) {
		if peer.Facts.Arch != h.Facts.Arch {
			return nil, errors.New("no node that this run has reached has Calico's programs for " + h.Facts.Arch +
				"; put " + strings.Join(calicoPrograms, ", ") + " and " + calicoList + " on the host")
		}
		for _, program := range calicoPrograms {
			changes = append(changes, engine.Change{Summary: "copy " + program + " from " + peer.Name, Apply: func(ctx context.Context, host engine.Target) error {
				var content bytes.Buffer
				if err := peer.Target.Download(ctx, program, &content); err != nil {
					return fmt.Errorf("read %s on %s: %w", program, peer.Name, err)
				}
				return steps.File{Path: program, Content: content.Bytes(), Mode: 0o755}.Write(ctx, host)
			}})
		}
		return changes, nil
	})
}

// joinInherited returns the step that gives h what its peers have for a Calico that spray did not install.
func joinInherited(g *graph.Builder, h *spec.Host) []engine.Step {
	if g.Cluster.Network.Managed || g.Live.Settings == nil || !slices.Contains(g.Live.Settings.Network.Others, "calico") {
		return nil
	}
	return graph.Do(graph.Shared(g, func() peerFiles {
		return peerFiles{Peers: g.Survey.Reachable(func(peer *survey.Host) bool { return peer.Joined }), API: g.API, EtcdCA: g.Survey.Keys.Etcd}
	}).step(h))
}
