//go:build e2e && long

package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	kubeletFile = "/etc/kubernetes/kubelet-config.yaml"
	// absentPair passes every check, and ends the kubelet only when it opens its port.
	absentPair = "kubelet_rotate_server_certificates: false\n" +
		"kubelet_config_extra_args: {tlsCertFile: /etc/kubernetes/nowhere.crt, tlsPrivateKeyFile: /etc/kubernetes/nowhere.key}\n"
	softEviction = "kubelet_config_extra_args:\n  evictionSoft: {memory.available: 150Mi}\n  evictionSoftGracePeriod: {memory.available: 2m}\n"
)

// TestChanges installs a cluster with many settings, shows each by its effect, and then changes it while it runs.
// After the install the steps do not depend on each other.
func TestChanges(t *testing.T) {
	l := newLab(t, shape{name: "changes", controlPlanes: 2, workers: 2})
	proxy := l.serveProxy(t)
	l.step("install", func(t *testing.T) {
		l.setVars(t, "settings", manySettings)
		l.spray(t, exitDone, "cluster")
		l.deploy(t, server("steady", 2, ""))
		proxy.wantOnlyDownloads(t, l.hosts()...)
	})
	for _, step := range []struct {
		name string
		test func(*testing.T)
	}{
		{"settings_take_effect", l.settingsTakeEffect},
		{"kubelet_serving_certificate", l.servingCertificateRotates},
		{"kubelet_refusals", l.kubeletRefusals},
		{"kubelet_and_containerd_roll", l.nodeSettingsRoll},
		{"kubelet_fails_on_the_node", l.kubeletRollsBack},
		{"kubelet_rolls_back_alone", l.kubeletRollsBackAlone},
		{"kubelet_overridden", l.overrideIsNoticed},
		{"kubelet_saved_file_and_cpu_policy", l.savedFileAndCPUPolicy},
		{"kubelet_reservation", l.lessRoomDrains},
		{"api_flag", l.apiFlagComesAndGoes},
		{"api_crash", l.apiServerRollsBack},
		{"encryption", l.encryptionTurnsOn},
		{"etcd_crash", l.etcdRollsBack},
		{"converged", func(t *testing.T) { l.wantConverged(t, l.hosts()) }},
	} {
		t.Run(step.name, step.test)
	}
}

// extra returns the argument of -e for these variables.
func (l *lab) extra(t *testing.T, yaml string) string {
	name := unique("extra") + ".yml"
	l.write(t, name, yaml)
	return "@" + filepath.Join(l.dir, name)
}

// tryOnHost sets variables for one host, for the length of the test.
func (l *lab) tryOnHost(t *testing.T, host, yaml string) {
	name := "host_vars/" + host + "/trial.yml"
	l.write(t, name, yaml)
	t.Cleanup(func() { must(t, os.Remove(filepath.Join(l.dir, name))) })
}

func (l *lab) kubeletConfig(t *testing.T, host string) string {
	t.Helper()
	// An earlier step may have just restarted the kubelet.
	return string(obtain(t, "the kubelet of "+host, func(ctx context.Context) ([]byte, error) {
		return l.command(ctx, "run", "--", "env", "HOME="+t.TempDir(), "spray", "kubelet-config", host).Output()
	}))
}

func (l *lab) kubeletRefusals(t *testing.T) {
	unchanged := l.watch(t, files+services, l.hosts()...)
	for written, words := range map[string][]string{
		"kubelet_config_extra_args: {evictionSoft: {memory.available: 1Gi, nodefs.available: 5%}}": {"evictionSoftGracePeriod", "memory.available, nodefs.available"},
		"kubelet_config_extra_args: {maxPod: 90}":                                                  {"did you mean maxPods"},
		"kubelet_cgroup_driver: cgroupfs":                                                          {"is systemd while the inventory has cgroupfs"},
		"containerd_snapshotter: native":                                                           {"is overlayfs while the inventory has native"},
		"kube_pods_subnet: 10.99.0.0/16":                                                           {"10.99.0.0/16", "10.233.64.0/18"},
	} {
		l.spray(t, exitUsage, "cluster", "-e", l.extra(t, written)).says(t, words...)
	}
	unchanged()
}

func (l *lab) nodeSettingsRoll(t *testing.T) {
	l.settle(t)
	survived := l.watch(t, containers, l.hosts()...)
	l.setVars(t, "nodes", softEviction+"containerd_extra_runtime_args: {restrict_oom_score_adj: true, max_container_log_line_size: 20000}\n")
	r := l.spray(t, exitDone, "cluster")
	survived()
	equal(t, "restarts of containerd", slices.Sorted(slices.Values(r.changed("restart containerd"))), l.hosts())
	equal(t, "drains", r.changed("drain"), nil)
	equal(t, "warnings", r.warnings(), nil)
	for _, host := range l.hosts() {
		contains(t, "the kubelet of "+host, l.kubeletConfig(t, host), "evictionSoft:\n  memory.available: 150Mi")
		contains(t, "containerd on "+host, l.sh(t, host, "crictl info"), ": 20000")
	}
}

