package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/starter"
)

func (c *call) init() error {
	planes, err := positive(c.flags, "control-planes", 0)
	if err != nil {
		return err
	}
	key := c.flags.String("private-key")
	if key != "" && !strings.HasPrefix(key, "~") {
		// The inventory will be used from other directories.
		if key, err = filepath.Abs(key); err != nil {
			return err
		}
	}
	inv, err := starter.New(c.args, starter.Options{ControlPlanes: planes, User: c.flags.String("user"), KeyFile: key})
	if err != nil {
		return spec.Usage(err)
	}
	path := defaultInventories[0]
	switch {
	case len(c.inventories) > 1:
		return usagef("init writes one file, so give -i once")
	case len(c.inventories) == 1:
		path = c.inventories[0]
	default:
		if existing := defaultInventory(); existing != "" {
			// A new hosts.yaml would take the place of any of them.
			return usagef("%s exists; move it, or name a new file with -i", existing)
		}
	}
	if path == "-" {
		_, err := c.stdout.Write(inv.YAML())
		return err
	}
	if err := createFile(path, inv.YAML()); err != nil {
		return err
	}
	if c.json {
		return c.document(struct {
			File          string   `json:"file"`
			ControlPlanes []string `json:"control_planes"`
			Etcd          []string `json:"etcd"`
			Workers       []string `json:"workers"`
		}{path, inv.ControlPlanes, inv.Etcd, inv.Workers})
	}
	c.ui.Info("Wrote " + path + ".")
	if err := prose.Table(c.stdout, nil, roleRows(inv.ControlPlanes, inv.Etcd, inv.Workers)); err != nil {
		return err
	}
	again := "spray cluster"
	if len(c.inventories) > 0 || os.Getenv(inventoryVariable) != "" {
		again += " -i " + engine.Quote(path)
	}
	c.ui.Info(fmt.Sprintf("\nSee what an install would do, and then install:\n  %s --dry-run\n  %[1]s", again))
	return nil
}

func roleRows(controlPlanes, etcd, workers []string) [][]string {
	return [][]string{{"Control planes:", abridge(controlPlanes)}, {"etcd:", abridge(etcd)}, {"Workers:", abridge(workers)}}
}

func abridge(names []string) string {
	return cmp.Or(prose.Some(names, 5), "none")
}

func createFile(path string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return usagef("%s exists; move it, or name a new file with -i", path)
	}
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path))
	}
	return nil
}
