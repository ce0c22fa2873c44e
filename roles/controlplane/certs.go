package controlplane

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/certfile"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/etcd"
)

const (
	adminUser = "kubernetes-admin"
	// rootConfig makes kubectl work for root on a control plane.
	rootConfig = "/root/.kube/config"
)

// storeCAs returns the steps that store the cluster's CAs and keys on h.
func (s Steps) storeCAs(h *spec.Host) []engine.Step {
	tokens := certfile.PairFiles(layout.ServiceAccountPair(h.Paths), s.Keys.ServiceAccount)
	tokens[1].Mode = 0o600 // as kubeadm has it
	files := slices.Concat(
		certfile.PairFiles(layout.KubePair(h.Paths, "ca"), s.Keys.Cluster),
		certfile.PairFiles(layout.KubePair(h.Paths, "front-proxy-ca"), s.Keys.FrontProxy),
		tokens,
	)
	if h.EtcdMember { // it has etcd's CA as such
		return []engine.Step{files, s.Encryption.storeKeys(h)}
	}
	etcdCA := certfile.PairFiles(layout.EtcdCA(h.Paths), s.Keys.Etcd)
	// A key that is there must stay that of the certificate.
	hasKey := func(ctx context.Context, host engine.Observer) (bool, error) {
		found, err := host.Stat(ctx, etcdCA[0].Path)
		return len(found) > 0, err
	}
	return []engine.Step{graph.When(hasKey, etcdCA[0]), append(files, etcdCA[1]), s.Encryption.storeKeys(h)}
}

func (s Steps) apiServerCertificates(h *spec.Host) []certfile.Certificate {
	serving := s.request(release.APIServer)
	serving.Names = append(servingNames(s.Cluster), s.KeptNames[h.Name]...)
	return []certfile.Certificate{
		{Files: layout.KubePair(h.Paths, "apiserver"), CA: s.Keys.Cluster, Request: serving},
		{Files: layout.KubePair(h.Paths, "apiserver-kubelet-client"), CA: s.Keys.Cluster,
			Request: s.request("kube-apiserver-kubelet-client", s.Cluster.Release.KubeletClientGroups...)},
		{Files: layout.KubePair(h.Paths, "front-proxy-client"), CA: s.Keys.FrontProxy, Request: s.request("front-proxy-client")},
		etcd.ClientCertificate(h.Paths, s.Keys.Etcd),
	}
}

// request describes a certificate that any run renews in the last twelfth of its life.
func (s Steps) request(name string, groups ...string) pki.Request {
	validity := s.Cluster.CertValidity
	request := pki.Request{CommonName: name, Groups: groups, Validity: validity, RenewBefore: validity / 12}
	if s.Renew {
		request.RenewBefore = max(request.RenewBefore, validity-24*time.Hour)
	}
	return request
}

// servingNames returns the names in every API server's certificate.
func servingNames(c *spec.Cluster) []string {
	names := append([]string{"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + c.DNS.Domain,
		"localhost", "127.0.0.1", "::1", c.API.ServiceIP.String()}, c.API.Names...)
	for _, h := range c.ControlPlanes() {
		if h.IP.IsValid() {
			names = append(append(names, h.NodeName), spec.AddressTexts(h.AllIPs())...)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// kubeconfig returns a kubeconfig file. It keeps the host's client certificate if that still meets the request.
func (s Steps) kubeconfig(ctx context.Context, host engine.Observer, file, server string, request pki.Request) (steps.File, error) {
	live, err := host.Read(ctx, file)
	if err != nil {
		return steps.File{}, err
	}
	client, err := s.Keys.Cluster.Keep(pki.Client(live[file].Content), request)
	if err != nil {
		return steps.File{}, fmt.Errorf("%s: %w", file, err)
	}
	content, err := pki.Kubeconfig{
		Cluster: s.Cluster.Name, Server: "https://" + server, User: request.CommonName, CA: s.Keys.Cluster.Cert, Client: client,
	}.Marshal()
	return certfile.KubeconfigFile(file, content), err
}

func (s Steps) adminConfig(ctx context.Context, host engine.Observer, h *spec.Host) (steps.File, error) {
	return s.kubeconfig(ctx, host, path.Join(h.Paths.Config, "admin.conf"), spec.Endpoint(s.Cluster), s.request(adminUser, s.Cluster.Release.AdminGroup))
}

// adminConfigs returns the step that writes admin.conf, root's copy of it, and super-admin.conf where the version has one.
func (s Steps) adminConfigs(h *spec.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		admin, err := s.adminConfig(ctx, host, h)
		if err != nil {
			return nil, err
		}
		live, err := host.Read(ctx, rootConfig, admin.Path)
		if err != nil {
			return nil, err
		}
		var files steps.Files
		// Root's own kubeconfig is kept up only while it is a copy: it may have become the operator's.
		if own, exists := live[rootConfig]; !exists || own.Link == "" && bytes.Equal(own.Content, live[admin.Path].Content) {
			files = append(files, certfile.KubeconfigFile(rootConfig, admin.Content))
		}
		files = append(files, admin)
		if s.Cluster.Release.SuperAdminConf {
			super, err := s.kubeconfig(ctx, host, path.Join(h.Paths.Config, "super-admin.conf"), layout.Loopback(s.Cluster.API.Port),
				s.request("kubernetes-super-admin", "system:masters"))
			if err != nil {
				return nil, err
			}
			files = append(files, super)
		}
		return files.Plan(ctx, host)
	})
}

// OperatorConfig returns a kubeconfig for use from elsewhere, with the certificate of h's admin.conf.
func (s Steps) OperatorConfig(ctx context.Context, host engine.Observer, h *spec.Host, server string) (pki.Kubeconfig, error) {
	admin, err := s.adminConfig(ctx, host, h)
	if err != nil {
		return pki.Kubeconfig{}, err
	}
	config := pki.Kubeconfig{
		Cluster: s.Cluster.Name, Server: "https://" + server, User: adminUser + "-" + s.Cluster.Name,
		CA: s.Keys.Cluster.Cert, Client: pki.Client(admin.Content),
	}
	if name, _, _ := net.SplitHostPort(server); !slices.Contains(servingNames(s.Cluster), name) {
		config.ServerName = "kubernetes"
	}
	return config, nil
}

// restartPending exists from before the first new certificate of an inherited control plane until its pods have restarted.
const restartPending = steps.StateDir + "/controlplane-owed"

// reissue returns the step that renews the certificates of a host with inherited pods, and restarts those. No setting changes.
func (s Steps) reissue(has *survey.Host) engine.Step {
	reissue := certfile.Reissue{
		CAs: []pki.Pair{s.Keys.Cluster, s.Keys.FrontProxy, s.Keys.Etcd}, Validity: s.Cluster.CertValidity, Pairs: has.APIServerPairs(),
		Kubeconfigs: []string{
			path.Join(has.Paths.Config, "admin.conf"), path.Join(has.Paths.Config, "super-admin.conf"),
			path.Join(kubeadmDir, "controller-manager.conf"), path.Join(kubeadmDir, "scheduler.conf"), rootConfig,
		},
	}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		own := reissue
		live, err := host.Read(ctx, restartPending, rootConfig, own.Kubeconfigs[0])
		if err != nil {
			return nil, err
		}
		// Root's kubeconfig is renewed only while it is the administrator's. It need not have the same certificate:
		// kubeadm renews admin.conf alone, and a run may have died between the two.
		if subjectOf(live[rootConfig].Content) != subjectOf(live[own.Kubeconfigs[0]].Content) {
			own.Kubeconfigs = own.Kubeconfigs[:len(own.Kubeconfigs)-1]
		}
		writes, err := own.Plan(ctx, host)
		if _, pending := live[restartPending]; err != nil || len(writes) == 0 && !pending {
			return nil, err
		}
		note := engine.Change{Summary: "note that the control plane must restart", Kind: engine.Bookkeeping, Apply: steps.File{Path: restartPending}.Write}
		restart := engine.Change{Summary: "restart the control plane", Kind: engine.Disruptive, Apply: s.restartPods}
		return slices.Concat([]engine.Change{note}, writes, []engine.Change{restart}), nil
	})
}

