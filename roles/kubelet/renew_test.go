package kubelet

import (
	"crypto/x509"
	"math/big"
	"testing"
	"time"

	"github.com/spray/spray/internal/pki"
)

func TestARotatedCertificateIsRenewedOnceItIsWarnedOf(t *testing.T) {
	const day, year = 24 * time.Hour, 365 * 24 * time.Hour
	for name, c := range map[string]struct {
		life, left time.Duration
		force, due bool
	}{
		"half used":                  {year, year / 2, false, false},
		"just rotated, and forced":   {year, year, true, true},
		"overdue":                    {10 * year, year / 2, false, true},
		"short-lived, and warned of": {90 * day, 29 * day, false, true},
	} {
		r := Steps{CA: pki.Pair{Renews: pki.Renewal{Lasting: year}}}
		if c.force {
			r.CA.Renews.Force = &pki.Issued{}
		}
		end := time.Now().Add(c.left)
		if got := r.due(&x509.Certificate{SerialNumber: big.NewInt(1), NotBefore: end.Add(-c.life), NotAfter: end}, year, true); got != c.due {
			t.Errorf("%s: due = %t", name, got)
		}
	}
}
