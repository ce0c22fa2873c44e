package inventory

import (
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/spray/spray/internal/localfile"
	"github.com/spray/spray/inventory/internal/vault"
)

// ErrNeedsVaultPassword is matched by the error for an encrypted file or value when no password was given.
var ErrNeedsVaultPassword = errors.New("it is encrypted with Ansible Vault; pass --ask-vault-pass or --vault-password-file")

// VaultPasswordFile returns an Options.VaultPassword that reads path or, if it is a program, runs it.
func VaultPasswordFile(ctx context.Context, path string) func() ([]byte, error) {
	return func() ([]byte, error) {
		password, err := readPasswordFile(ctx, localfile.ExpandHome(path))
		if err == nil && len(password) == 0 {
			err = errors.New("the password is empty")
		}
		if err != nil {
			return nil, fmt.Errorf("vault password file %w", Origin{File: path}.wrap(err))
		}
		return password, nil
	}
}

func readPasswordFile(ctx context.Context, path string) ([]byte, error) {
	if isProgram(path) {
		cmd := exec.CommandContext(ctx, absolute(path))
		cmd.Stdin, cmd.Stderr = os.Stdin, os.Stderr // it may prompt
		out, err := cmd.Output()
		return bytes.Trim(out, "\r\n"), err
	}
	data, err := readFile(path)
	if err == nil {
		data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	}
	return bytes.TrimSpace(data), err
}

func (inv *Inventory) decrypt(text string) ([]byte, error) {
	return vault.Decrypt(text, func() ([]byte, error) {
		if inv.vaultPassword == nil {
			return nil, ErrNeedsVaultPassword
		}
		return inv.vaultPassword()
	})
}

// decryptValue decrypts an inline value once, since deriving its key is slow by design.
func (inv *Inventory) decryptValue(text string) (string, error) {
	return inv.vaulted.get(text, func() (string, error) {
		data, err := inv.decrypt(text)
		inv.secrets.add(string(data))
		inv.secrets.add(string(bytes.TrimSpace(data)))
		return string(data), err
	})
}
