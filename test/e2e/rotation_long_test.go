//go:build e2e && long

package e2e

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// TestRotation replaces each key of a cluster with stacked etcd in one run.
func TestRotation(t *testing.T) {
	l := newLab(t, shape{name: "rotation", controlPlanes: 3, workers: 1})
	l.step("install", func(t *testing.T) {
		l.setVars(t, "stacked", "etcd_deployment_type: kubeadm\n")
		l.installForRotation(t, "-e", "kube_ca_cert_validity_period=480h kube_cert_validity_period=240h")
	})
	l.step("advice", func(t *testing.T) {
		r := l.start(t, "certs", "check")
		<-r.ended
		r.advises(t, "`spray rotate ca` replaces a CA while it is still valid")
		l.follow(t, l.refused(t, "rotate ca").advises(t, "a rotation changes only keys"), "cluster")
		l.spray(t, exitUsage, "rotate", "ca", "kubelet").says(t, "front-proxy")
		l.wantNoChange(t, files+services, l.hosts(), exitUsage, "rotate", "ca").says(t, "--yes")
		for _, kind := range []string{"ca", "service-account-key", "encryption-key"} {
			l.wantNoChange(t, files+services, l.hosts(), exitPending, "rotate", kind, "--dry-run", "--exit-code")
		}
	})
	l.rotateAll(func(t *testing.T, kind string) *run { return l.spray(t, exitDone, "rotate", kind, "--yes") })
	t.Run("certificates_last", func(t *testing.T) { equal(t, "the warnings", l.checkCerts(t, exitDone).Warnings, nil) })
}

// TestRotationKilled kills each rotation at each stage, and then restores a backup from before all of them.
func TestRotationKilled(t *testing.T) {
	l := newLab(t, shape{name: "rotation-killed", controlPlanes: 3, workers: 1})
	l.step("install", func(t *testing.T) {
		l.installForRotation(t)
		l.note(t, "kept")
		l.spray(t, exitDone, "etcd", "backup", l.file(backupFile))
	})
	l.rotateAll(func(t *testing.T, kind string) *run {
		args := []string{"rotate", kind, "--yes"}
		for stage := 1; stage <= 4; stage++ {
			l.killAtStage(t, stage, args...)
			switch {
			case stage == 3 && kind == "encryption-key":
				l.refused(t, "rotate ca").advises(t, "another rotation is unfinished; run `%s` first").has(t, "spray rotate "+kind)
				toldBy(l.findings(t, "a rotation is unfinished")...).advises(t, "%s finishes the rotation").has(t, "spray rotate "+kind)
			case stage == 2 && kind == "ca":
				args = append(args, "--keep-pods")
				l.spray(t, exitFailed, args...).advises(t, "restart or replace them, and run `%s` again").has(t, "Deployment default/web")
				l.kube(t, "rollout restart deploy/web")
				l.kube(t, "rollout status deploy/web")
			}
		}
		return l.spray(t, exitDone, args...)
	})
	l.step("an_older_backup_restores", func(t *testing.T) {
		l.note(t, "lost")
		keys, seen, began := l.sh(t, "cp1", "cd /etc/kubernetes/ssl; cat ca.crt sa.pub"), l.revision(t, "cp1"), time.Now()
		l.spray(t, exitDone, "etcd", "restore", l.file(backupFile), "--yes")
		l.wantRevived(t, began, seen, threePlanes, "kept")
		equal(t, "the CA and the signing key", l.sh(t, "cp1", "cd /etc/kubernetes/ssl; cat ca.crt sa.pub"), keys)
		l.wantTraffic(t, "worker1", "worker1")
		l.awaitHealth(t)
		l.wantConverged(t, l.hosts())
	})
}

// installForRotation installs a cluster with a Service, a Secret, a token Secret, and a pod that nothing can replace.
func (l *lab) installForRotation(t *testing.T, args ...string) {
	l.spray(t, exitDone, append([]string{"cluster"}, args...)...)
	l.deploy(t, server("web", 2, ""))
	l.keepLogin(t)
	core := l.api(t).CoreV1()
	create(t, core.Pods(namespace).Create, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "bare"}, Spec: server("bare", 1, "worker1").Spec.Template.Spec})
	create(t, core.Secrets(namespace).Create, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "ci-token", Annotations: map[string]string{corev1.ServiceAccountNameKey: "default"}}, Type: corev1.SecretTypeServiceAccountToken,
	})
	l.settle(t)
}