func (l *lab) kubeletRollsBack(t *testing.T) {
	same := l.watch(t, "cat "+kubeletFile, l.hosts()...)
	r := l.spray(t, exitFailed, "cluster", "-e", l.extra(t, absentPair))
	r.says(t, "nowhere.crt: no such file", "back on its last good files")
	equal(t, "nodes that were given it", len(r.changed("write "+kubeletFile)), 1)
	same()
	l.wantNodes(t, l.hosts()...)
}

func (l *lab) kubeletRollsBackAlone(t *testing.T) {
	good := l.sh(t, "worker1", "cat "+kubeletFile)
	l.tryOnHost(t, "worker1", absentPair)
	r := l.start(t, "cluster", "-o", "json")
	r.until(t, "the kubelet's restart", func() bool {
		return slices.ContainsFunc(r.eventsOf("waiting"), func(e event) bool { return e.Host == "worker1" && e.What == "kubelet" })
	})
	r.kill(t)
	eventually(t, "the host to go back by itself", func(context.Context) error {
		now, err := l.try("worker1", "curl --noproxy '*' -fsS -o /dev/null http://127.0.0.1:10248/healthz; cat "+kubeletFile)
		if err == nil && now != good {
			err = fmt.Errorf("it still has:\n%s", now)
		}
		return err
	})
}

func (l *lab) overrideIsNoticed(t *testing.T) {
	const dropIn = "/etc/systemd/system/kubelet.service.d/operator.conf"
	l.put(t, "worker1", dropIn, "[Service]\nEnvironment=KUBELET_VOLUME_PLUGIN=--max-pods=77\n")
	t.Cleanup(func() { l.sh(t, "worker1", "rm "+dropIn+"; systemctl daemon-reload; systemctl restart kubelet") })
	l.tryOnHost(t, "worker1", "kubelet_max_pods: 120\n")
	l.spray(t, exitFailed, "cluster").says(t, "maxPods as 77, not 120", "back on its last good files")
}

func (l *lab) savedFileAndCPUPolicy(t *testing.T) {
	l.write(t, "saved.yaml", strings.Replace(l.kubeletConfig(t, "worker1"), "registryBurst: 10", "registryBurst: 12", 1))
	const saved = "kubelet_config_file: saved.yaml\n"
	l.write(t, "host_vars/worker2/saved.yml", saved)
	equal(t, "drains", l.spray(t, exitDone, "cluster").changed("drain"), nil)
	contains(t, "worker2's kubelet", l.kubeletConfig(t, "worker2"), "registryBurst: 12", "address: "+address("worker2"))

	l.write(t, "host_vars/worker2/saved.yml", saved+"kubelet_cpu_manager_policy: static\n")
	equal(t, "drains", l.spray(t, exitDone, "cluster").changed("drain"), []string{"worker2"})
	contains(t, "the saved state", l.sh(t, "worker2", "cat /var/lib/kubelet/cpu_manager_state"), `"policyName":"static"`)
	equal(t, "cordoned", l.nodes(t)["worker2"].Spec.Unschedulable, false)
}

func (l *lab) lessRoomDrains(t *testing.T) {
	memory := func() int64 { return new(l.nodes(t)["worker1"].Status.Allocatable[corev1.ResourceMemory]).Value() }
	before := memory()
	equal(t, "drains", l.spray(t, exitDone, "cluster", "--limit", "worker1", "-e", "system_memory_reserved=2Gi").changed("drain"), []string{"worker1"})
	eventually(t, "less memory for pods", func(context.Context) error {
		if now := memory(); now >= before {
			return fmt.Errorf("it has %d, and had %d", now, before)
		}
		return nil
	})
	equal(t, "cordoned", l.nodes(t)["worker1"].Spec.Unschedulable, false)
	equal(t, "drains for more room", l.spray(t, exitDone, "cluster").changed("drain"), nil)
}

// keepAsking reads from the API until the returned check. Like a load balancer, it gives a request a second server.
func (l *lab) keepAsking(t *testing.T) (check func()) {
	var servers []func() error
	for _, host := range numbered("cp", l.controlPlanes) {
		namespaces := newClient(t, l.config(t, host)).CoreV1().RESTClient()
		servers = append(servers, func() error {
			return namespaces.Get().Resource("namespaces").Name(namespace).MaxRetries(0).Do(context.Background()).Error()
		})
	}
	var outages []string
	asked := 0
	stop := repeat(t, 250*time.Millisecond, func() {
		if asked++; !slices.ContainsFunc(servers, func(ask func() error) bool { return ask() == nil }) {
			outages = append(outages, time.Now().Format(time.TimeOnly))
		}
	})
	return func() {
		stop()
		t.Logf("the API was asked %d times", asked)
		equal(t, "times at which no API server answered", outages, nil)
	}
}

