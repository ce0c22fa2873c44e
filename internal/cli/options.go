package cli

import (
	"cmp"
	"errors"

	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/spray/spray/engine"
)

// options are the flags that many commands share, once checked.
type options struct {
	args                   []string
	inventories, extraVars []string

	forks   int
	timeout time.Duration

	dryRun, exitCode, yes     bool
	tags, skipTags, skipGates []string

	json      bool
	verbosity int
}

func (o *options) read(flags *cli.Context) error {
	o.args = flags.Args().Slice()
	o.inventories, o.extraVars = flags.StringSlice("inventory"), flags.StringSlice("extra-vars")
	o.dryRun, o.exitCode, o.yes = flags.Bool("dry-run"), flags.Bool("exit-code"), flags.Bool("yes")

	var errs []error
	note := func(err error) { errs = append(errs, err) }
	var err error
	o.tags, err = commaList(flags, "tags")
	note(err)
	o.skipTags, err = commaList(flags, "skip-tags")
	note(err)
	o.skipGates, err = commaList(flags, "skip-gate")
	note(err)
	o.forks, err = positive(flags, "forks", engine.DefaultForks)
	note(err)
	o.timeout, err = duration(flags, "timeout")
	note(err)
	note(oneOf(flags, "output", "give text or json", "text", "json"))
	note(oneOf(flags, "become-user", "spray works as root", "root"))
	note(oneOf(flags, "become-method", "spray becomes root with sudo", "sudo"))
	note(oneOf(flags, "connection", "spray connects over SSH; for this machine, set ansible_connection=local on its host", "ssh", "smart", "paramiko"))
	if o.exitCode && !o.dryRun {
		note(usagef("--exit-code needs --dry-run"))
	}
	if flags.IsSet("limit") && strings.Trim(flags.String("limit"), " ,:") == "" {
		// An unset shell variable must not widen a run to every host.
		note(usagef("--limit is empty; name hosts, or leave it out"))
	}
	return errors.Join(errs...)
}

// commaList reads a flag that may be repeated, and may hold several values with commas between them.
func commaList(flags *cli.Context, name string) ([]string, error) {
	var items []string
	for item := range strings.SplitSeq(strings.Join(flags.StringSlice(name), ","), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	if flags.IsSet(name) && items == nil {
		return nil, usagef("--%s is empty; give it a value, or leave it out", name)
	}
	return items, nil
}

func positive(flags *cli.Context, name string, otherwise int) (int, error) {
	if !flags.IsSet(name) {
		return otherwise, nil
	}
	n, err := strconv.Atoi(flags.String(name))
	if err != nil || n < 1 {
		return 0, usagef("--%s is %q; give a whole number from 1 up", name, flags.String(name))
	}
	return n, nil
}

// duration reads seconds, as Ansible does, or a number with a unit.
func duration(flags *cli.Context, name string) (time.Duration, error) {
	if !flags.IsSet(name) {
		return 0, nil
	}
	text := flags.String(name)
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 {
		return 0, usagef("--%s is %q; give seconds, or a time such as 90s or 10m", name, flags.String(name))
	}
	return d, nil
}

func oneOf(flags *cli.Context, name, advice string, allowed ...string) error {
	if flags.IsSet(name) && !slices.Contains(allowed, flags.String(name)) {
		return usagef("--%s is %q; %s", name, flags.String(name), advice)
	}
	return nil
}

const inventoryVariable = "SPRAY_INVENTORY"

var defaultInventories = []string{"hosts.yaml", "hosts.yml", "hosts.ini", "inventory.ini"}

// defaultInventory returns the first of defaultInventories that is in the working directory, or "".
func defaultInventory() string {
	for _, name := range defaultInventories {
		if _, err := os.Lstat(name); err == nil {
			return name
		}
	}
	return ""
}

// sources returns the inventories to read, if there are any.
func (o *options) sources() []string {
	if len(o.inventories) > 0 {
		return o.inventories
	}
	if path := cmp.Or(os.Getenv(inventoryVariable), defaultInventory()); path != "" {
		return []string{path}
	}
	return nil
}
