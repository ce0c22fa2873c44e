//go:build e2e && long

package e2e

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// TestMistakes makes the mistakes that have destroyed clusters, and follows each message's advice.
// cp2 and worker3 are a second cluster, and worker2 is a blank machine.
func TestMistakes(t *testing.T) {
	l := newLab(t, shape{name: "mistakes", controlPlanes: 2, etcd: 1, workers: 3, versions: []string{defaultVersion, "1.33.4"}})
	own := []string{"cp1", "etcd1", "worker1"}
	right := l.entries(own...)
	other := filepath.Join(l.dir, "other.yaml")
	l.writeEntries(t, "hosts.yaml", right)
	l.writeEntries(t, "other.yaml", []entry{{name: "cp2", machine: "cp2", groups: []string{"kube_control_plane", "etcd"}}, l.entries("worker3")[0]})
	l.plantMarkers(t, l.hosts()...)
	markersKept := l.watch(t, markers, l.hosts()...)
	l.step("install", func(t *testing.T) {
		l.spray(t, exitDone, "cluster")
		l.client = newClient(t, l.config(t, "cp1"))
		l.keepSecret(t, storedSecret)
	})
	// under runs a test with mistakes in force.
	under := func(name string, test func(t *testing.T), mistakes ...mistake) {
		t.Run(name, func(t *testing.T) {
			_, undo := l.commit(t, right, mistakes...)
			defer undo()
			test(t)
		})
	}
	const manifests = "/etc/kubernetes/manifests/"
	serverGone := movedAway("cp1", manifests+"kube-apiserver.yaml")

	under("lost_manifest", func(t *testing.T) {
		eventually(t, "the API server to end", func(context.Context) error {
			if l.apiServerReady("cp1") == nil {
				return errors.New("it answers")
			}
			return nil
		})
		l.spray(t, exitUsage, "cluster", "-e", "kube_version=1.33.4").says(t, "the cluster runs v"+defaultVersion)
		l.spray(t, exitUsage, "cluster", "-e", "kube_service_addresses=10.96.0.0/16").says(t, "kube_service_addresses", "10.233.0.0/18")
		l.spray(t, exitUsage, "reset", "--yes", "--limit", "cp1").says(t, "live cluster")
		l.spray(t, exitFailed, "upgrade", "--yes", "--to", defaultVersion).advises(t, "has lost its API server's manifest; run `spray cluster` first")
		l.spray(t, exitFailed, "certs", "renew", "--force").says(t, "has lost its API server's manifest")
		defer l.unpinVersion(t)()
		l.spray(t, exitDone, "cluster")
		equal(t, "the version", bare(l.awaitHealth(t).Version), defaultVersion)
	}, serverGone)
	under("lost_manifests_and_settings", func(t *testing.T) {
		l.spray(t, exitFailed, "cluster").says(t, "does not guess", "kubeadm-config.yaml back on cp1")
		l.sh(t, "cp1", "cp -p /var/tmp/aside_etc_kubernetes_kubeadm-config.yaml /etc/kubernetes/kubeadm-config.yaml")
		l.spray(t, exitUsage, "cluster", "-e", "kube_pods_subnet=10.99.0.0/18").says(t, "kube_pods_subnet", "10.233.64.0/18")
		l.spray(t, exitDone, "cluster")
		l.awaitHealth(t)
	}, serverGone, movedAway("cp1", manifests+"kube-controller-manager.yaml"), movedAway("cp1", manifests+"kube-scheduler.yaml"), movedAway("cp1", "/etc/kubernetes/kubeadm-config.yaml"))
	under("other_manifest_directory", func(t *testing.T) {
		l.wantNoChange(t, files+services, own, exitUsage, "cluster").says(t, "kube_manifest_dir cannot change", "set it to /etc/kubernetes/manifests")
		l.spray(t, exitUsage, "cluster", "-e", "kube_version=1.33.4").says(t, "the cluster runs v"+defaultVersion)
	}, misdirected("kube_manifest_dir"))
	under("renamed_control_plane", func(t *testing.T) {
		l.wantNoChange(t, files+services, own, exitFailed, "cluster").says(t, "running as the node cp1")
		l.wantNoChange(t, files+services, own, exitUsage, "reset", "--yes", "--limit", "new-cp1").says(t, "running as the node cp1")
	}, renamed("cp1"))
	under("worker_at_a_blank_machine", func(t *testing.T) {
		l.wantNoChange(t, files+services, append(own, "worker2"), exitUsage, "cluster").says(t, "worker1 is a node at "+address("worker1"))
		l.wantNoChange(t, files+services, append(own, "worker2"), exitUsage, "remove-node", "worker1", "--yes").says(t, "correct its address")
	}, readdressed("worker1", "worker2"))

	under("other_containerd_directory", func(t *testing.T) {
		l.spray(t, exitUsage, "cluster").advises(t, ", or take each host out with `spray remove-node`").has(t, "containerd_storage_dir cannot change")
		l.immutableDirectory(t, "worker1")
		r := l.spray(t, exitDone, "remove-node", "worker1", "--yes")
		r.says(t, l.inventory(), address("cp1")+":6443", "containers and images in /var/lib/containerd and /run/containerd, on worker1")
		l.wantBlank(t, "worker1")
		markersKept()
	}, misdirected("containerd_storage_dir"))
	l.step("new_containerd_directory", func(t *testing.T) {
		// The lab's hosts have room for containerd only there.
		const shared = "/var/lib/containerd/shared"
		l.put(t, "worker1", shared+"/operator-data", "precious\n")
		l.write(t, "host_vars/worker1.yml", "containerd_storage_dir: "+shared+"\n")
		l.spray(t, exitDone, "scale")
		l.awaitHealth(t)
		must(t, os.Remove(filepath.Join(l.dir, "host_vars/worker1.yml")))
		l.spray(t, exitDone, "reset", "--yes", "--limit", "worker1").says(t, "images in "+shared, shared+"/operator-data on worker1")
		equal(t, "what is left", l.sh(t, "worker1", "ls -A "+shared), "operator-data")
	})
	l.step("dead_worker_is_replaced_at_another_address", func(t *testing.T) {
		right = readdressed("worker1", "worker2").hosts(right)
		l.writeEntries(t, "hosts.yaml", right)
		l.follow(t, l.spray(t, exitUsage, "scale").advises(t, "If the old machine has gone for good"), "remove-node worker1", "scale")
		l.awaitHealth(t)
		equal(t, "worker1's address", internalIP(l.nodes(t)["worker1"]), address("worker2"))
	})

	l.step("second_cluster", func(t *testing.T) { l.spray(t, exitDone, "cluster", "-i", other) })
	listing := func(host string) mistake {
		return mistake{hosts: func(all []entry) []entry {
			return append(all, entry{name: host, machine: host, groups: []string{"kube_node"}})
		}}
	}
	for _, host := range []string{"cp2", "worker3"} {
		under(host+"_of_another_cluster", func(t *testing.T) {
			for _, command := range []string{"reset --yes --limit " + host, "reset --yes"} {
				l.wantNoChange(t, files+services, []string{"cp1", host}, exitUsage, strings.Fields(command)...).says(t, other, address("cp2")+":6443", "other-cluster")
			}
		}, listing(host))
	}
	under("node_of_a_cluster_that_has_gone", func(t *testing.T) {
		l.spray(t, exitDone, "reset", "--yes", "--limit", "cp2", "--skip-gate", "other-cluster")
		l.spray(t, exitFailed, "cluster").advises(t, "If a host's own cluster has gone, `spray reset --limit HOST`")
		l.spray(t, exitDone, "reset", "--yes", "--limit", "worker3").says(t, l.inventory(), address("cp1")+":6443", "worker3 belongs to another cluster", other)
		l.wantBlank(t, "cp2", "worker3")
	}, listing("cp2"), listing("worker3"))

	l.step("nothing_is_lost", func(t *testing.T) {
		l.awaitHealth(t)
		l.wantStoredSecret(t)
	})
	var everyPath []mistake
	for _, variable := range pathVariables {
		everyPath = append(everyPath, misdirected(variable))
	}
	under("reset_with_every_path_wrong", func(t *testing.T) {
		l.spray(t, exitDone, "reset", "--yes").says(t, "etcd's data in /var/lib/etcd/member, on etcd1", "in /etc/kubernetes/ssl, on cp1")
		l.wantBlank(t, "cp1", "etcd1", "worker2")
		// The hosts are blank now, and the inventory's etcd directory has another program's data.
		l.spray(t, exitUsage, "cluster").says(t, "not known to be a cluster's")
		l.spray(t, exitDone, "reset", "--yes")
		markersKept()
	}, everyPath...)
}

