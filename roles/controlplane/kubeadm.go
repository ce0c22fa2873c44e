package controlplane

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/artifact"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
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
		Networking: kubeadm.Networking{PodSubnet: c.Network.PodRanges(), ServiceSubnet: c.Network.ServiceRanges(), DNSDomain: c.DNS.Domain},
		SANs:       servingNames(c),
		ExternalEtcd: &kubeadm.ExternalEtcd{
			Endpoints: etcd.Endpoints(c), CAFile: layout.EtcdCA(c.Paths).Cert, CertFile: client.Cert, KeyFile: client.Key,
		},
		APIServer:           component(Of(c).APIServer),
		ControllerManager:   component(Of(c).ControllerManager),
		Scheduler:           component(Of(c).Scheduler),
		KubeadmFeatureGates: Of(c).KubeadmFeatureGates,
		CertValidity:        c.CertValidity, CAValidity: c.CAValidity, KeyAlgorithm: string(c.KeyAlgorithm),
		CgroupDriver: vars.If(h.Runtime.SystemdCgroup, "systemd", "cgroupfs"), AllowCgroupV1: kubelet.Of(h).AllowCgroupV1,
		PatchesDir: vars.If(len(c.Patches) > 0, c.PatchesDir, ""),
	}
	if c.Paths.StackedEtcd {
		// All members, where kubeadm names only the host's own: so an API server serves on while that one restarts.
		args := map[string]string{"etcd-servers": strings.Join(config.ExternalEtcd.Endpoints, ",")}
		maps.Copy(args, config.APIServer.Args)
		config.APIServer.Args, config.ExternalEtcd, config.LocalEtcd = args, nil, &kubeadm.LocalEtcd{DataDir: c.Paths.EtcdData}
	}
	for _, resolver := range c.DNS.PodResolvers {
		config.ClusterDNS = append(config.ClusterDNS, resolver.String())
	}
	return config
}

func component(c Component) kubeadm.Component {
	return kubeadm.Component{Args: c.Args, Volumes: c.Volumes}
}

// inputs returns the steps that must come before h's pods: kubeadm's patches, the administrator's kubeconfigs, and any static tokens.
func (s Steps) inputs(h *spec.Host) []engine.Step {
	all := []engine.Step{kubeadmInputs(s.Cluster), s.adminConfigs(h)}
	if Of(s.Cluster).TokenFile != "" {
		all = append(all, s.tokenFile())
	}
	return all
}

// kubeadmInputs returns the step that gives kubeadm what it needs on the host to render the manifests.
func kubeadmInputs(c *spec.Cluster) engine.Step {
	patches := fileSteps(c.Patches)
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		changes, err := steps.Directory{Path: kubeadmManifests}.Plan(ctx, host)
		if err != nil || len(patches) == 0 {
			return changes, err
		}
		ledger, err := steps.ReadLedger(ctx, host)
		if err != nil {
			return nil, err
		}
		// kubeadm applies whatever is in the directory, so a patch that the inventory has dropped must go.
		dropped := slices.DeleteFunc(ledger.Created, func(file string) bool {
			return path.Dir(file) != c.PatchesDir || slices.ContainsFunc(patches, func(f steps.File) bool { return f.Path == file })
		})
		for _, step := range []engine.Step{patches, steps.Restore{Paths: dropped}} {
			more, err := step.Plan(ctx, host)
			if err != nil {
				return nil, err
			}
			changes = append(changes, more...)
		}
		return changes, nil
	})
}

// kubeadmFile returns the step that writes kubeadm-config.yaml, for kubeadm's own commands. No service reads it.
func (s Steps) kubeadmFile(h *spec.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		c, err := s.Encryption.withFlag(ctx, s.Cluster)
		if err != nil {
			return nil, err
		}
		content, err := kubeadm.Render(c.Release, KubeadmConfig(c, h))
		if err != nil {
			return nil, err
		}
		return steps.File{Path: layout.KubeadmConfigFile(h.Paths), Content: content, Mode: 0o640, MayHoldSecrets: true}.Plan(ctx, host)
	})
}

// manifests are one host's static pods, as its kubeadm renders them. The three steps that install them share one rendering.
type manifests struct {
	mu   sync.Mutex
	pods map[string]*corev1.Pod
}

