//go:build real

package real

import (
	"bytes"
	"cmp"
	"encoding/json"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// spray runs a command that must succeed, and returns its standard output. Its progress is shown as it comes.
func spray(t *testing.T, args ...string) []byte {
	t.Helper()
	t.Log("$ spray", strings.Join(args, " "))
	var out bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "../../bin/spray", args...)
	cmd.Stdout, cmd.Stderr = io.MultiWriter(&out, t.Output()), t.Output()
	if err := cmd.Run(); err != nil {
		t.Fatalf("spray %s: %v; the hosts are left as they are, and `spray reset` clears them", args[0], err)
	}
	return out.Bytes()
}

func TestLife(t *testing.T) {
	var inventory struct {
		ControlPlanes []string `json:"control_planes"`
		Etcd, Workers []string
	}
	if err := json.Unmarshal(spray(t, "check", "-o", "json"), &inventory); err != nil {
		t.Fatal(err)
	}
	step := func(name string, test func(t *testing.T)) {
		if !t.Run(name, test) {
			t.FailNow()
		}
	}
	kubectl := func(t *testing.T, script string) string {
		t.Helper()
		host := inventory.ControlPlanes[0]
		out := spray(t, "exec", host, "--", "set -e; export KUBECONFIG=/root/.kube/config PATH=$PATH:/opt/bin; "+script)
		first, _, _ := strings.Cut(string(out), "\n")
		return strings.TrimPrefix(first, host+": ")
	}
	// Each node calls the Service, and so a pod that for all but one of them is on another host.
	serves := func(t *testing.T) {
		t.Helper()
		spray(t, "status", "--wait", "10m")
		address := kubectl(t, "kubectl rollout status deployment/web --timeout 10m >/dev/null; kubectl get service web -o 'jsonpath={.spec.clusterIP}'")
		spray(t, "exec", "kube_control_plane:kube_node", "--",
			"curl", "--noproxy", "*", "-fsS", "-o", "/dev/null", "-m", "5", "--retry", "30", "--retry-delay", "2", "--retry-connrefused", "http://"+address+"/")
	}

	step("hosts_are_spare", func(t *testing.T) {
		spray(t, "exec", "kube_control_plane:kube_node:etcd", "--",
			`for f in /etc/kubernetes/*.conf /etc/etcd.env /var/lib/etcd/member /var/lib/spray /var/lib/kubelet/pods; do
	[ ! -e "$f" ] || { echo "it has $f: this test erases its hosts, and takes only blank ones" >&2; exit 1; }
done`)
	})
	step("install", func(t *testing.T) { spray(t, "cluster") })
	step("rerun", func(t *testing.T) { spray(t, "cluster", "--dry-run", "--exit-code") })
	step("service", func(t *testing.T) {
		image := cmp.Or(os.Getenv("E2E_IMAGE"), "docker.io/library/nginx:1.30.1-alpine")
		kubectl(t, "kubectl create deployment web --image '"+image+"'; kubectl expose deployment web --port 80")
		serves(t)
	})
	step("remove_and_add_a_worker", func(t *testing.T) {
		plain := slices.DeleteFunc(slices.Clone(inventory.Workers), func(h string) bool {
			return slices.Contains(inventory.ControlPlanes, h) || slices.Contains(inventory.Etcd, h)
		})
		if len(plain) == 0 {
			t.Skip("no host is only a worker")
		}
		spray(t, "remove-node", plain[0], "--yes")
		spray(t, "scale")
		serves(t)
	})
	step("backup_and_restore", func(t *testing.T) {
		file := filepath.Join(t.TempDir(), "backup.tar.gz")
		kubectl(t, "kubectl create configmap kept --from-literal when=before")
		spray(t, "etcd", "backup", file)
		kubectl(t, "kubectl delete configmap kept")
		spray(t, "etcd", "restore", file, "--yes")
		if got := kubectl(t, "kubectl get configmap kept -o 'jsonpath={.data.when}'"); got != "before" {
			t.Errorf("the restored ConfigMap holds %q", got)
		}
		serves(t)
	})
	step("reboot", func(t *testing.T) {
		spray(t, "reboot", "--yes")
		serves(t)
	})
	step("upgrade", func(t *testing.T) {
		to := os.Getenv("E2E_UPGRADE_TO")
		if to == "" {
			t.Skip("E2E_UPGRADE_TO names no version")
		}
		spray(t, "upgrade", "--to", to, "--yes")
		serves(t)
	})
	step("reset", func(t *testing.T) {
		spray(t, "reset", "--yes")
		spray(t, "reset", "--dry-run", "--exit-code")
	})
}
