package cli

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/internal/ansiblecfg"
	"github.com/spray/spray/internal/spec"
)

// configure reads ansible.cfg and Ansible's environment, once. Flags beat both.
func (c *call) configure() error {
	if c.config != nil {
		return nil
	}
	config, err := ansiblecfg.Load()
	if err != nil {
		return spec.Usage(err)
	}
	if c.config = config; config.File != "" && c.verbosity > 0 {
		c.ui.Info("Using " + config.File + ".")
	}
	c.warn(config.Warnings...)
	if !c.flags.IsSet("forks") {
		c.forks = cmp.Or(config.Forks, c.forks)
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
func (c *call) sources() ([]string, error) {
	if err := c.configure(); err != nil {
		return nil, err
	}
	if len(c.inventories) > 0 {
		return c.inventories, nil
	}
	if path := os.Getenv(inventoryVariable); path != "" {
		return []string{path}, nil
	}
	configured, local := c.config.Inventory, defaultInventory()
	if local != "" && !slices.ContainsFunc(configured, func(path string) bool { return sameFile(path, local) || sameFile(path, ".") }) {
		// What `spray init` has written must not give way to hosts that Ansible manages for another purpose.
		if inGeneralFile := c.config.General && strings.HasPrefix(c.config.InventoryOrigin, c.config.File); configured != nil && !inGeneralFile {
			c.warn(fmt.Sprintf("%s: spray reads %s, which is in this directory, and not %s; choose one with -i", c.config.InventoryOrigin, local, strings.Join(configured, ", ")))
		}
		return []string{local}, nil
	}
	for _, path := range configured {
		if _, err := os.Stat(path); err != nil {
			return nil, usagef("%s: the inventory cannot be read: %w; correct it, or name another with -i", c.config.InventoryOrigin, err)
		}
	}
	return configured, nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return errA == nil && errB == nil && os.SameFile(infoA, infoB)
}

// identity returns the part of the login that needs no question.
func (c *call) identity() spec.CommandLine {
	config := cmp.Or(c.config, &ansiblecfg.Config{})
	configured := map[string][]string{"ansible_ssh_args": config.SSHArgs}
	if !c.flags.IsSet("ssh-common-args") {
		configured["ansible_ssh_common_args"] = config.SSHCommonArgs
	}
	if !c.flags.IsSet("ssh-extra-args") {
		configured["ansible_ssh_extra_args"] = config.SSHExtraArgs
	}
	if config.Port != 0 {
		configured[""] = []string{"-p", strconv.Itoa(config.Port)}
	}
	if config.TimeoutSeconds != 0 {
		configured[""] = append(configured[""], "-o", "ConnectTimeout="+strconv.Itoa(config.TimeoutSeconds))
	}
	return spec.CommandLine{
		User:    cmp.Or(c.flags.String("user"), config.User),
		KeyFile: cmp.Or(c.flags.String("private-key"), config.KeyFile),

		SSHCommonArgs: c.flags.String("ssh-common-args"), SSHExtraArgs: c.flags.String("ssh-extra-args"), Configured: configured,
	}
}
