package playbooks

import (
	"crypto/x509"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

func TestCertificatesAreJudgedByTheirUse(t *testing.T) {
	lasting := func(days int) *x509.Certificate {
		return must(pki.Leaf(must(keys().Cluster.Issue(pki.Request{CommonName: "a", Validity: time.Duration(days)*24*time.Hour + time.Hour})).Cert))
	}
	good, listener := lasting(100), survey.Listener{Name: "etcd", File: "/a.pem"}
	for name, c := range map[string]struct {
		use              survey.Use
		stored, served   *x509.Certificate
		problem, warning string
	}{
		"in order":            {survey.UseEtcd, good, good, "", ""},
		"never loaded":        {survey.UseEtcd, good, lasting(50), "serves another certificate than /a.pem", ""},
		"ending, and down":    {survey.UseEtcd, lasting(3), nil, "", "expire within 30 days (a.pem)"},
		"expired":             {survey.UseEtcd, lasting(-1), nil, "have expired (a.pem); `spray certs renew`", "does not answer"},
		"expired, and unused": {survey.UseOther, lasting(-1), nil, "", "neither uses nor renews"},
		"an authority":        {survey.UseAuthority, lasting(-1), nil, "does not replace authorities", "does not answer"},
		"damaged":             {survey.UseEtcd, nil, nil, "has no certificate in /a.pem", "does not answer"},
	} {
		report := judgeCerts("h", []survey.Held{{File: "/a.pem", Use: c.use, Leaf: c.stored}},
			[]survey.Listener{listener}, map[survey.Listener]*x509.Certificate{listener: c.served})
		for _, pair := range [][2]string{{strings.Join(report.Problems, "\n"), c.problem}, {strings.Join(report.Warnings, "\n"), c.warning}} {
			if got, want := pair[0], pair[1]; !strings.Contains(got, want) || want == "" && got != "" {
				t.Errorf("%s: %q, want %q", name, got, want)
			}
		}
	}
}

func TestOnlySettingsCountAsOtherChanges(t *testing.T) {
	diff := func(file, old, new string) string { return engine.Diff(file, []byte(old), []byte(new)) }
	same(t, changesSettings(""), false)
	same(t, changesSettings(diff("/a.yaml", "", "- --v=2\n- --profiling\n")), false)
	same(t, changesSettings(diff("/a.crt", "MIIa\n", "MIIb\n")), false)
	same(t, changesSettings(diff("/a.yaml", "- --v=2\n- mountPath: /.spray-v1-aa\n", "- --v=2\n- mountPath: /.spray-v1-bb\n")), false)
	same(t, changesSettings(diff("/a.yaml", "- --v=2\n- mountPath: /.spray-v1-aa\n", "- --v=3\n- mountPath: /.spray-v1-bb\n")), true)
}

func TestARenewalGoesOnPastAMemberThatFails(t *testing.T) {
	w := running(t, usual(""), "1.33.1")
	delete(w.live.APIServers, "cp2")
	b := must(w.renewalBuilder(pki.Renewal{}))
	b.renew()
	valid(t, b.nodes)
	stops(t, b.nodes, "certs/etcd@cp1", "", "certs/controlplane-down@cp2 certs/controlplane@cp1 certs/kubelet@w1")
}

func (w world) rebooting(done ...string) []engine.Node {
	b := must(w.steadyBuilder(w.spec(), nil))
	b.reboots(done, func(*spec.Host) engine.Step { return nil })
	return b.nodes
}

func TestARebootFirstFinishesWhatWasBegun(t *testing.T) {
	w := running(t, usual(""), "1.33.1")
	w.live.Nodes["w2"].Annotations[layout.MarkPrefix+"cordoned"] = "true"
	nodes := w.rebooting("cp2")
	valid(t, nodes)
	stops(t, nodes, "reboot/done@cp2", "reboot/drained@w2 reboot/core@cp1", "")
	stops(t, nodes, "reboot/core@cp3", "reboot/watchers reboot/worker@w1", "reboot/drained@w2")
	stops(t, nodes, "reboot/worker@w1", "reboot/finish@cp1 reboot/finish@cp2", "reboot/watchers")
}

func TestARebootHoldsTheBudgetOfEachRole(t *testing.T) {
	w := running(t, roster{"cp1 cp2", "cp1 e1 w1", "w1 w2", ""}, "1.33.1")
	w.live.Etcd.Member("w1", "").Problem = errors.New("down")
	var units []string
	for _, n := range w.rebooting() {
		if n.Roll != nil {
			unit := n.Host + ":"
			for _, budget := range n.Roll.Budgets {
				unit += " " + budget.Name
			}
			units = append(units, unit)
		}
	}
	same(t, units, []string{"w1: nodes etcd", "cp1: control plane etcd", "cp2: control plane", "e1: etcd", "w2: nodes"})
}

func TestOnlyAnExpectedLossOfALockIsSurvived(t *testing.T) {
	w, stopped := running(t, usual(""), "1.33.1"), 0
	w.lockLost = func() { stopped++ }
	links := w.expectBreaks()
	links(w.survey.Host("w1").Machine).Expect(true)
	links(w.survey.Host("cp1").Machine).Expect(true)
	w.lockLost()
	same(t, stopped, 0)
	w.lockLost()
	same(t, stopped, 1)
}
