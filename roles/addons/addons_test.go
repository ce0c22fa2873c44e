package addons

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spray/spray/internal/addon"
)

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func object(t *testing.T, text string) *addon.Object {
	t.Helper()
	objects, err := addon.Parse([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return objects[0]
}

// site serves files by their whole address, login included.
func site(files map[string]string) webFetcher {
	get := func(_ context.Context, address string) ([]byte, error) {
		if content, ok := files[address]; ok {
			return []byte(content), nil
		}
		return nil, errors.New("not found")
	}
	return webFetcher{Get: get, OCI: get}
}

func TestChartsAreFoundAndVerified(t *testing.T) {
	const repo = "https://me:hunter2@repo.test/stable"
	web := site(map[string]string{
		repo + "/index.yaml": `entries: {web: [
  {version: v3.0.0, urls: ["https://cdn.test/web.tgz"]},
  {version: 2.0.0, urls: [web-2.tgz], digest: ` + strings.TrimPrefix(addon.Sum([]byte("two")), "sha256:") + `},
  {version: 1.0.0, urls: [web-2.tgz], digest: abc},
  {version: 0.9.0, urls: ["file:///etc/shadow"]}]}`,
		repo + "/web-2.tgz": "two", "https://cdn.test/web.tgz": "three", "registry.test/web:4.0.0_b": "four", "https://page.test/index.yaml": "<html>",
	})
	for want, f := range map[string]addon.File{
		"two":                          {Repo: repo + "/", Chart: "web", Version: "2.0.0"},
		"three":                        {Repo: repo, Chart: "web", Version: "3.0.0"},
		"four":                         {URL: "oci://registry.test/web", Version: "4.0.0+b"},
		"it should be sha256:abc":      {Repo: repo, Chart: "web", Version: "1.0.0"},
		"it should be sha256:def":      {Repo: repo, Chart: "web", Version: "2.0.0", Checksum: "sha256:def"},
		"give that as the chart":       {Repo: repo, Chart: "web", Version: "0.9.0"},
		"its newest are v3.0.0, 2.0.0": {Repo: repo, Chart: "web", Version: "5.0.0"},
		"has no chart db":              {Repo: repo, Chart: "db", Version: "1.0.0"},
		"is not the index":             {Repo: "https://page.test", Chart: "web", Version: "1.0.0"},
	} {
		content, err := fetch(t.Context(), web, f)
		got := string(content)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%s gave %q, want %q and no password", f, got, want)
		}
	}
}

func TestImagesAreKnownWithoutACluster(t *testing.T) {
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: a}, spec: {containers: [{image: 'upstream/a:1'}]}}"
	images, err := imagesOf(t.Context(), site(map[string]string{"https://me:pw@a.test/a.yaml": pod, "b.test/b:1.0.0": "chart"}), []addon.Addon{
		{Files: []addon.File{{URL: "https://me:pw@a.test/a.yaml"}}, Adjust: func(o *addon.Objects) { o.Image("a", "mirror/a:1") }},
		{Files: []addon.File{{Content: pod}}},
		{Chart: &addon.Chart{File: addon.File{URL: "oci://b.test/b", Version: "1.0.0"}}, Images: []string{"b:1", "mirror/a:1"}},
	})
	same(t, err, nil)
	same(t, images, []string{"b:1", "mirror/a:1", "upstream/a:1"})
}

func TestProgress(t *testing.T) {
	for fields, behind := range map[string]int32{
		"spec: {replicas: 2}, status: {replicas: 2, updatedReplicas: 2, readyReplicas: 2}":                                                  0,
		"spec: {replicas: 1}, status: {replicas: 2, updatedReplicas: 1, readyReplicas: 1}":                                                  1, // the ready pod is the old one
		"spec: {replicas: 0}, status: {}":                                                                                                   0,
		"spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, status: {replicas: 3, updatedReplicas: 1, readyReplicas: 3}": 0,
		"status: {desiredNumberScheduled: 3, updatedNumberScheduled: 3, numberReady: 1}":                                                    2,
		"spec: {updateStrategy: {rollingUpdate: {maxUnavailable: 25%}}}, status: {desiredNumberScheduled: 3, numberReady: 3}":               3,
		"spec: {updateStrategy: {type: OnDelete}}, status: {desiredNumberScheduled: 3, numberReady: 3}":                                     0,
	} {
		load, err := workloadOf(object(t, "{apiVersion: apps/v1, kind: Any, metadata: {name: a}, "+fields+"}"))
		if _, got := load.progress(); err != nil || got != behind {
			t.Errorf("%s: %d behind (%v), want %d", fields, got, err, behind)
		}
	}
}

func TestASelectorThatCannotBeKeptIsRefused(t *testing.T) {
	with := func(label string) *addon.Object {
		return object(t, "{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: a}, spec: {selector: {matchLabels: {"+label+"}}, template: {metadata: {labels: {"+label+"}}}}}")
	}
	same(t, keepSelector(with("app: new"), with("old: old")), nil)
	if err := keepSelector(with("app: new"), with("app: old")); err == nil || !strings.Contains(err.Error(), "app=old, which cannot become new") {
		t.Errorf("error = %v", err)
	}
}