// subjectOf returns the subject of the certificate that a kubeconfig has embedded, or nothing.
func subjectOf(kubeconfig []byte) string {
	leaf, err := pki.Leaf(pki.Client(kubeconfig).Cert)
	if err != nil {
		return ""
	}
	return leaf.Subject.String()
}

// restartPods ends the three processes, and waits for those that the kubelet starts in their place.
func (s Steps) restartPods(ctx context.Context, host engine.Target) error {
	script := findProcesses + `[ -z "$pids" ] || kill $pids 2>/dev/null
for n in 1 2 3 4 5 6 7 8 9 10; do
	left=; for p in $pids; do [ ! -d "/proc/$p/root/." ] || left="$left $p"; done
	[ -n "$left" ] || break
	sleep 1
done
[ -z "$left" ] || kill -9 $left 2>/dev/null
`
	// A pod that has been crashing on its old certificates would otherwise wait for up to five minutes.
	if s.API.Ready(ctx, host.Name(), s.Cluster.Release) != nil {
		script += "systemctl restart kubelet\n"
	}
	if _, err := host.Run(ctx, engine.Command{Script: script + ":"}); err != nil {
		return err
	}
	err := engine.Await(ctx, "the control plane", s.Cluster.StartTimeout, func(ctx context.Context) error {
		if err := s.API.Ready(ctx, host.Name(), s.Cluster.Release); err != nil {
			return err
		}
		pids, err := host.Query(ctx, engine.Command{Script: findProcesses + "echo $pids"})
		if running := len(strings.Fields(pids)); err == nil && running < len(podNames) {
			return fmt.Errorf("only %d of its three pods run", running)
		}
		return err
	})
	if err == nil {
		_, err = host.Run(ctx, engine.Sh("rm -f %s", restartPending))
	}
	return err
}

// signerName is that of the files with the one CA that signs, while ca.crt holds two.
const signerName = "ca-signer"

// giveSigner has the controller manager sign with files of its own during a rotation, and returns them. It does not start with a bundle.
func (s Steps) giveSigner(pod *corev1.Pod, h *spec.Host) steps.Files {
	preparing := s.Rotation.ReplacesClusterCA() && s.Rotation.Stage == survey.StagePrepare
	if !preparing && len(pki.KeyIDs(s.Keys.Cluster.Cert)) < 2 {
		return nil
	}
	ca, signer, command := layout.KubePair(h.Paths, "ca"), layout.KubePair(h.Paths, signerName), pod.Spec.Containers[0].Command
	for i, arg := range command {
		switch arg {
		case "--cluster-signing-cert-file=" + ca.Cert:
			command[i] = "--cluster-signing-cert-file=" + signer.Cert
		case "--cluster-signing-key-file=" + ca.Key:
			command[i] = "--cluster-signing-key-file=" + signer.Key
		}
	}
	return certfile.PairFiles(signer, s.Keys.Cluster.Signer())
}

// RemoveSigner returns the step that deletes what giveSigner has written.
func RemoveSigner(p layout.Paths) engine.Step {
	signer := layout.KubePair(p, signerName)
	return steps.Purge{Paths: []string{signer.Cert, signer.Key}}
}
