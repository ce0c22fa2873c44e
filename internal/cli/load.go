package cli

import (
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/inventory"
)

// load reads the inventory. open prints its warnings, once it knows which of them are accepted.
func (c *call) load() (*inventory.Inventory, error) {
	sources, err := c.sources()
	if err != nil {
		return nil, err
	}
	if sources == nil {
		return nil, usagef("no inventory: name one with -i or %s, or write one with `spray init`; this directory has none of %s",
			inventoryVariable, strings.Join(defaultInventories, ", "))
	}
	inv, err := c.loadFrom(sources)
	if err != nil {
		return nil, err
	}
	c.secrets = inv.Secrets
	return inv, nil
}

func (c *call) loadFrom(sources []string) (*inventory.Inventory, error) {
	if err := c.configure(); err != nil {
		return nil, err
	}
	if c.vaultPassword == nil {
		ask, err := c.vaultSource()
		if err != nil {
			return nil, err
		}
		if ask != nil {
			c.vaultPassword = sync.OnceValues(func() ([]byte, error) {
				password, err := ask()
				c.redactor.Add(string(password))
				return password, err
			})
		}
	}
	c.limitMemory()
	// The first signal also ends templates. No change that is under way needs one.
	inv, err := inventory.Load(c.gentle, inventory.Options{Sources: sources, ExtraVars: c.extraVars, VaultPassword: c.vaultPassword})
	if err != nil {
		return nil, spec.Usage(err)
	}
	return inv, nil
}

// readingMemory is the heap from which garbage is collected more often while the inventory is read and checked.
// Go would otherwise let the heap grow to twice what is in use.
const readingMemory = 300 << 20

func (c *call) limitMemory() {
	if c.memoryLimited = os.Getenv("GOMEMLIMIT") == ""; c.memoryLimited {
		debug.SetMemoryLimit(readingMemory)
	}
}

// liftMemoryLimit comes before the work on hosts, which may rightly need more.
func (c *call) liftMemoryLimit() {
	if c.memoryLimited {
		debug.SetMemoryLimit(math.MaxInt64)
	}
}

// vaultSource returns the way to the vault's password, or nil if there is none.
func (c *call) vaultSource() (func() ([]byte, error), error) {
	const prompt = "prompt"
	given := c.line.values("vault-password-file")
	for _, id := range c.line.values("vault-id") {
		if _, source, labelled := strings.Cut(id, "@"); labelled {
			id = source
		}
		given = append(given, id)
	}
	if c.flags.Bool("ask-vault-pass") {
		given = append(given, prompt)
	}
	if file := c.config.VaultPasswordFile; given == nil && file != "" {
		given = []string{file}
	} else if given == nil && c.config.AskVaultPassword {
		given = []string{prompt}
	}
	switch given = slices.Compact(given); {
	case len(given) == 0:
		return nil, nil
	case len(given) > 1:
		return nil, usagef("spray takes one vault password; give one of --ask-vault-pass, --vault-password-file and --vault-id, once")
	case given[0] != prompt:
		return inventory.VaultPasswordFile(c.gentle, given[0]), nil
	}
	return func() ([]byte, error) {
		password, err := c.ask("Vault password: ", "--vault-password-file")
		return []byte(password), err
	}, nil
}

func (c *call) ask(prompt, instead string) (string, error) {
	password, err := c.ui.Password(prompt)
	if errors.Is(err, io.EOF) {
		return "", usagef("standard input ended before a password was given; without a terminal, use %s", instead)
	}
	c.redactor.Add(password)
	return password, err
}

// hideSecrets tells the redactor of all that has been decrypted or read so far.
func (c *call) hideSecrets() {
	if c.secrets != nil {
		for _, secret := range c.secrets() {
			c.redactor.Add(secret)
		}
	}
}

// stoppedReading reports whether a signal came before any host was contacted.
// Templates have then failed for that alone, so what the checks have found means nothing.
func (c *call) stoppedReading() bool { return c.pool == nil && c.gentle.Err() != nil }

// warn prints each warning that it has not printed yet.
func (c *call) warn(warnings ...string) {
	if c.stoppedReading() {
		return
	}
	c.hideSecrets()
	for _, warning := range warnings {
		if !slices.Contains(c.warnings, warning) {
			c.warnings = append(c.warnings, warning)
			c.ui.Warn(warning)
		}
	}
}

// limit returns the hosts of --limit, or nil without that flag.
func (c *call) limit(inv *inventory.Inventory) ([]string, error) {
	if !c.flags.IsSet("limit") {
		return nil, nil
	}
	return match(inv, "--limit", c.flags.String("limit"))
}

// withinLimit deletes the hosts that are outside the limit. A nil limit has all.
func withinLimit(hosts, limit []string) []string {
	return slices.DeleteFunc(hosts, func(host string) bool { return limit != nil && !slices.Contains(limit, host) })
}

func match(inv *inventory.Inventory, what, pattern string) ([]string, error) {
	hosts, err := inv.Match(pattern)
	if err == nil && len(hosts) == 0 {
		err = fmt.Errorf("%s selects no host; `spray inventory --graph` shows the groups", pattern)
	}
	if err != nil {
		return nil, usagef("%s: %w", what, err)
	}
	return hosts, nil
}
