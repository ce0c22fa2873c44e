//go:build e2e && bench

package e2e

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/kubernetes"
)

// objectsOnly keeps Kubernetes from acting on Nodes that have no kubelet: no DaemonSet gives them pods, and none is found dead.
const objectsOnly = `kube_network_plugin: cni
dns_mode: none
kube_proxy_remove: true
enable_network_policy: false
kube_pods_subnet: 10.0.0.0/11
kube_controller_node_monitor_grace_period: 24h
kube_kubeadm_controller_extra_args: {node-startup-grace-period: 24h, leader-elect: "false"}
kube_kubeadm_scheduler_extra_args: {leader-elect: "false"}
`

// Kubernetes' own limits are 5,000 nodes with 30 pods each. Here the pods of ten nodes share a namespace and a disruption budget.
const podsPerNode, nodesPerNamespace = 30, 10

// TestBenchObjects measures the commands that read the whole cluster, at a tenth of $BENCH_NODES Nodes and then at all of them.
func TestBenchObjects(t *testing.T) {
	most, err := strconv.Atoi(cmp.Or(os.Getenv("BENCH_NODES"), "5000"))
	must(t, err)
	l := newLab(t, shape{name: "objects", controlPlanes: 1, workers: 2, versions: []string{benchFrom, benchTo}})
	l.setVars(t, "quick", objectsOnly)
	for _, host := range l.hosts() {
		l.put(t, host, "/etc/cni/net.d/10-bridge.conf", bridgeNetwork)
	}
	present := []string{"cp1", "worker1"}
	l.enlist(t, present...)
	l.spray(t, exitDone, "cluster")

	config := l.config(t, "cp1")
	config.ContentType, config.NextProtos, config.Timeout = runtime.ContentTypeProtobuf, nil, time.Minute
	api, made := newClient(t, config), 0
	for _, nodes := range []int{most / 10, most} {
		began := time.Now()
		makers, ctx := errgroup.WithContext(t.Context())
		makers.SetLimit(16)
		for ; made < nodes; made += nodesPerNamespace {
			first := made
			makers.Go(func() error { return makeObjects(ctx, api, first) })
		}
		must(t, makers.Wait())
		t.Logf("%d Nodes after %s", nodes, since(began))
		awaitIdle(t)
		inTurn(t, contender{fmt.Sprint(nodes, "_nodes"), func(t *testing.T) {
			weigh := func(work string, args ...string) {
				work = fmt.Sprintf("%s, with %d Nodes and %d Pods", work, nodes, nodes*podsPerNode)
				record(t, work+": memory", "MB", l.timed(t, work, args...).megabytes)
			}
			weigh("Status", "status")
			weigh("Dry run of an upgrade", "upgrade", "--to", benchTo, "--dry-run")
			l.enlist(t, l.hosts()...)
			weigh("Add one worker", "scale")
			l.spray(t, exitDone, "remove-node", "worker2", "--yes")
			l.enlist(t, present...)
			l.put(t, "worker2", "/etc/cni/net.d/10-bridge.conf", bridgeNetwork)
		}})
	}
}

// awaitIdle waits until the controllers have caught up, by the machine's load.
func awaitIdle(t *testing.T) {
	eventually(t, "the machine to be idle", func(context.Context) error {
		before := busy(t)
		time.Sleep(5 * time.Second)
		if cores := (busy(t) - before) / 5; cores > 1 {
			return fmt.Errorf("it uses %.1f cores", cores)
		}
		return nil
	})
}

// makeObjects makes a namespace's Nodes, from number first on, and then its pods and their budget.
func makeObjects(ctx context.Context, api kubernetes.Interface, first int) error {
	core, space, none := api.CoreV1(), fmt.Sprint("team-", first), metav1.CreateOptions{}
	if _, err := core.Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: space}}, none); err != nil {
		return err
	}
	if _, err := core.ServiceAccounts(space).Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "app"}}, none); err != nil {
		return err
	}
	for n := first; n < first+nodesPerNamespace; n++ {
		node, err := core.Nodes().Create(ctx, nodeObject(n), none)
		for p := 0; p < podsPerNode && err == nil; p++ {
			_, err = core.Pods(space).Create(ctx, podObject(node.Name, p), none)
		}
		if err != nil {
			return err
		}
	}
	_, err := api.PolicyV1().PodDisruptionBudgets(space).Create(ctx, &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Name: "app"},
		Spec:       policyv1.PodDisruptionBudgetSpec{MinAvailable: new(intstr.FromInt32(1)), Selector: &metav1.LabelSelector{MatchLabels: appLabels("app")}},
	}, none)
	return err
}

// nodeObject returns a Ready Node that lists 50 images, as many as a kubelet reports.
func nodeObject(n int) *corev1.Node {
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("object-", n)}}
	node.Labels = map[string]string{corev1.LabelHostname: node.Name, corev1.LabelOSStable: "linux"}
	node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()}}
	node.Status.NodeInfo.KubeletVersion = "v" + benchFrom
	for i := range 50 {
		image := fmt.Sprint("registry.example/team/image-", i)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{image + ":1.0", image + "@sha256:" + strings.Repeat("0", 64)}})
	}
	return node
}

func podObject(node string, n int) *corev1.Pod {
	container := corev1.Container{Name: "app", Image: "registry.example/team/image-1:1.0", Ports: []corev1.ContainerPort{{ContainerPort: 8080}},
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("100m")}}}
	return &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(node, "-", n), Labels: appLabels("app")},
		Spec:       corev1.PodSpec{NodeName: node, ServiceAccountName: "app", Containers: []corev1.Container{container}},
	}
}
