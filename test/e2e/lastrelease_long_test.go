//go:build e2e && long

package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// lastRelease is the tag or commit whose clusters, backups and bundles today's spray must work with. Each release moves it.
const lastRelease = "f989861"

// clusterKeys prints the checksums of a control plane's CAs and keys.
const clusterKeys = `cd /etc/kubernetes/ssl; sha256sum ca.crt ca.key front-proxy-ca.crt front-proxy-ca.key sa.key sa.pub /etc/ssl/etcd/ssl/ca.pem /etc/ssl/etcd/ssl/ca-key.pem
grep -o 'secret.*' secrets_encryption.yaml | sha256sum`

// withLastRelease returns the same lab, but with the spray of lastRelease, which it builds from git's history.
func (l *lab) withLastRelease(t *testing.T) *lab {
	t.Helper()
	source, old := filepath.Join(l.bin, "last-release"), *l // always the same, so that Go's build cache knows it
	must(t, os.RemoveAll(source))
	must(t, os.Mkdir(source, 0o755))
	defer func() { must(t, os.RemoveAll(source)) }()
	archive := filepath.Join(source, "source.tar")
	if out, err := exec.Command("git", "-C", "../..", "archive", "--output", archive, lastRelease).CombinedOutput(); err != nil {
		t.Fatalf("git archive %s: %v\n%sA shallow clone needs `git fetch --unshallow`.", lastRelease, err, out)
	}
	succeed(t, exec.Command("tar", "-C", source, "-xf", archive))
	old.bin = t.TempDir()
	build := exec.Command("go", "build", "-C", source, "-buildvcs=false", "-o", old.bin, "./cmd/spray")
	build.Env = append(os.Environ(), "CGO_ENABLED=0")
	succeed(t, build)
	must(t, os.Symlink(filepath.Join(l.bin, "lab"), filepath.Join(old.bin, "lab")))
	return &old
}

// workloads describes each pod of the tests, so that one that was replaced or restarted differs.
func (l *lab) workloads(t *testing.T) map[string]string {
	t.Helper()
	found := map[string]string{}
	for _, pod := range list(t, l.api(t).CoreV1().Pods(namespace).List).Items {
		if pod.Labels["app"] == "kept" {
			found[pod.Name] = fmt.Sprint(pod.UID, " ", pod.Status.Phase, " ", pod.Status.ContainerStatuses[0].ContainerID)
		}
	}
	return found
}

// TestLastRelease has today's spray carry on with the cluster, the backup and the bundle that the last release made.
func TestLastRelease(t *testing.T) {
	l := newLab(t, shape{name: "lastrelease", controlPlanes: 1, workers: 1})
	old, backup, bundle := l.withLastRelease(t), l.file("backup.tar.gz"), l.file("bundle.tar")
	var keys string
	l.step("the_last_release_installs", func(t *testing.T) {
		l.setVars(t, "kept", "kube_encrypt_secret_data: true\nauto_renew_certificates: true\netcd_backup_schedule: daily\ndownload_cache_dir: cache\n")
		// The add-on also brings the probe's image into the bundle.
		manifest := l.publish(t, "idle.yaml", `{apiVersion: batch/v1, kind: CronJob, metadata: {name: idle}, spec: {schedule: "@daily", suspend: true,
  jobTemplate: {spec: {template: {spec: {restartPolicy: Never, containers: [{name: probe, image: '`+probeImage+`'}]}}}}}}`)
		l.setAddons(t, "addon_manifests: [{name: idle, url: '"+manifest+"'}]")
		old.spray(t, exitDone, "bundle", bundle)
		must(t, os.RemoveAll(l.file("cache")))
		old.spray(t, exitDone, "cluster")
		l.deploy(t, server("kept", 2, "worker1"))
		l.keepLogin(t)
		l.note(t, "kept")
		old.spray(t, exitDone, "etcd", "backup", backup)
		keys = l.sh(t, "cp1", clusterKeys)
	})
	t.Run("converge", func(t *testing.T) {
		pods, etcd := l.workloads(t), l.wantEtcd(t, "cp1")[0].Header.ClusterID
		equal(t, "the number of pods", len(pods), 2)
		l.settle(t)
		l.wantNoChange(t, everything, l.hosts(), exitDone, "cluster", "--dry-run")
		l.spray(t, exitDone, "cluster")
		equal(t, "the keys", l.sh(t, "cp1", clusterKeys), keys)
		equal(t, "etcd's cluster", l.wantEtcd(t, "cp1")[0].Header.ClusterID, etcd)
		equal(t, "the pods", l.workloads(t), pods)
		secret, err := l.api(t).CoreV1().Secrets(namespace).Get(t.Context(), "login", metav1.GetOptions{})
		must(t, err)
		equal(t, "the Secret", string(secret.Data["password"]), loginPassword)
		equal(t, "the add-on", l.present(t, namespace, "cronjob/idle"), []string{"idle"})
		l.wantTraffic(t, "worker1", "worker1")
		l.awaitHealth(t)
		l.wantConverged(t, l.hosts())
	})
	t.Run("restore", func(t *testing.T) {
		l.note(t, "lost")
		seen := l.revision(t, "cp1")
		l.do(t, "wipe", "cp1")
		began := time.Now()
		l.spray(t, exitDone, "etcd", "restore", backup, "--yes")
		l.wantRevived(t, began, seen, []string{"cp1"}, "kept")
		equal(t, "the keys", l.sh(t, "cp1", clusterKeys), keys)
		// The backup has the last release's objects.
		l.spray(t, exitDone, "cluster")
		l.wantConverged(t, l.hosts())
	})
	t.Run("bundle", func(t *testing.T) {
		l.spray(t, exitDone, "reset", "--yes")
		l.wantNothingLeft(t, l.hosts()...)
		l.do(t, "mirror", "stop")
		l.client = nil
		l.spray(t, exitDone, "cluster", "--bundle", bundle)
		l.wantNodes(t, l.hosts()...)
		l.wantTraffic(t, "worker1", "worker1")
		l.wantConverged(t, l.hosts(), "--bundle", bundle)
	})
}
