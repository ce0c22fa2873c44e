package pki

import (
	"crypto/x509"
	"sync"
	"time"
)

// Renewal chooses certificates that are to be issued again. The zero value chooses none.
type Renewal struct {
	// Lasting chooses those that end sooner than this, or than a new one would. It spares
	// any that falls short by less than a day, so that a second renewal finds nothing to do.
	Lasting time.Duration
	// Force, if set, chooses all but those that this renewal has issued.
	Force *Issued
}

// Issued holds the serial numbers of new certificates. Dates would not tell them from others', since each issuer backdates differently.
type Issued struct{ serials sync.Map }

// Forces reports whether leaf is to be replaced however long it is still valid.
func (r Renewal) Forces(leaf *x509.Certificate) bool {
	if r.Force == nil {
		return false
	}
	_, fresh := r.Force.serials.Load(leaf.SerialNumber.String())
	return !fresh
}

// Chooses reports whether leaf is to be replaced by a certificate of that validity.
func (r Renewal) Chooses(leaf *x509.Certificate, validity time.Duration) bool {
	lasting := min(r.Lasting, validity)
	return lasting > 0 && time.Until(leaf.NotAfter) < lasting-min(24*time.Hour, lasting/12) || r.Forces(leaf)
}

// record notes a certificate that a forced renewal has issued, so that it is not chosen again.
func (r Renewal) record(issued Pair) {
	if leaf, err := Leaf(issued.Cert); err == nil && r.Force != nil {
		r.Force.serials.Store(leaf.SerialNumber.String(), true)
	}
}

// Renewing returns the keys with CAs that carry out the renewal.
func (k Keys) Renewing(r Renewal) Keys {
	k.Cluster.Renews, k.FrontProxy.Renews, k.Etcd.Renews = r, r, r
	return k
}
