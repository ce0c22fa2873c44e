package controlplane

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/hex"
	"fmt"
	"path"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/controlplane/kubeadm"
)

var renderAdminBinding = render.Template[string](`
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: {{quote .}}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects:
- {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{quote .}}}
`)

// Access returns the steps that give admin.conf its rights, and let kubelets renew their
// certificates and `kubeadm join` work.
func (r Steps) Access() []engine.Step {
	c := r.Cluster
	var steps []engine.Step
	if c.Release.SuperAdminConf {
		steps = append(steps, r.API.Objects(renderAdminBinding(c.Release.AdminGroup)))
	}
	return append(steps, r.recorded("set up kubeadm's access rules", metav1.NamespacePublic, "cluster-info",
		layout.Digest(c.Release.Kubernetes.Line(), spec.Endpoint(c)), r.bootstrapRules))
}

// bootstrapRules runs a phase that insists on making a token, so that one is short-lived and deleted at once.
func (r Steps) bootstrapRules(ctx context.Context, host engine.Target, h *spec.Host) error {
	random := make([]byte, 11)
	_, _ = rand.Read(random) // it cannot fail
	id, secret := hex.EncodeToString(random[:3]), hex.EncodeToString(random[3:])
	config := KubeadmConfig(r.Cluster, h)
	config.Token = &kubeadm.Token{Value: id + "." + secret, TTL: time.Minute}
	err := r.runPhases(ctx, host, h, config, r.Cluster.Release.Phases.BootstrapToken)
	return cmp.Or(err, kube.Retry(ctx, "the deletion of a token", func(ctx context.Context) error {
		return kube.IgnoreNotFound(r.API.CoreV1().Secrets(metav1.NamespaceSystem).Delete(ctx, "bootstrap-token-"+id, metav1.DeleteOptions{}))
	}))
}

// Record returns the step that stores the cluster's configuration where kubeadm's own commands look for it.
func (r Steps) Record() engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		c, err := r.Encryption.added(ctx, r.Cluster)
		if err != nil {
			return nil, err
		}
		// Any control plane may record it, so none of them is part of the digest.
		config, err := kubeadm.Render(c.Release, KubeadmConfig(c, &spec.Host{Machine: spec.Machine{NodeName: "any"}, IP: c.API.ServiceIP}))
		if err != nil {
			return nil, err
		}
		return r.recorded("record the cluster's configuration in the ConfigMaps kubeadm-config and kubelet-config", metav1.NamespaceSystem, "kubeadm-config", layout.Digest(string(config)),
			func(ctx context.Context, host engine.Target, h *spec.Host) error {
				return r.runPhases(ctx, host, h, KubeadmConfig(c, h), c.Release.Phases.UploadConfig, c.Release.Phases.UploadKubeletConfig)
			}).Plan(ctx, host)
	})
}

// recorded returns a step that runs kubeadm on any ready control plane, and then marks the
// ConfigMap that kubeadm wrote with the digest of its inputs.
func (r Steps) recorded(summary, namespace, name, digest string, run func(context.Context, engine.Target, *spec.Host) error) engine.Step {
	configMaps := r.API.CoreV1().ConfigMaps(namespace)
	apply := func(ctx context.Context, _ engine.Target) error {
		host, h, err := r.operator(ctx)
		if err != nil {
			return err
		}
		if err := run(ctx, host, h); err != nil {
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

// operator waits for a control plane whose API server is ready.
func (r Steps) operator(ctx context.Context) (host engine.Target, h *spec.Host, err error) {
	err = engine.Await(ctx, "a control plane", r.Cluster.StartTimeout, func(ctx context.Context) (err error) {
		for _, h = range r.Cluster.ControlPlanes() {
			if err = r.API.Ready(ctx, h.Name, r.Cluster.Release); err == nil {
				host = r.API.Target(h.Name)
				return nil
			}
		}
		return err
	})
	return host, h, err
}

// runPhases runs phases that only write objects, so they are safe to cut short and to repeat.
func (r Steps) runPhases(ctx context.Context, host engine.Target, h *spec.Host, config kubeadm.Config, phases ...[]string) (err error) {
	var script strings.Builder
	script.WriteString(`set -e; config=$(mktemp /run/spray-kubeadm.XXXXXX); trap 'rm -f "$config"' EXIT; cat > "$config"` + "\n")
	for _, args := range phases {
		script.WriteString(engine.Sh(phase(h, args)+` --config "$config" --kubeconfig %s 2>&1`+"\n", path.Join(h.Paths.Config, "admin.conf")).Script)
	}
	cmd := engine.Command{Script: script.String()}
	if cmd.Stdin, err = kubeadm.Render(r.Cluster.Release, config); err != nil {
		return err
	}
	said, err := host.Run(ctx, cmd)
	warn(ctx, said)
	return err
}
