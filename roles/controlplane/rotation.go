package controlplane

import (
	"context"
	"encoding/base64"
	"errors"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/roles/controlplane/encryption"
)

// EncryptionKeys returns the configuration with which a control plane ends, or nil. A fault in it is for the API server's step to report.
func (Role) EncryptionKeys(ctx context.Context, g *graph.Builder) []byte {
	e := For(g).Encryption
	plan, err := e.decide(ctx)
	if err != nil || len(e.Hosts) == 0 {
		return nil
	}
	return plan.Final[e.Hosts[0].Name]
}

// NextEncryption returns the encryption configuration for each stage of a rotation to a new key of that name.
func NextEncryption(ctx context.Context, g *graph.Builder, name string) ([][]byte, error) {
	e := For(g).Encryption
	if e.Want.Own {
		return nil, errors.New("the API servers have an " + encryptionFlag + " of your own, whose keys spray does not change")
	}
	plan, err := e.decide(ctx)
	if err != nil {
		return nil, err
	}
	if len(plan.Writers) == 0 {
		return nil, errors.New("the cluster encrypts nothing at rest, so there is no key to replace; see kube_encrypt_secret_data")
	}
	want := e.Want.Request
	if !e.Want.ChoseAlgorithm {
		want.Algorithm, _, _ = strings.Cut(plan.Writers[0], ":")
	}
	if slices.Contains(plan.Secrets, base64.StdEncoding.EncodeToString([]byte(want.Token))) {
		g.Warn("kube_encrypt_token is the old key, and the new one is random; take the variable out of the inventory")
		want.Token = ""
	}
	return encryption.Rotate(plan.Final[e.Hosts[0].Name], want, name)
}

// RewriteAll returns the step that has the API store all that it encrypts again, whatever the cluster has on record.
func RewriteAll(g *graph.Builder) engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		plan, err := For(g).Encryption.decide(ctx)
		if err != nil {
			return nil, err
		}
		return []engine.Change{For(g).rewrite(plan)}, nil
	})
}
