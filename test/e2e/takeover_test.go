//go:build e2e && long

package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	// anyContainers is like containers, on a host of either runtime.
	anyContainers = "if [ -S /run/docker.sock ]; then docker ps --format 'container {{.ID}} {{.Names}}'; else\n" + containers + "fi\n"
	password      = "only-in-the-clear-through-the-api"
)

func TestTakeOver133(t *testing.T) { takeOver(t, kubespray133) }
func TestTakeOver117(t *testing.T) { takeOver(t, kubespray117) }

// takeOver looks at a cluster that spray did not build, adds a worker, and upgrades it by one minor.
func takeOver(t *testing.T, v variant) {
	l := newLab(t, v.shape())
	upgrade := []string{"upgrade", "--to", v.next}
	untouched := func(t *testing.T, status int, args ...string) *run {
		t.Helper()
		l.settle(t)
		return l.wantNoChange(t, files+services+anyContainers, l.hosts(), status, args...)
	}

	l.step("built_without_spray", func(t *testing.T) {
		l.buildLikeKubespray(t, v)
		l.wantNodes(t, inherited...)
		l.wantTraffic(t, "worker1", "worker1")
		l.keepSecret(t, "before")
		l.wantEncrypted(t, v, "before")
		// In a file, so that a test that resumes on this lab has it too.
		text, err := json.Marshal(l.heritage(t))
		must(t, err)
		l.write(t, "heritage.json", string(text))
	})
	// These change nothing, so one that fails does not stand in the way of the rest.
	t.Run("status", func(t *testing.T) {
		unchanged := l.watch(t, files+services, inherited...)
		s := l.status(t, exitDone)
		unchanged()
		equal(t, "the version", bare(s.Version), v.kubernetes)
		for _, name := range inherited {
			if h := s.host(t, name); !h.Ready || !h.Etcd.Healthy || bare(h.Etcd.Version) != v.etcd {
				t.Errorf("status says %+v", h)
			}
		}
	})
	t.Run("dry_run", func(t *testing.T) {
		var diffs string
		for _, e := range untouched(t, exitPending, "cluster", "--dry-run", "--exit-code").eventsOf("change") {
			diffs += e.Diff
		}
		contains(t, "the differences", diffs, "/etc/etcd.env", kubeletEnv)
		if strings.Contains(diffs, encryptionKey) {
			t.Error("a difference shows the encryption key")
		}
	})
	t.Run("first_change_asks", func(t *testing.T) {
		untouched(t, exitUsage, "cluster").says(t, "--yes", "did not build")
	})
	l.step("scale", func(t *testing.T) {
		l.enlistLikeKubespray(t, l.hosts()...)
		l.spray(t, exitDone, "scale", "--yes")
		l.wantNodes(t, l.hosts()...)
		l.wantTraffic(t, "worker2", "worker1")
		l.wantHeritage(t)
	})
	t.Run("plan", func(t *testing.T) {
		unchanged := l.watch(t, files+services, l.hosts()...)
		r := l.start(t, append(upgrade, "--dry-run")...).wait(t, exitDone)
		unchanged()
		r.says(t, "the plugin is not spray's, and is left alone", "did not install flannel")
		if v.old {
			r.says(t, "only containerd")
		}
	})
	l.step("upgrade", func(t *testing.T) {
		l.deploy(t, server("web", 2, ""))
		l.expose(t, "web")
		answers := func() {
			contains(t, "the workload's answer", l.probe(t, "worker1", corev1.DNSClusterFirst, "get", "http://web/"), "web-")
		}
		answers()
		l.spray(t, exitDone, append(upgrade, "--yes")...)
		l.setVars(t, "version", "kube_version: "+v.next+"\n")
		l.wantNodes(t, l.hosts()...)
		answers()
	})
	t.Run("everything_runs_the_new_version", func(t *testing.T) { l.wantNext(t, v) })
	t.Run("nothing_is_rekeyed", func(t *testing.T) {
		l.wantHeritage(t)
		l.keepSecret(t, "after")
		l.wantEncrypted(t, v, "before")
		l.wantEncrypted(t, v, "after")
	})
	t.Run("nothing_is_doubled", l.wantNothingDoubled)
	t.Run("runtime_stays", func(t *testing.T) {
		for name, node := range l.nodes(t) {
			want := "containerd"
			if v.old && slices.Contains(inherited, name) {
				want = "docker"
				equal(t, "etcd's containers on "+name, l.sh(t, name, "docker ps --all --quiet --filter name=etcd"), "")
			}
			got, _, _ := strings.Cut(node.Status.NodeInfo.ContainerRuntimeVersion, ":")
			equal(t, "the runtime of "+name, got, want)
		}
		for _, host := range inherited {
			equal(t, "what etcd.service runs on "+host,
				l.sh(t, host, "readlink /proc/$(systemctl show --value --property MainPID etcd)/exe"), "/usr/local/bin/etcd")
		}
	})
	l.step("converged", func(t *testing.T) {
		// Only `spray cluster` sees to Secrets that may be older than the cluster's key.
		first := l.spray(t, exitDone, "cluster")
		equal(t, "changes, and those that store Secrets again", []int{first.recap(t).Changed, len(first.changed("encrypt the stored"))}, []int{1, 1})
		untouched(t, exitDone, "cluster")
		l.wantTraffic(t, "worker2", "worker1")
		l.awaitHealth(t)
	})
}

