//go:build e2e && long

package e2e

import (
	"strings"
	"testing"
)

// TestLeaveDocker moves a cluster of 1.23 from Docker to containerd and on to 1.24, while a Service answers.
func TestLeaveDocker(t *testing.T) {
	l := newLab(t, shape{name: "docker", controlPlanes: 1, workers: 2, versions: []string{"1.23.6", "1.24.3"}, with: []string{"docker"}})
	// Only Docker knows how to reach the lab's registry.
	const noMirrors, move = "containerd_registries_mirrors: []\n", "container_manager: containerd\ncontainerd_default_runtime: runc\n"
	runtimes := func(t *testing.T) (names []string) {
		for _, version := range strings.Fields(l.kube(t, "get nodes -o jsonpath={..containerRuntimeVersion}")) {
			names = append(names, strings.Split(version, ":")[0])
		}
		return names
	}
	l.step("a_blank_host_is_refused", func(t *testing.T) {
		l.setVars(t, "runtime", noMirrors+"container_manager: docker\n")
		l.spray(t, exitUsage, "cluster").says(t, "container_manager: containerd")
		l.wantBlank(t, l.hosts()...)
	})
	l.step("install_on_docker", func(t *testing.T) {
		builder{l, l.builderVariables(t, variant{old: true})}.run(t, l.hosts(), "apt-get -qq update\n", "engine")
		l.spray(t, exitDone, "cluster")
		equal(t, "the runtimes", runtimes(t), []string{"docker", "docker", "docker"})
		l.deploy(t, server("web", 2, ""))
		l.protect(t, "web", 2)
		l.sh(t, "worker1", "docker run -d --name own --network none "+probeImage)
	})
	neverDown := l.keepCalling(t, "web", l.hosts())
	ownContainer := l.watch(t, "docker inspect --format '{{.State.Pid}} {{.State.Running}}' own", "worker1")
	t.Run("refusals", func(t *testing.T) {
		l.start(t, "upgrade", "--from", "1.23.6", "--to", "1.24.3", "--dry-run").wait(t, exitDone).advises(t, "the upgrade is refused while a kubelet drives Docker")
		l.spray(t, exitUsage, "upgrade", "--to", "1.24.3", "--yes").advises(t, "first moves each node to containerd")
		l.spray(t, exitFailed, "cluster", "--yes", "-e", "container_manager=containerd").says(t, "Docker runs containers with lab", "containerd_default_runtime: runc")
	})
	l.step("a_node_that_does_not_come_up_goes_back", func(t *testing.T) {
		l.setVars(t, "runtime", noMirrors+move+"containerd_runc_runtime: {name: runc, options: {BinaryName: /bin/false}}\n")
		l.spray(t, exitFailed, "cluster", "--yes", "-e", "kubeadm_init_timeout=30s").says(t, "worker1 is on Docker again")
		l.setVars(t, "runtime", noMirrors+"container_manager: docker\n")
		l.spray(t, exitDone, "cluster")
		equal(t, "that worker1 stays cordoned", l.nodes(t)["worker1"].Spec.Unschedulable, false)
		equal(t, "the runtimes", runtimes(t), []string{"docker", "docker", "docker"})
	})
	l.step("cluster_moves_one_worker", func(t *testing.T) {
		l.setVars(t, "runtime", noMirrors+move)
		l.spray(t, exitDone, "cluster", "--yes", "--limit", "worker1").says(t, "containerd gets Docker's mirrors")
		equal(t, "the runtimes", runtimes(t), []string{"docker", "containerd", "docker"})
	})
	l.step("upgrade_moves_the_rest", func(t *testing.T) {
		l.spray(t, exitDone, "upgrade", "--to", "1.24.3", "--yes")
		l.setVars(t, "version", "kube_version: 1.24.3\n")
		equal(t, "the runtimes", runtimes(t), []string{"containerd", "containerd", "containerd"})
		l.wantVersion(t, "1.24.3", "3.5.")
	})
	t.Run("the_service_never_went_down", neverDown)
	t.Run("docker_keeps_only_what_is_its_own", func(t *testing.T) {
		ownContainer()
		for _, host := range l.hosts() {
			equal(t, "Kubernetes' containers in the Docker of "+host, l.sh(t, host, "docker ps --all --quiet --filter name=k8s_"), "")
		}
	})
	t.Run("converged", func(t *testing.T) {
		l.wantTraffic(t, "worker2", "worker1")
		l.wantConverged(t, l.hosts())
		l.awaitHealth(t)
	})
}
