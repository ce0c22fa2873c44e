package playbooks

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/controlplane"
)

// inheritedWorld is a running cluster that spray has never touched.
func inheritedWorld(t *testing.T, l roster, kubernetes string, fresh ...string) world {
	t.Helper()
	w := running(t, l, kubernetes, fresh...)
	for _, h := range w.survey.Hosts() {
		h.Managed, h.Started, h.EtcdService = false, nil, h.EtcdData
	}
	for _, n := range w.live.Nodes {
		n.Annotations = nil
	}
	return w
}

func TestScaleTakesOverOnlyWhenTheCoreChanges(t *testing.T) {
	busy := func(fresh string) (hosts []string, etcd []string) {
		w := inheritedWorld(t, usual(""), "1.33.1", fresh)
		c := w.spec()
		b := must(w.steadyBuilder(c, nil))
		fails(t, b.membership(w.isNew, w.takenAlong(c, false)...))
		for _, n := range slices.DeleteFunc(b.nodes, func(n engine.Node) bool { return len(n.Steps) == 0 || n.Host == "" }) {
			if hosts = append(hosts, n.Host); n.Name == etcdService {
				etcd = append(etcd, n.Host)
			}
		}
		return slices.Compact(slices.Sorted(slices.Values(hosts))), etcd
	}
	hosts, _ := busy("w2")
	same(t, hosts, []string{"w2"})
	hosts, etcd := busy("cp3")
	same(t, hosts, []string{"cp1", "cp2", "cp3", "w1", "w2"})
	same(t, etcd, []string{"cp3"})
}

func TestInheritedHostsAreNotExcusedFromGates(t *testing.T) {
	w := inheritedWorld(t, usual(""), "1.33.1")
	same(t, w.atWork(w.survey.Host("cp1"), "etcd", "kubelet"), false)
	// etcd's version stays in a hop to a patch, and it is taken over all the same.
	same(t, len(w.hops("1.33.4")[0].EtcdSteps), 1)
}

func TestHandAddedControlPlaneFlagsAreNotLost(t *testing.T) {
	lost := func(vars string) []string {
		w := inheritedWorld(t, usual(vars), "1.33.1")
		has := w.survey.Host("cp1")
		has.APIServer.Command = []string{"kube-apiserver", "--apiserver-count=3", "--runtime-config=", "--authorization-mode=Node,RBAC", "--max-requests-inflight=900"}
		has.Scheduler = &corev1.Container{Command: []string{"kube-scheduler", "--tls-cert-file=/run/spray-serving.pem", "--tls-private-key-file=/run/spray-serving.pem"}}
		return controlplane.LostFlags(w.spec(), has)
	}
	same(t, lost(""), []string{"kube-apiserver has --max-requests-inflight, which its new manifest would lack; keep it with kube_kubeadm_apiserver_extra_args"})
	same(t, lost("kube_kubeadm_apiserver_extra_args: {max-requests-inflight: 900}"), nil)
}

func TestDockerIsKeptAndNeverInstalled(t *testing.T) {
	w := inheritedWorld(t, usual("container_manager: docker"), "1.23.6", "w2")
	for _, h := range w.survey.Reachable(func(h *survey.Host) bool { return h.Joined }) {
		h.Runtimes = []spec.Runtime{{Name: spec.DockerRuntime, CgroupDriver: "cgroupfs", InUse: true}}
	}
	c := w.spec()
	old, fresh := hostIn(c, "w1"), hostIn(c, "w2")
	same(t, slices.Contains(old.Kubelet.Flags, "--network-plugin=cni"), true)
	same(t, old.Containerd.SystemdCgroup, false)
	same(t, fresh.Runtime.Name, spec.ContainerdRuntime)

	_, err := w.build(w.observed(must(w.components(version("1.24.3"))), nil))
	fails(t, err, "runs on Docker", "container_manager: containerd")
}