// heritage is what a takeover must not change.
func (l *lab) heritage(t *testing.T) map[string]string {
	t.Helper()
	found := map[string]string{}
	nodes := l.nodes(t)
	for _, host := range inherited {
		keys := "/etc/ssl/etcd/ssl/ca.pem /etc/kubernetes/pki/ca.crt"
		if roleOf(host) == "cp" {
			keys += " /etc/ssl/etcd/ssl/ca-key.pem /etc/kubernetes/pki/ca.key /etc/kubernetes/pki/front-proxy-ca.* /etc/kubernetes/pki/sa.*"
			found["encryption keys on "+host] = l.sh(t, host, `sed -n 's/.*secret: *//p' /etc/kubernetes/ssl/secrets_encryption.yaml | tr -d "\"'"`)
		}
		found["keys on "+host] = l.sh(t, host, "sha256sum "+keys)
		found["Node "+host] = fmt.Sprint(nodes[host].UID, " ", nodes[host].Spec.PodCIDR)
		found["CNI on "+host] = l.sh(t, host, "sha256sum /etc/cni/net.d/*")
	}
	var listing struct {
		etcdStatus
		Members []struct {
			ID   uint64
			Name string
		}
	}
	out, err := l.etcdctl("cp1", "member list -w json")
	must(t, errors.Join(err, json.Unmarshal([]byte(out), &listing)))
	found["etcd's cluster"] = fmt.Sprint(listing.Header.ClusterID)
	for _, m := range listing.Members {
		found["member "+m.Name] = fmt.Sprint(m.ID)
	}
	objects := l.objects(t)
	for _, name := range []string{"DaemonSet kube-flannel", "ConfigMap kube-flannel-cfg", "ClusterRoleBinding flannel"} {
		found[name] = objects[name]
	}
	for what, value := range found {
		if value == "" || value == "0" {
			t.Errorf("%s is missing", what)
		}
	}
	return found
}

func (l *lab) wantHeritage(t *testing.T) {
	t.Helper()
	var before map[string]string
	text, err := os.ReadFile(filepath.Join(l.dir, "heritage.json"))
	must(t, errors.Join(err, json.Unmarshal(text, &before)))
	equal(t, "what the cluster came with", l.heritage(t), before)
}

func (l *lab) keepSecret(t *testing.T, name string) {
	t.Helper()
	create(t, l.api(t).CoreV1().Secrets(namespace).Create,
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"password": password}})
}

// wantEncrypted checks that a Secret lies in etcd under the cluster's first key, and that every API server reads it.
func (l *lab) wantEncrypted(t *testing.T, v variant, name string) {
	t.Helper()
	stored, err := l.etcdctl("cp1", "get --print-value-only /registry/secrets/"+namespace+"/"+name)
	must(t, err)
	if !strings.HasPrefix(stored, "k8s:enc:"+v.cipher+":v1:key:") || strings.Contains(stored, password) {
		t.Errorf("the Secret %s is stored as %.40q", name, stored)
	}
	for _, host := range withRole(inherited, "cp") {
		secrets := newClient(t, l.config(t, host)).CoreV1().Secrets(namespace)
		secret := obtain(t, "the Secret "+name+" from "+host, func(ctx context.Context) (*corev1.Secret, error) {
			return secrets.Get(ctx, name, metav1.GetOptions{})
		})
		equal(t, "the Secret "+name+" from "+host, string(secret.Data["password"]), password)
	}
}

func (l *lab) wantNext(t *testing.T, v variant) {
	for name, node := range l.nodes(t) {
		equal(t, "the kubelet of "+name, bare(node.Status.NodeInfo.KubeletVersion), v.next)
		programs := []string{"kube-proxy"}
		if roleOf(name) == "cp" {
			programs = append(programs, "kube-apiserver", "kube-controller-manager", "kube-scheduler")
		}
		for _, program := range programs {
			contains(t, program+" on "+name, l.runningVersion(t, name, program), "v"+v.next)
		}
	}
	for _, host := range inherited {
		out, err := l.etcdctl(host, "endpoint status")
		must(t, err)
		contains(t, "etcd on "+host, out, " "+v.nextEtcd+",")
	}
}

func (l *lab) wantNothingDoubled(t *testing.T) {
	l.settle(t)
	var objects []string
	for name := range l.objects(t) {
		if kind, _, _ := strings.Cut(name, " "); slices.Contains([]string{"DaemonSet", "Deployment", "Service"}, kind) {
			objects = append(objects, name)
		}
	}
	slices.Sort(objects)
	equal(t, "the system's workloads", objects, []string{"DaemonSet kube-flannel", "DaemonSet kube-proxy", "Deployment coredns", "Service coredns"})
	for _, host := range l.hosts() {
		want := []string{"nginx-proxy.yml"}
		if roleOf(host) == "cp" {
			want = []string{"kube-apiserver.yaml", "kube-controller-manager.yaml", "kube-scheduler.yaml"}
		} else {
			equal(t, "proxies on "+host, l.sh(t, host, "pgrep -fc '^nginx: master'"), "1")
		}
		equal(t, "static pods on "+host, strings.Fields(l.sh(t, host, "ls /etc/kubernetes/manifests")), want)
	}
}
