package survey

import (
	"cmp"
	"strings"
	"time"

	"github.com/spray/spray/internal/pki"
)

// The kinds of rotation, by the words of their commands.
const (
	RotateCA             = "ca"
	RotateServiceAccount = "service-account-key"
	RotateEncryption     = "encryption-key"
)

// Stage is how far a Rotation has come. Hosts of two neighbouring stages work together.
type Stage int

const (
	// StagePrepare changes no key.
	StagePrepare Stage = iota
	// StageTrust accepts the new keys too, and still uses the old ones.
	StageTrust
	// StageSwitch uses the new keys, and still accepts the old ones.
	StageSwitch
	// StageRetire has only the new keys.
	StageRetire
)

// Rotation is the record of a replacement of keys. Every control plane and etcd host holds it until the old keys are gone.
// Each command brings the hosts to the stage that it names, and only `spray rotate` moves on, once all hosts have reached that.
type Rotation struct {
	// ID is the time at which it began.
	ID    string `json:"id"`
	Kind  string `json:"kind"`
	Stage Stage  `json:"stage"`
	// Old and New have the parts that are replaced.
	Old pki.Keys `json:"old,omitzero"`
	New pki.Keys `json:"new,omitzero"`
	// Encryption has the API servers' encryption configuration for each stage, if that is what is replaced.
	Encryption [][]byte `json:"encryption,omitempty"`
	// Since is the time, by the API's clock, after which a new pod has the new CA or a new token.
	Since time.Time `json:"since,omitzero"`
}

// ReplacesClusterCA reports whether there is a rotation, and the CA that pods and kubelets trust is among its parts.
func (r *Rotation) ReplacesClusterCA() bool { return r != nil && len(r.New.Cluster.Cert) > 0 }

// Command returns the command that finishes the rotation.
func (r *Rotation) Command() string { return "spray rotate " + r.Kind }

// apply gives the keys the parts that the stage asks for.
func (r *Rotation) apply(keys *pki.Keys) {
	for i, part := range keys.Parts() {
		switch old, fresh := *r.Old.Parts()[i], *r.New.Parts()[i]; {
		case len(fresh.Cert) == 0:
		case r.Stage == StagePrepare:
			*part = old
		case r.Stage == StageTrust:
			*part = pki.Pair{Cert: pki.Bundle(old.Cert, fresh.Cert), Key: old.Key}
		case r.Stage == StageSwitch:
			*part = pki.Pair{Cert: pki.Bundle(fresh.Cert, old.Cert), Key: fresh.Key, OnlyFirst: true}
		default:
			*part = fresh
		}
	}
}

// followRotation sets Rotation to the furthest record on the hosts, and gives Keys and Retired what follows from it.
func (s *Survey) followRotation(hosts []*Host) {
	s.Rotation, s.Retired = nil, nil
	for _, h := range hosts {
		if h.InOtherCluster(s.Keys) {
			continue
		}
		if r, known := h.Rotation, s.Rotation; r != nil && (known == nil ||
			cmp.Or(strings.Compare(r.ID, known.ID), cmp.Compare(r.Stage, known.Stage), r.Since.Compare(known.Since)) > 0) {
			s.Rotation = r
		}
		s.retire(h.retired)
	}
	if s.Rotation != nil {
		s.Follow(s.Rotation)
	}
}

// Follow makes r the rotation that is under way.
func (s *Survey) Follow(r *Rotation) {
	s.Rotation = r
	if r.apply(&s.Keys); r.Stage == StageRetire {
		for _, old := range r.Old.Parts() {
			s.retire(old.Cert)
		}
	}
}

// retire adds those of a file's certificates and public keys to Retired that it lacks.
func (s *Survey) retire(file []byte) { s.Retired = pki.Bundle(s.Retired, pki.Without(file, s.Retired)) }
