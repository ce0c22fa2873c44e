package cli

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spray/spray/engine/ssh"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/suggest"
	"github.com/spray/spray/internal/supply"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/inventory"
	"github.com/spray/spray/roles"
)

// session prepares all that a playbook needs. It contacts no host.
func (c *call) session() (*run.Session, *inventory.Inventory, error) {
	if err := c.checkGates(); err != nil {
		return nil, nil, err
	}
	c.openLog()
	inv, err := c.load()
	if err != nil {
		return nil, nil, err
	}
	login, err := c.login()
	if err != nil {
		return nil, nil, err
	}
	source, faults := c.open(inv, login)
	c.warn(source.Warnings()...)
	// After open, which adds groups such as k8s_cluster.
	limit, err := c.limit(inv)
	if err != nil {
		return nil, nil, cmp.Or(faults, err)
	}
	if err := c.narrow(source, inv, limit); err != nil {
		return nil, nil, err
	}
	packed, err := c.openBundle()
	if err != nil {
		return nil, nil, err
	}
	if packed != nil {
		source.Follow(supply.Stock(packed))
	}
	pool := ssh.Options{Timeout: c.timeout, IgnoreHostKeys: c.ignoresHostKeys(), Warn: c.ui.Warn}
	if c.ui.Interactive() {
		pool.Passphrase = c.passphrase
	}
	c.pool = ssh.NewPool(pool)
	c.liftMemoryLimit()
	c.recorder = c.newRecorder(source)
	caller := kube.Caller{User: "spray:" + c.start.Who(), Agent: fmt.Sprintf("spray/%s (run %s)", c.start.Spray, c.start.ID)}
	return &run.Session{
		Request: survey.Request{Source: source, Forks: c.forks, DryRun: c.dryRun, Tags: c.tags, SkipTags: c.skipTags, SkipGates: c.skipGates, Limit: limit, Caller: caller},
		Console: run.Console{
			Pool: c.pool, UI: c.ui, Redactor: c.redactor, Stdin: os.Stdin, Interrupt: c.gentle.Done(), Yes: c.yes || c.planning.Approved != nil,
			Bundle: packed, Start: c.start, History: c.recorder,
		},
		Planning: c.planning,
	}, inv, c.gentle.Err()
}

func (c *call) passphrase(keyFile string) ([]byte, error) {
	passphrase, err := c.ui.Passphrase(fmt.Sprintf("Passphrase for %s: ", keyFile))
	c.redactor.Add(passphrase)
	return []byte(passphrase), err
}

// open checks the inventory. As with spec.Open, there is a Source even with an error.
func (c *call) open(inv *inventory.Inventory, login spec.CommandLine) (*spec.Source, error) {
	source, err := roles.Open(inv, login)
	c.secrets = source.Secrets
	c.ui.SkipWarnings(source.AcceptsText)
	c.warn(inv.Warnings()...)
	c.warn(inv.Unmatched()...) // only now, with the groups that are implied
	return source, err
}

func (c *call) checkGates() error {
	gates := graph.Gates()
	for _, name := range c.skipGates {
		if slices.Contains(gates, name) {
			continue
		}
		if meant := suggest.Nearest(name, slices.Values(gates)); meant != "" {
			return usagef("--skip-gate: there is no gate %q; did you mean %s?", name, meant)
		}
		return usagef("--skip-gate: %q is not a gate that can be passed; those are: %s", name, strings.Join(gates, ", "))
	}
	return nil
}

func (c *call) login() (login spec.CommandLine, err error) {
	login = c.identity()
	if login.Password, err = c.password("ask-pass", "connection-password-file", "SSH password: "); err != nil {
		return login, err
	}
	prompt := "sudo password: "
	if login.Password != "" {
		prompt = "sudo password (Enter for the SSH password): "
	}
	login.BecomePassword, err = c.password("ask-become-pass", "become-password-file", prompt)
	if c.flags.Bool("ask-become-pass") {
		login.BecomePassword = cmp.Or(login.BecomePassword, login.Password)
	}
	return login, err
}

func (c *call) password(askFlag, fileFlag, prompt string) (string, error) {
	switch ask, fromFile := c.flags.Bool(askFlag), c.flags.IsSet(fileFlag); {
	case ask && fromFile:
		return "", usagef("give --%s or --%s, not both", askFlag, fileFlag)
	case ask || c.flags.String(fileFlag) == "-":
		return c.ask(prompt, "--"+fileFlag)
	case !fromFile:
		return "", nil
	}
	// Ansible reads these files as it does the vault's.
	password, err := inventory.VaultPasswordFile(c.gentle, c.flags.String(fileFlag))()
	if err != nil {
		return "", usagef("--%s: %w", fileFlag, cmp.Or(errors.Unwrap(err), err))
	}
	c.redactor.Add(string(password))
	return string(password), nil
}

func (c *call) ignoresHostKeys() bool {
	for _, name := range []string{"ANSIBLE_SSH_HOST_KEY_CHECKING", "ANSIBLE_HOST_KEY_CHECKING"} {
		switch setting := os.Getenv(name); strings.ToLower(strings.TrimSpace(setting)) {
		case "":
			continue
		case "false", "f", "no", "n", "off", "0":
			c.warn(fmt.Sprintf("%s=%s: host keys are not checked, so another machine could pose as a host; "+
				"spray accepts new hosts without it", name, setting))
			return true
		}
		break
	}
	return false
}

// reach says on which hosts a command reads its variables. The zero reach is every host.
type reach int

const (
	// coreHosts are the control planes and the etcd hosts.
	coreHosts reach = iota + 1
	// limitedHosts are those, and the others within --limit.
	limitedHosts
	// matchedHosts are those of the first argument, within --limit.
	matchedHosts
)

// narrow returns the inventory's faults that stop the command, and warns of the others.
func (c *call) narrow(source *spec.Source, inv *inventory.Inventory, limit []string) error {
	command := c.line.command
	var matched, hosts []string
	if command.reaches == matchedHosts {
		matched, _ = inv.Match(c.args[0]) // the command reports a faulty pattern
	}
	within := func(host string) bool { return limit == nil || slices.Contains(limit, host) }
	for _, m := range source.Machines() {
		if command.reaches == coreHosts && m.IsCore() || command.reaches == limitedHosts && (m.IsCore() || within(m.Name)) {
			hosts = append(hosts, m.Name)
		}
	}
	hosts = append(hosts, withinLimit(matched, limit)...)
	tolerated, err := source.Narrow(command.uses, hosts...)
	for _, p := range tolerated {
		c.warn(fmt.Sprintf("%s (this stops `spray cluster`)", p))
	}
	return err
}
