package playbooks_test

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spray/spray/engine/ssh"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/roles/controlplane"
)

func TestOnlyARealRunKeepsAPassword(t *testing.T) {
	file := filepath.Join(t.TempDir(), "token.creds")
	for _, dryRun := range []bool{true, false} {
		w := blank(t, usual("kube_encrypt_secret_data: true\nkube_encrypt_token: \"{{ lookup('password', '"+file+" length=32 chars=ascii_letters') }}\""))
		w.Pool, w.session.DryRun = ssh.NewPool(ssh.Options{}), dryRun
		var token string
		_, err := w.session.Change(t.Context(), func(context.Context, *run.Run) error { token = controlplane.Of(w.spec()).Encryption.Token; return nil })
		testkit.Fails(t, err)
		kept, _ := os.ReadFile(file) // absent after a dry run
		testkit.Same(t, len(token) == 32 && strings.TrimSpace(string(kept)) == token, !dryRun)
	}
}
