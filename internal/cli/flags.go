package cli

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/vars"
)

// A section is flags that belong together. In a flag's usage, `WORD` names its value.
// A name means the same in every command, since a flag may come before its command.
type section struct {
	title string
	flags []cli.Flag
}

func toggle(name, usage string, aliases ...string) cli.Flag {
	return &cli.BoolFlag{Name: name, Usage: usage, Aliases: aliases, Hidden: usage == ""}
}

func value(name, usage string, aliases ...string) cli.Flag {
	return &cli.StringFlag{Name: name, Usage: usage, Aliases: aliases, Hidden: usage == ""}
}

func repeatable(name, usage string, aliases ...string) cli.Flag {
	return &cli.StringSliceFlag{Name: name, Usage: usage, Aliases: aliases, KeepSpace: true}
}

func own(flags ...cli.Flag) section { return section{"Flags", flags} }

func inventoryFlags() section {
	return section{"Inventory", []cli.Flag{
		repeatable("inventory", "read hosts from `PATH`; repeatable (default: $SPRAY_INVENTORY, else hosts.yaml, hosts.yml, hosts.ini or inventory.ini here, else that of ansible.cfg)", "i", "inventory-file"),
		repeatable("extra-vars", "set `VARS` above the inventory's: \"k=v k2=v2\", JSON or @file; repeatable", "e", "extra-var"),
		toggle("ask-vault-pass", "ask for the Ansible Vault password", "J", "ask-vault-password"),
		value("vault-password-file", "take the vault password from `FILE`, which may be a program", "vault-pass-file"),
		value("vault-id", "the vault password's `SOURCE`: [label@]file or [label@]prompt"),
	}}
}

func userFlag() cli.Flag { return value("user", "log in as `USER`", "u") }
func keyFlag() cli.Flag  { return value("private-key", "log in with the key in `FILE`", "key-file") }

func connectionFlags() section {
	return section{"Connection (the inventory's ansible_* variables win)", []cli.Flag{
		userFlag(),
		keyFlag(),
		toggle("ask-pass", "ask for the SSH password", "k"),
		toggle("ask-become-pass", "ask for the sudo password", "K", "ask-become-password"),
		value("connection-password-file", "take the SSH password from `FILE`", "conn-pass-file"),
		value("become-password-file", "take the sudo password from `FILE`", "become-pass-file"),
		value("ssh-common-args", "OpenSSH `OPTIONS`, such as '-o ProxyJump=bastion'"),
		value("ssh-extra-args", ""),
		value("timeout", "give up connecting after `SECONDS` (default: 10)", "T"),
		value("forks", fmt.Sprintf("work on at most `N` hosts at once (default: %d)", engine.DefaultForks), "f"),
		// Ansible needs these; spray does what they ask for anyway.
		toggle("become", "", "b"),
		value("become-user", ""),
		value("become-method", ""),
		value("connection", "", "c"),
		toggle("flush-cache", ""),
	}}
}

// unlisted takes a section's flags without advertising them, so that one command line fits all commands.
func unlisted(sections ...section) section {
	var all section
	for _, s := range sections {
		all.flags = append(all.flags, s.flags...)
	}
	return all
}

func limitFlag() cli.Flag {
	return value("limit", "only the hosts that match the Ansible `PATTERN`", "l")
}

func changeFlags() section {
	return section{"Changes", []cli.Flag{
		toggle("dry-run", "print each change with its diff, and make none (also --check)", "C", "check"),
		toggle("exit-code", "with --dry-run, exit with 3 if anything would change"),
		value("save-plan", "with --dry-run, also write what would change to `FILE`"),
		value("plan", "apply the saved plan in `FILE` without asking, and refuse if the run would now differ"),
		toggle("yes", "do not ask for confirmation", "y"),
		limitFlag(),
		repeatable("tags", "only the steps with these `TAGS`, and what they need", "t", "tag"),
		repeatable("skip-tags", "leave out the steps with these `TAGS`", "skip-tag"),
		repeatable("skip-gate", "pass the gate `NAME` although it fails; repeatable"),
		toggle("diff", "", "D"),
		toggle("force-handlers", ""),
	}}
}

func outputFlags() section {
	return section{"Output", []cli.Flag{
		value("output", "print in `FORMAT`: text or json", "o"),
		toggle("verbose", "say more; up to -vvv", "v"),
		helpFlag(),
	}}
}

func helpFlag() cli.Flag { return toggle("help", "show this help", "h") }

// foreignFlags are those that people bring from elsewhere, with what to do instead.
var foreignFlags = map[string]string{
	"syntax-check":  "run `spray check`",
	"list-hosts":    "run `spray inventory --graph`",
	"list-tasks":    "--dry-run lists what would change",
	"list-tags":     "an unknown tag is refused with a list of the command's tags",
	"start-at-task": "run the same command again: it repeats nothing that is done",
	"step":          "--dry-run shows each change before you make it",
	"sudo":          "spray uses sudo whenever the login is not root",
	"ask-sudo-pass": "use -K",
	"module-name":   "`spray exec PATTERN -- COMMAND` runs a command",
	"m":             "`spray exec PATTERN -- COMMAND` runs a command",
	"json":          "use -o json",
	"serial":        "use -e serial=N",
	"kube-version":  "use -e kube_version=V, or `spray upgrade --to V`",
}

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

	var tagsErr, skipTagsErr, gatesErr, forksErr, timeoutErr error
	o.tags, tagsErr = commaList(flags, "tags")
	o.skipTags, skipTagsErr = commaList(flags, "skip-tags")
	o.skipGates, gatesErr = commaList(flags, "skip-gate")
	o.forks, forksErr = positive(flags, "forks", engine.DefaultForks)
	o.timeout, timeoutErr = duration(flags, "timeout")
	errs := []error{tagsErr, skipTagsErr, gatesErr, forksErr, timeoutErr,
		oneOf(flags, "output", "give text or json", "text", "json"),
		oneOf(flags, "become-user", "spray works as root", "root"),
		oneOf(flags, "become-method", "spray becomes root with sudo", "sudo"),
		oneOf(flags, "connection", "spray connects over SSH; for this machine, set ansible_connection=local on its host", "ssh", "smart", "paramiko"),
	}
	if o.exitCode && !o.dryRun {
		errs = append(errs, usagef("--exit-code needs --dry-run"))
	}
	if flags.IsSet("limit") && strings.Trim(flags.String("limit"), " ,:") == "" {
		// An unset shell variable must not widen a run to every host.
		errs = append(errs, usagef("--limit is empty; name hosts, or leave it out"))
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
	d, ok := vars.ParseDuration(flags.String(name))
	if !ok {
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
