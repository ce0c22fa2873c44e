//go:build e2e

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

// heritage is what a takeover must not change.
func (l *lab) heritage(t *testing.T) map[string]string {
	t.Helper()
	found := map[string]string{}
	nodes := l.nodes(t)
	for _, host := range l.inheritedHosts() {
		keys := "/etc/kubernetes/pki/ca.crt"
		if slices.Contains(l.inheritedMembers(), host) {
			keys += " /etc/ssl/etcd/ssl/ca.pem"
		}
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

// recordHeritage keeps the heritage in a file, so that a test that resumes on this lab has it too.
func (l *lab) recordHeritage(t *testing.T) {
	t.Helper()
	text, err := json.Marshal(l.heritage(t))
	must(t, err)
	l.write(t, "heritage.json", string(text))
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
	for _, host := range withRole(l.inheritedHosts(), "cp") {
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
	for _, host := range l.inheritedMembers() {
		out, err := l.etcdctl(host, "endpoint status")
		must(t, err)
		contains(t, "etcd on "+host, out, " "+v.nextEtcd+",")
	}
}

func (l *lab) wantNothingDoubled(t *testing.T, v variant) {
	l.settle(t)
	var objects []string
	for name := range l.objects(t) {
		if kind, _, _ := strings.Cut(name, " "); slices.Contains([]string{"DaemonSet", "Deployment", "Service"}, kind) {
			objects = append(objects, name)
		}
	}
	slices.Sort(objects)
	workloads := []string{"DaemonSet kube-flannel", "DaemonSet kube-proxy", "Deployment coredns", "Service coredns"}
	if !v.old {
		workloads = append(workloads, "DaemonSet nodelocaldns", "Deployment dns-autoscaler")
		for _, arch := range []string{"arm", "arm64", "ppc64le", "s390x"} {
			workloads = append(workloads, "DaemonSet kube-flannel-ds-"+arch)
		}
	}
	equal(t, "the system's workloads", objects, slices.Sorted(slices.Values(workloads)))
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

// finishTakeover runs the first `spray cluster` after an upgrade. It has only what no upgrade sees to: Secrets that may be
// older than the cluster's key, the two timers and, in the layout of 2.30, the hosts' resolver.
func (l *lab) finishTakeover(t *testing.T, v variant) {
	t.Helper()
	want := map[string]bool{"controlplane/encrypted": true, "controlplane/renewal": true, "etcd/schedule": true}
	if !v.old {
		want["dns/resolver"] = true
	}
	equal(t, "the steps that changed something", l.spray(t, exitDone, "cluster").changedSteps(), want)
}

func (r *run) changedSteps() map[string]bool {
	changed := map[string]bool{}
	for _, e := range r.eventsOf("change") {
		changed[e.Step] = true
	}
	return changed
}