// get returns a copy of the named pod. The first call renders all three.
func (m *manifests) get(ctx context.Context, host engine.Observer, c *spec.Cluster, h *spec.Host, name string) (*corev1.Pod, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.pods == nil {
		// The rendering is used, and cached, only if the right kubeadm and its directory are in place.
		var pending []engine.Change
		var checking errgroup.Group
		checking.Go(func() (err error) {
			pending, err = steps.Group{artifact.Download(h, h.Downloads.Kubeadm, h.Paths.Bin).Install(), steps.Directory{Path: kubeadmManifests}}.Plan(ctx, host)
			return err
		})
		pods, output, err := renderManifests(ctx, host, c, h)
		if err := checking.Wait(); err != nil || len(pending) > 0 {
			return nil, cmp.Or(err, fmt.Errorf("%w: kubeadm %s renders it", engine.ErrPending, c.Release.Kubernetes))
		}
		// A change of either meanwhile has cancelled this plan.
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return nil, err
		}
		warnOfDropped(ctx, output)
		m.pods = pods
	}
	if m.pods[name] == nil {
		return nil, fmt.Errorf("kubeadm rendered no manifest for %s", name)
	}
	return m.pods[name].DeepCopy(), nil
}

// renderManifests returns the pods that kubeadm renders, and its warnings. kubeadm runs in a mount namespace of its own,
// with a tmpfs where it writes. So nothing on the host changes, and a dry run can show the true difference.
func renderManifests(ctx context.Context, host engine.Observer, c *spec.Cluster, h *spec.Host) (pods map[string]*corev1.Pod, output string, err error) {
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
`+strings.ReplaceAll(patches, "%", "%%")+kubeadmCommand(h, c.Release.Phases.ControlPlane)+` --config .config > /dev/null 2> .said || { cat .said >&2; exit 1; }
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

// kubeadmCommand returns a kubeadm command line, escaped for use in a format of engine.Sh.
func kubeadmCommand(h *spec.Host, args []string) string {
	return strings.ReplaceAll(engine.QuoteAll(append([]string{path.Join(h.Paths.Bin, "kubeadm")}, args...)), "%", "%%")
}

// warnOfDropped passes on kubeadm's warnings about settings that it dropped, and ignores the rest of its output.
func warnOfDropped(ctx context.Context, output string) {
	for line := range strings.Lines(output) {
		if strings.Contains(line, "unknown field") || strings.Contains(line, "error unmarshaling") {
			engine.Warn(ctx, "kubeadm: "+strings.TrimSpace(line))
		}
	}
}

var renderAdminBinding = render.Template[string](`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{quote .}}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{quote .}}}
`)

// access returns the steps that give admin.conf its rights, and let kubelets renew their certificates and `kubeadm join` work.
func (s Steps) access() (all []engine.Step) {
	c := s.Cluster
	if c.Release.SuperAdminConf {
		all = append(all, s.API.Objects(renderAdminBinding(c.Release.AdminGroup)))
	}
	inputs := []string{c.Release.Kubernetes.Line(), spec.Endpoint(c)}
	if s.Rotated { // cluster-info has the CA
		inputs = append(inputs, pki.KeyIDs(s.Keys.Cluster.Cert)...)
	}
	if Of(c).HidesClusterInfo { // so that the binding comes back without it
		inputs = append(inputs, "hidden")
	}
	all = append(all, s.kubeadmStep("set up kubeadm's access rules", metav1.NamespacePublic, "cluster-info", layout.Digest(inputs...), s.bootstrapRules))
	if Of(c).HidesClusterInfo {
		all = append(all, s.API.Absent(clusterInfoBinding))
	}
	return all
}

// clusterInfoBinding is what lets anyone read the ConfigMap cluster-info.
var clusterInfoBinding = []byte(`
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: "kubeadm:bootstrap-signer-clusterinfo", namespace: kube-public}
`)

// bootstrapRules runs kubeadm's bootstrap-token phase. That always makes a token, so it gets a short-lived one, deleted at once.
func (s Steps) bootstrapRules(ctx context.Context, host engine.Target, h *spec.Host) error {
	random := make([]byte, 11)
	_, _ = rand.Read(random) // it cannot fail
	id, secret := hex.EncodeToString(random[:3]), hex.EncodeToString(random[3:])
	config := KubeadmConfig(s.Cluster, h)
	config.Token = &kubeadm.Token{Value: id + "." + secret, TTL: time.Minute}
	err := s.runPhases(ctx, host, h, config, s.Cluster.Release.Phases.BootstrapToken)
	// The token is deleted even if the phase has failed.
	return cmp.Or(err, kube.Retry(ctx, "the deletion of a token", func(ctx context.Context) error {
		return kube.IgnoreNotFound(s.API.CoreV1().Secrets(metav1.NamespaceSystem).Delete(ctx, "bootstrap-token-"+id, metav1.DeleteOptions{}))
	}))
}

// record returns the step that stores the cluster's configuration where kubeadm's own commands look for it.
func (s Steps) record() engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		c, err := s.Encryption.withFlag(ctx, s.Cluster)
		if err != nil {
			return nil, err
		}
		// Any control plane may record it, so none of them is part of the digest.
		config, err := kubeadm.Render(c.Release, KubeadmConfig(c, &spec.Host{Machine: spec.Machine{NodeName: "any"}, IP: c.API.ServiceIP}))
		if err != nil {
			return nil, err
		}
		return s.kubeadmStep("record the cluster's configuration in the ConfigMaps kubeadm-config and kubelet-config", metav1.NamespaceSystem, "kubeadm-config", layout.Digest(string(config)),
			func(ctx context.Context, host engine.Target, h *spec.Host) error {
				return s.runPhases(ctx, host, h, KubeadmConfig(c, h), c.Release.Phases.UploadConfig, c.Release.Phases.UploadKubeletConfig)
			}).Plan(ctx, host)
	})
}