// killAtStage runs a rotation until it has done a piece of that stage's work.
func (l *lab) killAtStage(t *testing.T, stage int, args ...string) {
	t.Helper()
	r := l.start(t, append(args, "-o", "json")...)
	r.until(t, fmt.Sprint("stage ", stage), func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return strings.Contains(r.stderr.String()+r.stdout.String(), fmt.Sprintf("Stage %d of 4", stage))
	})
	earlier := len(r.changed("restart"))
	r.until(t, "its work", func() bool { return len(r.changed("restart")) > earlier || stage == 1 && len(r.changed("back up")) > 0 })
	r.kill(t)
}

// rotateAll has rotate replace each kind of key while a Service and a writer must not fail, and checks that the old one is refused.
func (l *lab) rotateAll(rotate func(t *testing.T, kind string) *run) {
	each := func(kind string, before func(*testing.T) (after func(*run))) {
		l.step(kind, func(t *testing.T) {
			defer l.explainFailure(t, l.hosts())
			after, neverDown, noWriteFails := before(t), l.keepCalling(t, "web", l.hosts()), l.keepWritingStrictly(t)
			r := rotate(t, kind)
			l.client = nil
			neverDown(t)
			noWriteFails(t)
			after(r)
			equal(t, "the record of the rotation", l.sh(t, "cp2", "find /var/lib/spray -name 'rotation*'"), "")
			l.awaitHealth(t)
			l.spray(t, exitDone, "cluster", "--dry-run", "--exit-code")
		})
	}
	each("encryption-key", l.oldEncryptionKey)
	each("service-account-key", l.oldSigningKey)
	each("ca", l.oldCAs)
}

func (l *lab) oldEncryptionKey(t *testing.T) func(*run) {
	const keys = "sed -n 's/.*secret: //p' /etc/kubernetes/ssl/secrets_encryption.yaml"
	old := l.sh(t, "cp1", keys)
	return func(*run) {
		fresh := l.sh(t, "cp1", keys)
		for _, host := range threePlanes {
			equal(t, "the keys on "+host, l.sh(t, host, keys), fresh)
			equal(t, "files with the old key on "+host, l.sh(t, host, "grep -rlF -e '"+old+"' /etc /var/lib/spray || :"), "")
		}
		stored, err := l.etcdctl("cp1", "get --prefix --print-value-only /registry/secrets/")
		must(t, err)
		used := slices.Compact(regexp.MustCompile(`k8s:enc:\w+:v1:[\w-]+:`).FindAllString(stored, -1))
		if len(fresh) != len(old) || len(used) != 1 || strings.HasSuffix(used[0], ":key:") {
			t.Errorf("the Secrets are stored under %q, and the file has %d characters of keys", used, len(fresh))
		}
		contains(t, "the Secret", l.kube(t, "get secret/login -o 'go-template={{.data.password | base64decode}}'"), loginPassword)
	}
}

// accepts reports whether a control plane's API server knows who a client with that configuration is.
func accepts(t *testing.T, config *rest.Config) bool {
	t.Helper()
	return obtain(t, "the API's answer", func(ctx context.Context) (bool, error) {
		err := newClient(t, config).CoreV1().RESTClient().Get().AbsPath("/api").Do(ctx).Error()
		if apierrors.IsUnauthorized(err) {
			return false, nil
		}
		return true, err
	})
}

// withToken returns the configuration of a client of that host which has only the token.
func (l *lab) withToken(t *testing.T, host, token string) *rest.Config {
	t.Helper()
	config := l.config(t, host)
	config.CertData, config.KeyData, config.BearerToken = nil, nil, token
	return config
}

func (l *lab) oldSigningKey(t *testing.T) func(*run) {
	tokens := func() map[string]string {
		uid := l.kube(t, "get pod/bare -o jsonpath={.metadata.uid}")
		return map[string]string{
			"pod":    l.sh(t, "worker1", "cat /var/lib/kubelet/pods/"+uid+"/volumes/kubernetes.io~projected/*/token"),
			"Secret": l.kube(t, "get secret/ci-token -o 'go-template={{.data.token | base64decode}}'"),
		}
	}
	old := tokens()
	for holder, token := range old {
		equal(t, "that the "+holder+"'s token is accepted at first", accepts(t, l.withToken(t, "cp1", token)), true)
	}
	return func(r *run) {
		for holder, token := range tokens() {
			for _, host := range threePlanes {
				equal(t, "that "+host+" accepts the "+holder+"'s old token", accepts(t, l.withToken(t, host, old[holder])), false)
				equal(t, "that "+host+" accepts the "+holder+"'s new token", accepts(t, l.withToken(t, host, token)), true)
			}
		}
	}
}

