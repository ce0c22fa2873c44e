package leftovers

import (
	"context"
	"path"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/survey"
)

// trustOwed exists from before a CA leaves the trust store until the system's bundles have been made anew.
const trustOwed = steps.StateDir + "/trust-reload-owed"

// anchors are where Kubespray adds a CA, * being its name: on Debian, Red Hat, SUSE and Flatcar.
var anchors = []string{"/usr/local/share/ca-certificates/*.crt", "/etc/pki/ca-trust/source/anchors/*.crt", "/etc/pki/trust/anchors/*.pem", "/etc/ssl/certs/*.pem"}

// updateTrust makes the bundles anew. Debian's tool leaves the links to a CA that has gone.
const updateTrust = `set -e
for link in /etc/ssl/certs/*.[0-9] /etc/ssl/certs/etcd-ca.pem /etc/ssl/certs/kube-ca.pem; do
	if [ -L "$link" ] && [ ! -e "$link" ]; then case $(readlink "$link") in *etcd-ca.* | *kube-ca.*) rm -f "$link" ;; esac; fi
done
if command -v update-ca-trust >/dev/null; then update-ca-trust extract
elif command -v update-ca-certificates >/dev/null; then update-ca-certificates; fi
rm -f ` + trustOwed

// planTrustStore stops the host from trusting the cluster's CAs.
func (h Host) planTrustStore(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	paths := []string{trustOwed}
	for _, anchor := range anchors {
		paths = append(paths, strings.Replace(anchor, "*", "etcd-ca", 1), strings.Replace(anchor, "*", "kube-ca", 1))
	}
	files, err := host.Read(ctx, paths...)
	if err != nil {
		return nil, err
	}
	var found []string
	for _, file := range paths {
		if h.isCA(strings.TrimSuffix(path.Base(file), path.Ext(file)), files[file].Content) {
			found = append(found, file)
		}
	}
	update := steps.Run("update the trust store", engine.Command{Script: updateTrust})
	if len(found) == 0 {
		if _, owed := files[trustOwed]; owed {
			return []engine.Change{update}, nil
		}
		return nil, nil
	}
	return []engine.Change{
		note("note that the trust store must be updated", trustOwed),
		steps.Run("delete "+strings.Join(found, ", "), engine.Command{Script: "rm -f " + engine.QuoteAll(found)}),
		update,
	}, nil
}

// isCA reports whether file is the cluster's CA of that name. Where no host has that any more, its subject tells.
func (h Host) isCA(name string, file []byte) bool {
	leaf, err := pki.Leaf(file)
	if err != nil {
		return false
	}
	known := []pki.Pair{h.Keys.Etcd, h.Cluster.Etcd}
	if name == "kube-ca" {
		known = []pki.Pair{h.Keys.Cluster, h.Cluster.Cluster}
	}
	for _, ca := range known {
		if len(ca.Cert) > 0 {
			return survey.SameCA(ca, pki.Pair{Cert: file})
		}
	}
	return leaf.Subject.CommonName == name
}
