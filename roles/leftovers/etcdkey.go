package leftovers

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"regexp"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	core "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// workerKeys removes the etcd client keys that Kubespray gives to workers, most of which never use them.
type workerKeys struct {
	API interface{ CoreV1() core.CoreV1Interface }
	// IsWorker reports whether a node is neither a control plane nor an etcd member.
	IsWorker func(node string) bool

	mu          sync.Mutex
	asked, used bool
}

// keyInUse succeeds if the host shows a use of $key: a second link to it, a plugin's copy, or a setting that names it.
// It also succeeds if it cannot tell.
const keyInUse = `[ "$(stat -L -c %h "$key")" = 1 ] || exit 0
for f in /etc/calico/certs/key.pem /etc/canal/certs/* /etc/cilium/certs/* /etc/flannel/certs/* /etc/cni/net.d/calico-tls/etcd-key; do [ ! -e "$f" ] || exit 0; done
! grep -rqsE '"etcd_(endpoints|key_file)": *"[^"]' /etc/cni/net.d || exit 0
grep -rqI -D skip -F -e "${key%/*}/node-" -e "${key##*/}" /etc
[ $? != 1 ]`

// remove returns the step that deletes a worker's key, unless that host or the cluster shows a use of it.
func (w *workerKeys) remove(m spec.Machine) engine.Step {
	pairs := []layout.PairFiles{layout.EtcdPair("node-" + m.Name)}
	if m.Paths.StackedEtcd { // there Kubespray leaves the API server's key to the kubelets too
		pairs = []layout.PairFiles{layout.EtcdClientPair(m.Paths), layout.KubePair(m.Paths, "apiserver-kubelet-client")}
	}
	key := pairs[0].Key
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if found, err := host.Stat(ctx, key); err != nil || len(found) == 0 {
			return nil, err
		}
		answer, err := host.Query(ctx, engine.Command{Script: "key=" + engine.Quote(key) + "\n(" + keyInUse + ") || echo unused"})
		if err != nil || answer == "" {
			return nil, err
		}
		used, err := w.usedByCluster(ctx)
		if ctx.Err() != nil { // the plan is to be made again
			return nil, ctx.Err()
		}
		if err != nil {
			engine.Warn(ctx, fmt.Sprintf("%s stays until the next `spray cluster`, since the API did not say whether a pod uses it: %v", key, err))
		}
		if err != nil || used {
			return nil, nil
		}
		var files []string
		for _, pair := range pairs[1:] {
			files = append(files, pair.Cert, pair.Key)
		}
		files = append(files, pairs[0].Cert, key) // last, since it tells that there is work to do
		summary := "delete the worker's etcd client key from " + path.Dir(key) + ", since nothing uses it"
		return []engine.Change{steps.Run(summary, engine.Command{Script: "rm -f " + engine.QuoteAll(files)})}, nil
	})
}

// usedByCluster reports whether a network plugin or a pod uses the keys. It asks once for all workers, since a pod may move to any.
func (w *workerKeys) usedByCluster(ctx context.Context) (bool, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.asked {
		return w.used, nil
	}
	plugins, err := kube.PluginsOnEtcd(ctx, w.API.CoreV1())
	used := len(plugins) > 0
	if err == nil && !used {
		used, err = w.podMountsKey(ctx)
	}
	w.asked, w.used = err == nil, used
	return used, err
}

func (w *workerKeys) podMountsKey(ctx context.Context) (bool, error) {
	for page := (metav1.ListOptions{Limit: 500}); ; {
		pods, err := w.API.CoreV1().Pods("").List(ctx, page)
		if err != nil {
			return false, err
		}
		for _, pod := range pods.Items {
			if (pod.Spec.NodeName == "" || w.IsWorker(pod.Spec.NodeName)) && mayReadKey(pod.Spec) {
				return true, nil
			}
		}
		if page.Continue = pods.Continue; page.Continue == "" {
			return false, nil
		}
	}
}

var (
	keyDir  = regexp.MustCompile(`^/etc/(ssl(/etcd(/.*)?)?|kubernetes/(ssl|pki)(/etcd.*|/apiserver-.*)?)/?$`)
	keyName = regexp.MustCompile(`ssl/etcd/ssl|apiserver-etcd-client`)
)

// mayReadKey reports whether a pod mounts the key's directory, or mounts anything of the host and names the key.
func mayReadKey(pod corev1.PodSpec) bool {
	mounts := false
	for _, volume := range pod.Volumes {
		if volume.HostPath != nil && keyDir.MatchString(volume.HostPath.Path) {
			return true
		}
		mounts = mounts || volume.HostPath != nil
	}
	if !mounts {
		return false
	}
	text, err := json.Marshal(pod)
	return err != nil || keyName.Match(text)
}
