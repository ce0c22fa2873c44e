package leftovers

import (
	"context"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/survey"
)

// system returns the step that takes the cluster out of the trust store and /etc/hosts.
func (h Host) system() engine.Step {
	hosts := steps.Edit{Path: "/etc/hosts", IfExists: true, Transform: func(content string) string {
		return withoutClusterHosts(content, h.Facts.Hostname)
	}}
	return h.IfKubespray(steps.Group{engine.StepFunc(h.planTrustStore), hosts})
}

// trustPending exists from before a CA leaves the trust store until the system's bundles have been rebuilt.
const trustPending = steps.StateDir + "/trust-reload-owed"

// anchors are where Kubespray adds a CA, * being its name: on Debian, Red Hat, SUSE and Flatcar.
var anchors = []string{"/usr/local/share/ca-certificates/*.crt", "/etc/pki/ca-trust/source/anchors/*.crt", "/etc/pki/trust/anchors/*.pem", "/etc/ssl/certs/*.pem"}

// updateTrust rebuilds the bundles. It first deletes links to a CA that has gone, which Debian's tool leaves.
const updateTrust = `set -e
for link in /etc/ssl/certs/*.[0-9] /etc/ssl/certs/etcd-ca.pem /etc/ssl/certs/kube-ca.pem; do
	if [ -L "$link" ] && [ ! -e "$link" ]; then case $(readlink "$link") in *etcd-ca.* | *kube-ca.*) rm -f "$link" ;; esac; fi
done
if command -v update-ca-trust >/dev/null; then update-ca-trust extract
elif command -v update-ca-certificates >/dev/null; then update-ca-certificates; fi
rm -f ` + trustPending

// planTrustStore stops the host from trusting the cluster's CAs.
func (h Host) planTrustStore(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	paths := []string{trustPending}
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
		if _, pending := files[trustPending]; pending {
			return []engine.Change{update}, nil
		}
		return nil, nil
	}
	return []engine.Change{
		note("note that the trust store must be updated", trustPending),
		steps.Run("delete "+strings.Join(found, ", "), engine.Command{Script: "rm -f " + engine.QuoteAll(found)}),
		update,
	}, nil
}

// isCA reports whether file is the cluster's CA of that name. If no host has that CA any more, it goes by the subject.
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

const (
	hostsBegin = "# Ansible inventory hosts BEGIN"
	hostsEnd   = "# Ansible inventory hosts END"
	// loadBalancerName is Kubespray's for the API's load balancer. One that the inventory gives may have been in the file before.
	loadBalancerName = "lb-apiserver.kubernetes.local"
)

// withoutClusterHosts removes the lines that Kubespray up to 2.28 adds. The host's own name still resolves afterwards.
func withoutClusterHosts(content, hostname string) string {
	names := func(line string) []string {
		line, _, _ = strings.Cut(line, "#")
		return append(strings.Fields(line), "")[1:]
	}
	lines := slices.DeleteFunc(slices.Collect(strings.Lines(content)), func(line string) bool { return slices.Equal(names(line), []string{loadBalancerName, ""}) })
	marker := func(text string) int {
		return slices.IndexFunc(lines, func(line string) bool { return strings.TrimSpace(line) == text })
	}
	begin, end := marker(hostsBegin), marker(hostsEnd)
	if begin < 0 || end < begin {
		return strings.Join(lines, "")
	}
	hasOwn := func(line string) bool { return hostname != "" && slices.Contains(names(line), hostname) }
	var own []string
	if i := slices.IndexFunc(lines[begin:end], hasOwn); i >= 0 && !slices.ContainsFunc(slices.Concat(lines[:begin], lines[end:]), hasOwn) {
		own = []string{strings.Fields(lines[begin+i])[0] + " " + hostname + "\n"}
	}
	return strings.Join(slices.Replace(lines, begin, end+1, own...), "")
}
