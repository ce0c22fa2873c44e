//go:build e2e

package e2e

import (
	"fmt"
	"strings"
	"testing"
)

// credentials prints each text file that holds a private key, plain or in a kubeconfig, a token, or a key for Secrets.
// It searches the whole host but for its packages' files and its SSH keys, and knows nothing of where a cluster keeps them.
const credentials = `find / \( -path /proc -o -path /sys -o -path /dev -o -path /usr/lib -o -path /usr/share -o -path /etc/ssh \) -prune \
	-o -type f -size -2048k ! -name 'operator*' -print0 2>/dev/null |
xargs -0 grep -lIsE -e '-----BEGIN [A-Z ]*PRIVATE KEY' -e 'client-key-data: *LS0t' -e 'eyJhbGciOi[A-Za-z0-9_-]+\.eyJ' \
	-e '[Tt]oken"?: *"?[a-z0-9]{6}\.[a-z0-9]{16}' -e 'certificateKey: *"?[0-9a-fA-F]{64}' -e '^kind: Encryption(Config|Configuration)$' | sed 's/^/credential /'
`

// systemLeftovers prints what a cluster of Kubespray's has in the system's own files and directories.
const systemLeftovers = `grep -HsE 'cluster\.local|Ansible (entries|inventory)|169\.254\.25\.10|10\.233\.' /etc/resolv.conf* /etc/hosts* || :
find /usr/local/share/ca-certificates /etc/ssl/certs \( -name '*etcd-ca*' -o -name '*kube-ca*' -o -xtype l \) 2>/dev/null || :
if [ -s /etc/ssl/certs/ca-certificates.crt ]; then
	openssl crl2pkcs7 -nocrl -certfile /etc/ssl/certs/ca-certificates.crt | openssl pkcs7 -print_certs -noout | grep -E '^subject.*(etcd|kube)-ca' || :
fi
find /tmp/releases /root/.kube /root/kube-manifests /etc/ssl/etcd /etc/calico /etc/nerdctl /etc/crictl.yaml /etc/etcd* /etc/bash_completion.d/kubectl.sh \
	! -type d ! -name 'operator*' 2>/dev/null | head -n 20
if command -v docker >/dev/null; then docker ps --all --format 'container {{.Names}}'; fi
`

// wantNothingLeft checks hosts that have been reset: no credential of the cluster is anywhere on them, and nothing else of it
// but its snapshots. Files whose names begin with "operator" are the test's own.
func (l *lab) wantNothingLeft(t *testing.T, hosts ...string) {
	t.Helper()
	for _, host := range hosts {
		_, err := l.try(host, "command -v docker")
		var left []string
		for line := range strings.Lines(l.sh(t, host, credentials+systemLeftovers+leftovers)) {
			if isDockers := err == nil && strings.Contains(line, "containerd"); !isDockers {
				left = append(left, line)
			}
		}
		if len(left) > 0 {
			t.Errorf("left on %s:\n%s", host, strings.Join(left, ""))
		}
	}
}

// wantNoEtcdKey checks that workers which have been taken over cannot log in to etcd.
func (l *lab) wantNoEtcdKey(t *testing.T, workers ...string) {
	t.Helper()
	for _, host := range workers {
		equal(t, "etcd's client keys on "+host, l.sh(t, host, "find /etc/ssl/etcd /var/lib/spray -name '*node-*-key.pem' 2>/dev/null || :"), "")
	}
}

// resetOfKubespray resets hosts that Kubespray built, among things of the operator's, which must stay and be listed.
func (l *lab) resetOfKubespray(t *testing.T, hosts ...string) {
	t.Helper()
	const theirs = "/tmp/releases/operator-tool.tar.gz /etc/kubernetes/operator-notes /var/backups/etcd-by-hand/snapshot.db"
	for _, host := range hosts {
		l.sh(t, host, fmt.Sprintf(`for f in %s; do mkdir -p "${f%%/*}"; echo precious >"$f"; done`, theirs))
		if l.sh(t, host, credentials) == "" {
			t.Fatalf("the search finds no credential on %s even before the reset", host)
		}
	}
	kept := l.watch(t, "sha256sum "+theirs+"; getent hosts mirror.lab", hosts...)
	l.spray(t, exitDone, "reset", "--yes").says(t, "These stay", "/tmp/releases/operator-tool.tar.gz", "/etc/kubernetes/operator-notes", "/var/backups/etcd-by-hand")
	l.wantNothingLeft(t, hosts...)
	kept()
	equal(t, "changes of a second reset", l.spray(t, exitDone, "reset", "--yes").recap(t).Changed, 0)
}