const storedSecret = "kept"

func (l *lab) wantStoredSecret(t *testing.T) {
	t.Helper()
	equal(t, "the Secret", obtain(t, "the Secret", func(ctx context.Context) (string, error) {
		secret, err := l.api(t).CoreV1().Secrets(namespace).Get(ctx, storedSecret, metav1.GetOptions{})
		return string(secret.Data["password"]), err
	}), password)
}

// unpinVersion takes kube_version out of the lab's variables, and returns the function that puts it back.
func (l *lab) unpinVersion(t *testing.T) (undo func()) {
	const name = "group_vars/all/lab.yml"
	vars, err := os.ReadFile(filepath.Join(l.dir, name))
	must(t, err)
	l.write(t, name, regexp.MustCompile(`(?m)^kube_version:.*\n`).ReplaceAllString(string(vars), ""))
	return func() { l.write(t, name, string(vars)) }
}

// immutableDirectory leaves a mount point as some storage drivers do.
func (l *lab) immutableDirectory(t *testing.T, host string) {
	t.Helper()
	l.sh(t, host, "d=/var/lib/kubelet/plugins/example/mount; mkdir -p $d; chattr +i $d; mount -t tmpfs none $d")
}

// TestLostInputs renews while a file is gone that a running service has read, and without which it would not start again.
func TestLostInputs(t *testing.T) {
	l := newLab(t, shape{name: "lost-inputs", controlPlanes: 1, etcd: 1, workers: 1})
	const etcdCA, clients = "/etc/ssl/etcd/ssl/ca.pem", "/etc/kubelet-clients.crt"
	renew := []string{"certs", "renew", "--force", "--yes"}
	l.step("install", func(t *testing.T) {
		l.spray(t, exitDone, "cluster")
		l.sh(t, "worker1", "cp /etc/kubernetes/ssl/ca.crt "+clients)
		l.write(t, "host_vars/worker1.yml", "kubelet_custom_flags: [--client-ca-file="+clients+"]\n")
		l.spray(t, exitDone, "cluster", "--yes")
	})
	l.step("nothing_is_restarted", func(t *testing.T) {
		l.sh(t, "cp1", "rm "+etcdCA)
		l.sh(t, "worker1", "mv "+clients+" /var/tmp/clients")
		sameServer := l.watch(t, "grep -lsx kube-apiserver /proc/[0-9]*/comm | grep .", "cp1")
		sameKubelet := l.watch(t, "systemctl show --property MainPID kubelet", "worker1")
		l.spray(t, exitFailed, renew...).says(t,
			"kube-apiserver was not restarted: "+etcdCA+" is gone", "kubelet was not restarted: "+clients+" is gone")
		sameServer()
		sameKubelet()
		must(t, l.apiServerReady("cp1"))
	})
	l.step("with_the_files_back", func(t *testing.T) {
		l.sh(t, "worker1", "mv /var/tmp/clients "+clients)
		l.spray(t, exitDone, "cluster", "--yes")
		l.spray(t, exitDone, renew...)
		l.awaitHealth(t)
	})
}