const apiServerCommand = `tr '\0' ' ' < /proc/$(ps -o pid= -C kube-apiserver | tr -d ' ')/cmdline`

func (l *lab) apiFlagComesAndGoes(t *testing.T) {
	defer l.keepAsking(t)()
	for _, extra := range []string{"kube_kubeadm_apiserver_extra_args: {max-requests-inflight: 456}", "{}"} {
		l.spray(t, exitDone, "cluster", "-e", l.extra(t, extra))
		for _, host := range numbered("cp", l.controlPlanes) {
			equal(t, "whether "+host+" runs with the flag", strings.Contains(l.sh(t, host, apiServerCommand), "--max-requests-inflight=456"), extra != "{}")
		}
	}
}

func (l *lab) apiServerRollsBack(t *testing.T) {
	defer l.keepAsking(t)()
	untouched := l.watch(t, everything, "cp2")
	l.spray(t, exitFailed, "cluster", "-e", l.extra(t, "kube_kubeadm_apiserver_extra_args: {no-such-flag: 1}")).
		says(t, "cp1", "unknown flag: --no-such-flag", "back on its last good files")
	untouched()
	equal(t, "files with the flag", l.sh(t, "cp1", "grep -rl no-such-flag /etc/kubernetes || :"), "")
}

func (l *lab) etcdRollsBack(t *testing.T) {
	same := l.watch(t, "cat /etc/etcd.env", "cp1", "cp2")
	r := l.spray(t, exitFailed, "cluster", "-e", l.extra(t, "etcd_extra_vars: {ETCD_MAX_TXN_OPS: many}"))
	r.says(t, "MAX_TXN_OPS", "back on its last good files")
	equal(t, "members that were given it", len(r.changed("write /etc/etcd.env")), 1)
	same()
	l.wantEtcd(t, "cp1", "cp2")
}

func (l *lab) encryptionTurnsOn(t *testing.T) {
	const keyFile, plain = "/etc/kubernetes/ssl/secrets_encryption.yaml", "a value in plain text"
	store := func(name string) {
		create(t, l.api(t).CoreV1().Secrets(namespace).Create, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"value": plain}})
	}
	raw := func(name string) string {
		value, err := l.etcdctl("cp1", "get --print-value-only /registry/secrets/default/"+name)
		must(t, err)
		return value
	}
	store("old")
	contains(t, "etcd's value", raw("old"), plain)

	defer l.keepAsking(t)()
	on := []string{"cluster", "-e", "kube_encrypt_secret_data=true", "-o", "json"}
	first := l.start(t, on...)
	first.until(t, "the first API server has the key", func() bool { return len(first.changed("restart kube-apiserver")) > 0 })
	first.kill(t)
	key := l.sh(t, "cp1", "sed -n 's/.*secret: //p' "+keyFile)
	// No API server may write with the key yet.
	_, err := newClient(t, l.config(t, "cp1")).CoreV1().Secrets(namespace).Create(t.Context(),
		&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "between"}, StringData: map[string]string{"value": plain}}, metav1.CreateOptions{})
	must(t, err)
	contains(t, "etcd's value between the rolls", raw("between"), plain)

	second := l.start(t, on...).wait(t, exitDone)
	store("new")
	for _, name := range []string{"old", "between", "new"} {
		if value := raw(name); !strings.HasPrefix(value, "k8s:enc:secretbox:v1:key:") || strings.Contains(value, plain) {
			t.Errorf("etcd holds the Secret %s as %q", name, value)
		}
		for _, host := range []string{"cp1", "cp2"} {
			secret, err := newClient(t, l.config(t, host)).CoreV1().Secrets(namespace).Get(t.Context(), name, metav1.GetOptions{})
			must(t, err)
			equal(t, "the Secret "+name+" from "+host, string(secret.Data["value"]), plain)
		}
	}
	contains(t, "the other control plane's file", l.sh(t, "cp2", "cat "+keyFile), key)
	for _, r := range []*run{first, second} {
		said := r.remarks()
		for _, e := range r.eventsOf("change") {
			said += e.Diff
		}
		if len(key) != 44 || strings.Contains(said, key) {
			t.Errorf("the key has %d characters, or was shown", len(key))
		}
	}
	l.wantNoChange(t, files+services, []string{"cp1", "cp2"}, exitDone, "cluster", "-e", "kube_encrypt_secret_data=false").says(t, "goes on encrypting secrets")
}
