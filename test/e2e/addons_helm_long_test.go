//go:build e2e && long

package e2e

import (
	"archive/tar"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"testing"
)

// testChart packs a chart. From 2.0.0 on, it has one claim less and a newer definition.
func testChart(t *testing.T, version string) string {
	t.Helper()
	files := map[string]string{
		"Chart.yaml":       "{apiVersion: v2, name: site, version: " + version + "}",
		"values.yaml":      "{greeting: hello, password: none, pause: 0}",
		"crds/pages.yaml":  definition("Page", "v"+version),
		"templates/a.yaml": documents(configMap("site", "{{ .Values.greeting }}"), probeDeployment("site", ""), volumeClaim("uploads"), definition("Theme", "a")),
		"templates/b.yaml": documents("{apiVersion: example.test/v1, kind: Page, metadata: {name: home}}",
			"{apiVersion: v1, kind: Secret, metadata: {name: site}, stringData: {password: '{{ .Values.password }}'} }"),
		"templates/hook.yaml": `{{ if .Values.pause }}
{apiVersion: batch/v1, kind: Job, metadata: {name: pause, annotations: {helm.sh/hook: pre-upgrade}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: probe, image: '` + probeImage + `', args: [sleep, '10']}]}}}}
{{ end }}`,
	}
	if version == "1.0.0" {
		files["templates/old.yaml"] = documents(volumeClaim("drafts"), configMap("old", "1"))
	}
	return packChart(t, files)
}

func packChart(t *testing.T, files map[string]string) string {
	t.Helper()
	var packed strings.Builder
	compressed := gzip.NewWriter(&packed)
	archive := tar.NewWriter(compressed)
	for name, content := range files {
		must(t, archive.WriteHeader(&tar.Header{Name: "site/" + name, Mode: 0o644, Size: int64(len(content))}))
		_, err := archive.Write([]byte(content))
		must(t, err)
	}
	must(t, errors.Join(archive.Close(), compressed.Close()))
	return packed.String()
}

func (l *lab) ownChart(t *testing.T) {
	index := "entries:\n  site:\n"
	for _, version := range []string{"2.0.0", "1.0.0"} {
		chart := testChart(t, version)
		l.publish(t, "charts/site-"+version+".tgz", chart)
		index += fmt.Sprintf("  - {version: %s, digest: '%x', urls: [site-%[1]s.tgz]}\n", version, sha256.Sum256([]byte(chart)))
	}
	repo := strings.TrimSuffix(l.publish(t, "charts/index.yaml", index), "/index.yaml")
	set := func(version, values string) {
		l.setAddons(t, fmt.Sprintf("helm_releases: [{name: site, namespace: web, repo: '%s', chart: site, version: %s, values: {%s}}]", repo, version, values))
	}
	const greeting = "get -n web cm/site -o jsonpath={.data.value}"

	set("3.0.0", "")
	l.spray(t, exitFailed, "cluster", "-t", "addons").says(t, "has no version 3.0.0 of site; its newest are 2.0.0, 1.0.0")
	set("1.0.0", "password: first-secret")
	contains(t, "the dry run", l.applyAddons(t), "install the Helm release web/site")
	equal(t, "the greeting", l.kube(t, greeting), "hello")
	equal(t, "ready pods", l.kube(t, "get -n web deploy/site -o jsonpath={.status.readyReplicas}"), "1")
	l.wantAddonsSteady(t)

	set("1.0.0", "password: second-secret, greeting: hi")
	diffs := l.applyAddons(t)
	contains(t, "the dry run", diffs, "upgrade the Helm release web/site", "-  value: hello", "+  value: hi", "Secret site changes")
	if strings.Contains(diffs, "-secret") {
		t.Errorf("the dry run shows a secret:\n%s", diffs)
	}
	l.kube(t, "delete -n web cm/site")
	l.spray(t, exitDone, "cluster", "-t", "addons")
	equal(t, "the greeting that was deleted", l.kube(t, greeting), "hi")

	set("1.0.0", "pause: 1")
	killed := l.start(t, "cluster", "-t", "addons", "-o", "json")
	killed.until(t, "the hook starts", func() bool { return len(l.present(t, "web", "job/pause")) > 0 })
	killed.kill(t)
	set("2.0.0", "")
	l.spray(t, exitDone, "cluster", "-t", "addons")
	equal(t, "after the upgrade", l.present(t, "web", "cm/old pvc/drafts"), []string{"drafts"})
	equal(t, "the definition", l.kube(t, "get crd/pages.example.test -o jsonpath={.metadata.labels.note}"), "v2.0.0")
	l.wantAddonsSteady(t)

	l.setAddons(t, "helm_enabled: true")
	l.spray(t, exitDone, "cluster", "-t", "addons")
	equal(t, "after the removal", l.present(t, "web", "cm/site deploy/site pages/home ns/web pvc/uploads pvc/drafts crd/themes.example.test"),
		[]string{"web", "uploads", "drafts", "themes.example.test"})
	equal(t, "releases", l.sh(t, "cp1", "helm --kubeconfig /etc/kubernetes/admin.conf list -A -q"), "")
	equal(t, "what helm left in /run", l.sh(t, "cp1", "ls /run | grep spray-helm || :"), "")
}