// kubeadmStep returns a step that runs kubeadm on any ready control plane, and then marks the
// ConfigMap that kubeadm wrote with the digest of its inputs.
func (s Steps) kubeadmStep(summary, namespace, name, digest string, run func(context.Context, engine.Target, *spec.Host) error) engine.Step {
	configMaps := s.API.CoreV1().ConfigMaps(namespace)
	apply := func(ctx context.Context, _ engine.Target) error {
		h, err := s.readyControlPlane(ctx)
		if err != nil {
			return err
		}
		if err := run(ctx, s.API.Target(h.Name), h); err != nil {
			return fmt.Errorf("kubeadm on %s: %v", h.Name, err)
		}
		mark := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, layout.InputsMark, digest)
		return kube.Retry(ctx, name, func(ctx context.Context) error {
			_, err := configMaps.Patch(ctx, name, types.MergePatchType, mark, metav1.PatchOptions{})
			return err
		})
	}
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		live, err := configMaps.Get(ctx, name, metav1.GetOptions{})
		if err != nil && !apierrors.IsNotFound(err) || live.Annotations[layout.InputsMark] == digest {
			return nil, kube.Pending(err)
		}
		return []engine.Change{{Summary: summary, Apply: apply}}, nil
	})
}

// readyControlPlane waits for a control plane whose API server is ready, and returns it.
func (s Steps) readyControlPlane(ctx context.Context) (h *spec.Host, err error) {
	err = engine.Await(ctx, "a control plane", s.Cluster.StartTimeout, func(ctx context.Context) (err error) {
		for _, h = range s.Cluster.ControlPlanes() {
			if err = s.API.Ready(ctx, h.Name, s.Cluster.Release); err == nil {
				return nil
			}
		}
		return err
	})
	return h, err
}

// runPhases runs kubeadm's phases on h. They only write objects, so they are safe to cut short and to repeat.
func (s Steps) runPhases(ctx context.Context, host engine.Target, h *spec.Host, config kubeadm.Config, phases ...[]string) (err error) {
	cmd := engine.Command{Script: `set -e; config=$(mktemp /run/spray-kubeadm.XXXXXX); trap 'rm -f "$config"' EXIT; cat > "$config"` + "\n"}
	for _, args := range phases {
		cmd.Script += engine.Sh(kubeadmCommand(h, args)+` --config "$config" --kubeconfig %s 2>&1`+"\n", path.Join(h.Paths.Config, "admin.conf")).Script
	}
	if cmd.Stdin, err = kubeadm.Render(s.Cluster.Release, config); err != nil {
		return err
	}
	output, err := host.Run(ctx, cmd)
	warnOfDropped(ctx, output)
	return err
}
