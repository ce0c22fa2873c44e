package certs

import (
	"crypto/x509"
	"strings"
	"testing"
	"time"

	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/testkit"
)

func TestCertificatesAreJudgedByTheirUse(t *testing.T) {
	lasting := func(days int) *x509.Certificate {
		return testkit.Must(pki.Leaf(testkit.Must(testkit.Keys().Cluster.Issue(pki.Request{CommonName: "a", Validity: time.Duration(days)*24*time.Hour + time.Hour})).Cert))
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
		"a CA":                {survey.UseCA, lasting(-1), nil, "`spray rotate ca`", "does not answer"},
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
