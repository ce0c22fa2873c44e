package controlplane

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/artifact"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/controlplane/kubeadm"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
)

// kubeadm has these two directories built in, wherever the inventory puts the cluster's.
const (
	kubeadmDir       = "/etc/kubernetes"
	kubeadmManifests = kubeadmDir + "/manifests"
)

// KubeadmConfig returns h's kubeadm configuration. Its cluster part is the same on every control plane.
func KubeadmConfig(c *spec.Cluster, h *spec.Host) kubeadm.Config {
	client := layout.EtcdClientPair(c.Paths)
	config := kubeadm.Config{
		ClusterName: c.Name, Endpoint: spec.Endpoint(c),
		NodeName: h.NodeName, AdvertiseAddress: h.IP.String(), Port: c.API.Port, CRISocket: h.Runtime.Socket(),
		CertDir: c.Paths.Certs, ImageRepository: c.Images.Repository,
		Networking: kubeadm.Networking{PodSubnet: c.Network.Pods.String(), ServiceSubnet: c.Network.Services.String(), DNSDomain: c.DNS.Domain},
		SANs:       servingNames(c),
		ExternalEtcd: &kubeadm.ExternalEtcd{
			Endpoints: etcd.Endpoints(c), CAFile: layout.EtcdCA(c.Paths).Cert, CertFile: client.Cert, KeyFile: client.Key,
		},
		APIServer:           component(Of(c).APIServer),
		ControllerManager:   component(Of(c).ControllerManager),
		Scheduler:           component(Of(c).Scheduler),
		KubeadmFeatureGates: Of(c).KubeadmFeatureGates,
		CertValidity:        c.CertValidity, CAValidity: c.CAValidity,
		CgroupDriver: "cgroupfs", AllowCgroupV1: kubelet.Of(h).AllowCgroupV1,
	}
	if c.Paths.StackedEtcd {
		// All members, where kubeadm names only the host's own: so an API server serves on while that one restarts.
		args := map[string]string{"etcd-servers": strings.Join(config.ExternalEtcd.Endpoints, ",")}
		maps.Copy(args, config.APIServer.Args)
		config.APIServer.Args, config.ExternalEtcd, config.LocalEtcd = args, nil, &kubeadm.LocalEtcd{DataDir: c.Paths.EtcdData}
	}
	if h.Runtime.SystemdCgroup {
		config.CgroupDriver = "systemd"
	}
	for _, resolver := range c.DNS.PodResolvers {
		config.ClusterDNS = append(config.ClusterDNS, resolver.String())
	}
	if len(c.Patches) > 0 {
		config.PatchesDir = c.PatchesDir
	}
	return config
}

func component(c Component) kubeadm.Component {
	k := kubeadm.Component{Args: c.Args}
	for _, v := range c.Volumes {
		k.Volumes = append(k.Volumes, kubeadm.Volume{Name: v.Name, HostPath: v.HostPath, MountPath: v.MountPath, ReadOnly: v.ReadOnly})
	}
	return k
}

// servingNames are the names in every API server's certificate.
func servingNames(c *spec.Cluster) []string {
	names := append([]string{"kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + c.DNS.Domain,
		"localhost", "127.0.0.1", "::1", c.API.ServiceIP.String()}, c.API.Names...)
	for _, h := range c.ControlPlanes() {
		if h.IP.IsValid() {
			names = append(names, h.NodeName, h.IP.String(), h.AccessIP.String())
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// manifests are one host's static pods, as its kubeadm renders them. The three steps that install them share one rendering.
type manifests struct {
	mu   sync.Mutex
	pods map[string]*corev1.Pod
}

func (m *manifests) get(ctx context.Context, host engine.Observer, c *spec.Cluster, h *spec.Host, name string) (*corev1.Pod, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.pods == nil {
		// It counts, and is kept, only if the right kubeadm and its directory are in place.
		var pending []engine.Change
		var checking errgroup.Group
		checking.Go(func() (err error) {
			pending, err = steps.Group{artifact.Download(h, h.Downloads.Kubeadm, h.Paths.Bin).Install(), steps.Directory{Path: kubeadmManifests}}.Plan(ctx, host)
			return err
		})
		pods, said, err := renderManifests(ctx, host, c, h)
		if err := checking.Wait(); err != nil || len(pending) > 0 {
			return nil, cmp.Or(err, fmt.Errorf("%w: kubeadm %s renders it", engine.ErrPending, c.Release.Kubernetes))
		}
		// A change of either meanwhile has cancelled this plan.
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		warn(ctx, said)
		m.pods = pods
	}
	if m.pods[name] == nil {
		return nil, fmt.Errorf("kubeadm rendered no manifest for %s", name)
	}
	return m.pods[name].DeepCopy(), nil
}

// renderManifests runs kubeadm in a mount namespace of its own, with a tmpfs where it writes.
// So nothing on the host changes, and a dry run can show the true difference.
func renderManifests(ctx context.Context, host engine.Observer, c *spec.Cluster, h *spec.Host) (pods map[string]*corev1.Pod, said string, err error) {
	// The patches go in the tmpfs too: those on the host may be another installer's, or not yet written.
	settings, patches := KubeadmConfig(c, h), ""
	for _, patch := range c.Patches {
		settings.PatchesDir = kubeadmManifests + "/.patches"
		patches += engine.Sh("mkdir -p .patches; printf %%s %s > .patches/%s\n", string(patch.Content), path.Base(patch.Path)).Script
	}
	config, err := kubeadm.Render(c.Release, settings)
	if err != nil {
		return nil, "", err
	}
	const separator = "\n---\n"
	// The patches may hold secrets, so the script stays off the command line.
	cmd := engine.Sh(`SPRAY_SCRIPT=%s unshare --mount sh -ec 'set -- "$SPRAY_SCRIPT"; unset SPRAY_SCRIPT; eval "$1"'`, engine.Sh(`mount --make-rprivate /; mount -t tmpfs -o mode=700 spray %s; cd %s; cat > .config
`+strings.ReplaceAll(patches, "%", "%%")+phase(h, c.Release.Phases.ControlPlane)+` --config .config > /dev/null 2> .said || { cat .said >&2; exit 1; }
cat .said; for f in *.yaml; do printf %%s %s; cat "$f"; done`, kubeadmManifests, kubeadmManifests, separator).Script)
	cmd.Stdin = config
	out, err := host.Query(ctx, cmd)
	if err != nil {
		return nil, "", fmt.Errorf("kubeadm refused the configuration: %w", err)
	}
	documents := strings.Split(out, separator)
	pods = map[string]*corev1.Pod{}
	for _, document := range documents[1:] {
		pod := &corev1.Pod{}
		if err := yaml.Unmarshal([]byte(document), pod); err != nil || len(pod.Spec.Containers) == 0 {
			return nil, "", fmt.Errorf("kubeadm rendered a manifest that cannot be read: %v", err)
		}
		pods[pod.Name] = pod
	}
	return pods, documents[0], nil
}

// phase is a kubeadm command line, for a format of engine.Sh.
func phase(h *spec.Host, args []string) string {
	return strings.ReplaceAll(engine.QuoteAll(append([]string{path.Join(h.Paths.Bin, "kubeadm")}, args...)), "%", "%%")
}

// warn passes on kubeadm's complaints of settings that it dropped. The rest of what it says is noise.
func warn(ctx context.Context, said string) {
	for line := range strings.Lines(said) {
		if strings.Contains(line, "unknown field") || strings.Contains(line, "error unmarshaling") {
			engine.Warn(ctx, "kubeadm: "+strings.TrimSpace(line))
		}
	}
}
