package playbooks_test

import (
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/kubelet"
)

// inheritedWorld is a running cluster that spray has never touched.
func inheritedWorld(t *testing.T, l roster, kubernetes string, fresh ...string) world {
	t.Helper()
	w := running(t, l, kubernetes, fresh...)
	for _, h := range w.Survey.Hosts() {
		h.Managed, h.Started, h.EtcdService = false, nil, h.EtcdData
	}
	for _, n := range w.Live.Nodes {
		n.Annotations = nil
	}
	return w
}

func TestScaleTakesOverOnlyWhenTheCoreChanges(t *testing.T) {
	busy := func(fresh string) (hosts []string, etcd []string) {
		w := inheritedWorld(t, usual(""), "1.33.1", fresh)
		for _, n := range slices.DeleteFunc(w.scaling(), func(n engine.Node) bool { return len(n.Steps) == 0 || n.Host == "" }) {
			if hosts = append(hosts, n.Host); n.Name == "etcd/service" {
				etcd = append(etcd, n.Host)
			}
		}
		return slices.Compact(slices.Sorted(slices.Values(hosts))), etcd
	}
	hosts, _ := busy("w2")
	testkit.Same(t, hosts, []string{"w2"})
	hosts, etcd := busy("cp3")
	testkit.Same(t, hosts, []string{"cp1", "cp2", "cp3", "w1", "w2"})
	testkit.Same(t, etcd, []string{"cp3"})
}

func TestInheritedHostsAreNotExcusedFromGates(t *testing.T) {
	w := inheritedWorld(t, usual(""), "1.33.1")
	testkit.Same(t, w.Interrupted(w.Survey.Host("cp1"), "etcd", "kubelet"), false)
	// etcd's version stays in a hop to a patch, and it is taken over all the same.
	testkit.Same(t, len(w.hops("1.33.4")[0].EtcdSteps), 1)
}

func TestHandAddedControlPlaneFlagsAreNotLost(t *testing.T) {
	lost := func(vars string) []string {
		w := inheritedWorld(t, usual(vars), "1.33.1")
		has := w.Survey.Host("cp1")
		has.APIServer.Command = []string{"kube-apiserver", "--apiserver-count=3", "--runtime-config=", "--authorization-mode=Node,RBAC", "--max-requests-inflight=900"}
		has.Scheduler = &corev1.Container{Command: []string{"kube-scheduler", "--tls-cert-file=/run/spray-serving.pem", "--tls-private-key-file=/run/spray-serving.pem"}}
		return controlplane.LostFlags(w.spec(), has)
	}
	testkit.Same(t, lost(""), []string{"kube-apiserver has --max-requests-inflight, which its new manifest would lack; keep it with kube_kubeadm_apiserver_extra_args"})
	testkit.Same(t, lost("kube_kubeadm_apiserver_extra_args: {max-requests-inflight: 900}"), nil)
}

func TestDockerIsKeptAndNeverInstalled(t *testing.T) {
	w := inheritedWorld(t, usual("container_manager: docker"), "1.23.6", "w2")
	for _, h := range w.Survey.Reachable(func(h *survey.Host) bool { return h.Joined }) {
		h.Runtimes = []spec.Runtime{{Name: spec.DockerRuntime, CgroupDriver: "cgroupfs", InUse: true}}
	}
	_, err := w.SteadySpec(nil)
	testkit.Fails(t, err, "on w2", "spray installs only containerd", "container_manager: containerd")

	w.Survey.Host("w2").Runtimes = []spec.Runtime{{Name: spec.DockerRuntime}}
	c := w.spec()
	old, fresh := c.Host("w1"), c.Host("w2")
	testkit.Same(t, slices.Contains(kubelet.Of(old).Flags, "--network-plugin=cni"), true)
	testkit.Same(t, old.Runtime.SystemdCgroup, false)
	testkit.Same(t, fresh.Runtime.Name, spec.DockerRuntime)

	_, err = w.BuildSpec(w.Observed(testkit.Must(w.Components(version("1.24.3"))), nil))
	testkit.Fails(t, err, "runs on Docker", "container_manager: containerd")
}
