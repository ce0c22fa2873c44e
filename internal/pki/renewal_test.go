package pki

import (
	"testing"
	"time"
)

func TestARenewalSparesOnlyWhatWouldNotGain(t *testing.T) {
	const year = 365 * day
	for name, c := range map[string]struct {
		renewal        Renewal
		left, validity time.Duration
		renewed        bool
	}{
		"no renewal":                    {Renewal{}, 2 * day, year, false},
		"just renewed":                  {Renewal{Lasting: year}, year - time.Hour, year, false},
		"two days old":                  {Renewal{Lasting: year}, year - 2*day, year, true},
		"expired":                       {Renewal{Lasting: year}, -time.Minute, year, true},
		"etcd's, with years left":       {Renewal{Lasting: year}, 2 * year, 10 * year, false},
		"etcd's, in its last year":      {Renewal{Lasting: year}, year / 2, 10 * year, true},
		"as long as it can be":          {Renewal{Lasting: 50 * year}, 10 * year, 10 * year, false},
		"short-lived, and half used":    {Renewal{Lasting: time.Hour}, time.Hour / 2, time.Hour, true},
		"forced, and issued since then": {Renewal{Force: &Issued{}}, year, year, false},
	} {
		ca := keys().Renewing(c.renewal).Etcd
		pair := must(ca.Issue(Request{CommonName: "a", Validity: c.left}))
		if err := ca.Check(pair, Request{CommonName: "a", Validity: c.validity}); (err != nil) != c.renewed {
			t.Errorf("%s: %v, want it renewed: %t", name, err, c.renewed)
		}
	}
}

// The controller manager backdates by five minutes, and openssl not at all.
func TestAForcedRenewalTakesEvenWhatAnotherHasJustIssued(t *testing.T) {
	request := Request{CommonName: "a", Validity: 365 * day}
	for _, backdate := range []time.Duration{0, 5*time.Minute - clockSlack, -clockSlack} {
		ca := keys().Renewing(Renewal{Force: &Issued{}}).Cluster
		request.Backdate = backdate
		if ca.Check(must(keys().Cluster.Issue(request)), request) == nil {
			t.Errorf("one that is backdated by %s is spared", backdate+clockSlack)
		}
	}
}

func TestLikeAsksForTheSameCertificate(t *testing.T) {
	a := keys().Cluster
	again := must(a.Issue(RequestLike(must(Leaf(must(a.Issue(serving())).Cert)), 365*day)))
	if err := a.Check(again, serving()); err != nil {
		t.Error(err)
	}
}