func (l *lab) oldCAs(t *testing.T) func(*run) {
	merge := "KUBECONFIG=" + l.file("kubeconfig") + " spray kubeconfig --merge"
	l.paste(t, merge)
	old := l.config(t, "cp1")
	before, _ := l.readCerts(t)
	l.sh(t, "cp1", `mkdir -p /root/old; cd /etc/kubernetes/ssl
if [ -e etcd/healthcheck-client.crt ]; then cp etcd/healthcheck-client.crt /root/old/crt; cp etcd/healthcheck-client.key /root/old/key; ln -sf $PWD/etcd/ca.crt /root/old/ca
else cd /etc/ssl/etcd/ssl; cp admin-cp1.pem /root/old/crt; cp admin-cp1-key.pem /root/old/key; ln -sf $PWD/ca.pem /root/old/ca; fi`)
	const oldEtcdClient = "cd /root/old; etcdctl --command-timeout 3s --endpoints https://127.0.0.1:2379 --cacert ca --cert crt --key key get health"
	l.sh(t, "cp1", oldEtcdClient)
	return func(r *run) {
		for _, host := range threePlanes {
			config := l.config(t, host)
			config.CertData, config.KeyData = old.CertData, old.KeyData
			equal(t, "that "+host+" accepts the old administrator", accepts(t, config), false)
		}
		if _, err := l.try("cp1", oldEtcdClient); err == nil {
			t.Error("etcd accepts a client of its old CA")
		}
		after := l.checkCerts(t, exitDone)
		equal(t, "what is served", after.served(), before.served())
		for _, c := range after.Certificates {
			if before.serials(c.Use)[c.Host+":"+c.File] == c.Serial {
				t.Errorf("%s on %s is as before", c.File, c.Host)
			}
		}

		r.advises(t, "`spray kubeconfig --merge` gives you a new one")
		l.paste(t, merge)
		merged, err := clientcmd.LoadFromFile(l.file("kubeconfig"))
		must(t, err)
		config, err := clientcmd.NewDefaultClientConfig(*merged, nil).ClientConfig()
		must(t, err)
		config.Dial, config.Proxy = l.dial, noProxy
		equal(t, "the kubeconfig's contexts", len(merged.Contexts), 1)
		equal(t, "that the kubeconfig is accepted", accepts(t, config), true)

		// A new Service works only if CoreDNS and kube-proxy still follow the API, and logs only if the kubelet's certificate is accepted.
		l.wantTraffic(t, "worker1", "worker1")
		remove(t, l.api(t).AppsV1().Deployments(namespace).Delete, "web-worker1")
	}
}

// keepWritingStrictly writes until the returned check, for which no write may have failed or be lost.
// Like a load balancer it gives each write every API server. It reads a host's kubeconfig again after an error.
func (l *lab) keepWritingStrictly(t *testing.T) (check func(t *testing.T)) {
	planes, clients := numbered("cp", l.controlPlanes), map[string]typedv1.ConfigMapInterface{}
	write := func(host, name string) error {
		if clients[host] == nil {
			config, err := l.findConfig(host)
			if err != nil {
				return err
			}
			clients[host] = typedv1.NewForConfigOrDie(config).ConfigMaps(namespace)
		}
		_, err := clients[host].Create(context.Background(), &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		if err == nil || apierrors.IsAlreadyExists(err) {
			return nil
		}
		delete(clients, host)
		return fmt.Errorf("%s: %w", host, err)
	}
	var written, failures []string
	stop := repeat(t, time.Second, func() {
		name := unique("write")
		var errs []error
		for i := range len(planes) + 1 {
			err := write(planes[(len(written)+i)%len(planes)], name)
			if errs = append(errs, err); err == nil {
				written = append(written, name)
				return
			}
		}
		failures = append(failures, time.Now().Format(time.TimeOnly)+" "+errors.Join(errs...).Error())
	})
	return func(t *testing.T) {
		stop()
		t.Logf("%d writes", len(written))
		equal(t, "writes that failed", failures, nil)
		for _, m := range list(t, l.api(t).CoreV1().ConfigMaps(namespace).List).Items {
			written = without(written, m.Name)
		}
		equal(t, "writes that are lost", written, nil)
	}
}
