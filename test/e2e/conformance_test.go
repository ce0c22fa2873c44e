//go:build e2e && conformance

package e2e

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// conformanceSpecs is the size of the suite in Kubernetes 1.34.
const conformanceSpecs = 424

// TestConformanceOfNewCluster runs Kubernetes' conformance suite on a cluster with spray's defaults.
func TestConformanceOfNewCluster(t *testing.T) {
	l := newLab(t, shape{name: "conformance", controlPlanes: 1, workers: 2, with: []string{"conformance"}})
	l.step("install", func(t *testing.T) { l.spray(t, exitDone, "cluster") })
	l.step("suite", l.conform)
}

// TestConformanceAfterTakeover runs it on a cluster in Kubespray's layout, which spray has taken over, scaled and upgraded.
func TestConformanceAfterTakeover(t *testing.T) {
	v := kubespray133
	v.small = true
	s := v.shape()
	s.workers, s.with = 2, append(s.with, "conformance")
	l := newLab(t, s)
	if !l.reused {
		l.step("built_without_spray", func(t *testing.T) { l.buildLikeKubespray(t, v) })
		l.step("taken_over_and_upgraded", func(t *testing.T) {
			l.enlistLikeKubespray(t, l.hosts()...)
			l.spray(t, exitDone, "scale", "--yes")
			l.spray(t, exitDone, "upgrade", "--to", v.next, "--yes")
			l.setVars(t, "version", "kube_version: "+v.next+"\n")
			l.spray(t, exitDone, "cluster", "--yes")
		})
	}
	l.step("suite", l.conform)
}

// conform runs the specs that may share a cluster side by side, and then the others. CONFORMANCE_FOCUS picks some of them.
func (l *lab) conform(t *testing.T) {
	l.awaitHealth(t)
	dir, focus := t.TempDir(), os.Getenv("CONFORMANCE_FOCUS")
	run := func(args ...string) error {
		cmd := l.command(context.Background(), append([]string{"run", "--", "env", "--chdir", dir, "no_proxy=*"}, args...)...)
		cmd.Stdout, cmd.Stderr = t.Output(), t.Output()
		return cmd.Run()
	}
	must(t, run("sh", "-ec", "for f in e2e.test ginkgo; do curl -fsSO http://"+bridge+":8080/lab/$f; chmod +x $f; done"))
	kubeconfig := filepath.Join(dir, "kubeconfig")
	must(t, os.WriteFile(kubeconfig, []byte(l.start(t, "kubeconfig").wait(t, exitDone).stdout.String()), 0o600))

	passed := 0
	for _, part := range []struct{ labels, processes string }{{"Conformance && !Serial", "12"}, {"Conformance && Serial", "1"}} {
		if err := run("./ginkgo", "--procs", part.processes, "--label-filter", part.labels, "--focus", cmp.Or(focus, "."), "--timeout", "3h", "--no-color", "--silence-skips",
			"--json-report", "report.json", "e2e.test", "--", "--provider", "skeleton", "--kubeconfig", kubeconfig, "--disable-log-dump", "--dump-logs-on-failure=false"); err != nil {
			t.Errorf("%s: %v", part.labels, err)
		}
		passed += countPassed(t, filepath.Join(dir, "report.json"))
	}
	t.Logf("%d specs passed", passed)
	if focus == "" {
		equal(t, "specs that passed", passed, conformanceSpecs)
	}
}

// countPassed reads Ginkgo's report, and fails the test for each spec that has failed.
func countPassed(t *testing.T, file string) (passed int) {
	var suites []struct {
		SpecReports []struct {
			ContainerHierarchyTexts           []string
			LeafNodeType, LeafNodeText, State string
			Failure                           struct{ Message string }
		}
	}
	text, err := os.ReadFile(file)
	must(t, err)
	must(t, json.Unmarshal(text, &suites))
	for _, spec := range suites[0].SpecReports {
		switch {
		case spec.State == "passed" && spec.LeafNodeType == "It":
			passed++
		case spec.State != "passed" && spec.State != "skipped":
			t.Errorf("%s %s: %.500s", fmt.Sprint(spec.ContainerHierarchyTexts), spec.LeafNodeText, spec.Failure.Message)
		}
	}
	return passed
}
