package inventory_test

import (
	"errors"
	"os"
	"testing"

	"github.com/spray/spray/inventory"
)

// The files in testdata/vault were written by ansible-vault.
const vaultPassword = "open sesame"

func TestVault(t *testing.T) {
	asked := 0
	o := inventory.Options{Sources: []string{"testdata/vault/hosts"}, VaultPassword: func() ([]byte, error) {
		asked++
		return []byte(vaultPassword), nil
	}}
	inv := loadOptions(t, o)
	hasVars(t, inv.Scope("h", nil), map[string]any{
		"ansible_user": "deploy", "token": "in-a-file", "inline": "in a {{ value", "url": "https://u:in%20a%20%7B%7B%20value@example.com",
	})
	equal(t, "times asked", asked, 1)
	equal(t, "secrets", inv.Secrets(), []string{"in-the-hosts-file", "in-a-file", "in a {{ value", "in%20a%20%7B%7B%20value"})

	o.VaultPassword = func() ([]byte, error) { return []byte("wrong"), nil }
	_, err := inventory.Load(t.Context(), o)
	failsWith(t, err, "testdata/vault/hosts:1", "password is wrong")
}

func TestInlineVaultValuesWaitUntilUsed(t *testing.T) {
	data, err := os.ReadFile("testdata/vault/host_vars/h.yml")
	check(t, err)
	s := files{"hosts": "h a=1\n", "host_vars/h.yml": string(data) + "cut: !vault |\n  $ANSIBLE_VAULT;1.1;AES256\n  3030\n"}.load(t).Scope("h", nil)
	hasVars(t, s, map[string]any{"a": 1})
	_, _, err = s.Lookup("url")
	failsWith(t, err, "host_vars/h.yml:1", "--ask-vault-pass")
	equal(t, "is ErrNeedsVaultPassword", errors.Is(err, inventory.ErrNeedsVaultPassword), true)
	_, _, err = s.Lookup("cut")
	failsWith(t, err, "damaged")
}

func TestVaultPasswordFile(t *testing.T) {
	files{"plain": "\ufeffpw\r\n", "marked.sh": "pw\n", "ask.sh": "#!/bin/sh\necho pw\n", "fail.sh": "#!/bin/sh\nexit 3\n", "empty": "\n"}.enter(t)
	for _, path := range []string{"plain", "marked.sh", "ask.sh"} {
		password, err := inventory.VaultPasswordFile(t.Context(), path)()
		check(t, err)
		equal(t, path, string(password), "pw")
	}
	for path, want := range map[string]string{"fail.sh": "exit status 3", "empty": "is empty", "absent": "no such file"} {
		_, err := inventory.VaultPasswordFile(t.Context(), path)()
		failsWith(t, err, path, want)
	}
}
