package playbooks_test

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/testkit"
)

func TestAHostThatCannotBeAskedIsNotHealthy(t *testing.T) {
	w := running(t, usual(""), "1.33.1")
	w.Live.APIErr, w.Live.Nodes = &kube.APIDownError{}, nil
	report := health.Examine(t.Context(), w.State, w.spec(), w.Survey.Host("w1"))
	testkit.Same(t, report.Node, "unknown")
	if len(report.Findings) == 0 || !strings.Contains(report.Findings[0].Text, "could not be checked") {
		t.Errorf("findings = %+v", report.Findings)
	}
}

func TestCausesComeFirst(t *testing.T) {
	w := running(t, usual(""), "1.33.1")
	w.Live.APIErr, w.Live.Nodes = &kube.APIDownError{}, nil
	w.Live.Etcd.Member("cp1", "").Problem = errors.New("it is down")
	var order []string
	for _, f := range health.Examine(t.Context(), w.State, w.spec(), w.Survey.Host("cp1")).Findings {
		order = append(order, f.Component)
	}
	testkit.Same(t, slices.Compact(order)[:3], []string{health.ComponentKubelet, health.ComponentEtcd, "static pods"})
}
