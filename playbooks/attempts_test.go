package playbooks

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/ssh"
)

func TestAttempts(t *testing.T) {
	for name, c := range map[string]struct {
		failure           error
		changes, attempts int
	}{
		"another failure is final":      {errors.New("boom"), 1, 1},
		"a link that breaks at once":    {engine.ErrConnectionLost, 0, maxIdleAttempts},
		"a link that lets some through": {engine.ErrConnectionLost, 1, maxAttempts},
	} {
		t.Run(name, func(t *testing.T) {
			w, attempts := blank(t, usual("")), 0
			w.Pool = ssh.NewPool(ssh.Options{})
			recap, err := w.change(t.Context(), func(_ context.Context, r *run) error {
				attempts++
				r.recap.Merge(&engine.Recap{Hosts: map[string]engine.Counts{"w1": {Changed: c.changes}}})
				r.recap.Fail("w1", "step", c.failure)
				return errStopped
			})
			fails(t, err)
			same(t, []int{attempts, recap.Changed, recap.Failed}, []int{c.attempts, c.changes * c.attempts, 1})
		})
	}
}

func TestOnlyARealRunKeepsAPassword(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token.creds")
	for _, dryRun := range []bool{true, false} {
		w := blank(t, usual("kube_encrypt_secret_data: true\nkube_encrypt_token: \"{{ lookup('password', '"+file+" length=32 chars=ascii_letters') }}\""))
		w.Pool, w.DryRun = ssh.NewPool(ssh.Options{}), dryRun
		var token string
		_, err := w.change(t.Context(), func(context.Context, *run) error { token = w.spec().ControlPlane.Encryption.Token; return nil })
		fails(t, err)
		kept, _ := os.ReadFile(file) // absent after a dry run
		same(t, len(token) == 32 && strings.TrimSpace(string(kept)) == token, !dryRun)
	}
}
