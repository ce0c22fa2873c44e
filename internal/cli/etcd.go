package cli

import (
	"context"
	"errors"
	"os"
	"slices"

	"golang.org/x/term"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/localfile"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/playbooks"
	"github.com/spray/spray/playbooks/backups"
	"github.com/spray/spray/playbooks/recovery"
)

func (c *call) etcdBackup() error {
	if c.args[0] == "-" && term.IsTerminal(int(os.Stdout.Fd())) {
		return usagef("standard output is a terminal; pipe the backup into a command, or name a file")
	}
	return c.play(func(ctx context.Context, s *run.Session) (*engine.Recap, error) {
		return backups.Take(ctx, s, backups.Request{To: c.args[0], Stdout: os.Stdout, Overwrite: c.flags.Bool("overwrite")})
	})
}

// backupSource returns the backup that the first argument names, with the keys of --identity.
func (c *call) backupSource() (backups.Source, error) {
	source := backups.Source{From: c.args[0], Stdin: os.Stdin}
	if source.From == "-" && term.IsTerminal(int(os.Stdin.Fd())) {
		return source, usagef("standard input is a terminal; pipe the backup into spray, or name a file")
	}
	for _, file := range c.flags.StringSlice("identity") {
		keys, err := backup.ReadKeys(localfile.ExpandHome(file), func() ([]byte, error) { return c.passphrase(file) })
		if err != nil {
			return source, usagef("--identity: %w", err)
		}
		source.Keys = append(source.Keys, keys...)
	}
	return source, nil
}

func (c *call) etcdVerify() error {
	source, err := c.backupSource()
	if err != nil {
		return err
	}
	return c.play(func(ctx context.Context, s *run.Session) (*engine.Recap, error) {
		return backups.Verify(ctx, s, source)
	})
}

func (c *call) etcdBackups() error {
	session, _, err := c.session()
	if err != nil {
		return err
	}
	listing, err := backups.List(c.gentle, session, append(c.args, "")[0])
	if err != nil {
		return err
	}
	if len(listing.Problems) > 0 {
		err = errors.New("the list is not complete")
	}
	return errors.Join(c.answer(listing, listing.Write), err)
}

func (c *call) etcdStatus() error {
	session, _, err := c.session()
	if err != nil {
		return err
	}
	report, err := playbooks.EtcdStatus(c.gentle, session)
	if err != nil {
		return err
	}
	if !report.Healthy {
		err = errors.New("etcd is not healthy")
	}
	return errors.Join(c.report(report, report.Write), err)
}

func (c *call) etcdDefrag() error { return c.play(playbooks.Defragment) }

func (c *call) etcdRestore() error {
	source, err := c.backupSource()
	if err != nil {
		return err
	}
	return c.playWithout(func(ctx context.Context, s *run.Session, dead []string) (*engine.Recap, error) {
		return recovery.Restore(ctx, s, source, dead)
	})
}

func (c *call) etcdRecover() error {
	if c.flags.IsSet("from") && c.flags.String("from") == "" {
		return usagef("--from needs the name of data that was set aside")
	}
	return c.playWithout(func(ctx context.Context, s *run.Session, dead []string) (*engine.Recap, error) {
		return recovery.Recover(ctx, s, dead, c.flags.String("from"))
	})
}

// playWithout runs a playbook that takes --dead.
func (c *call) playWithout(command func(context.Context, *run.Session, []string) (*engine.Recap, error)) error {
	dead, err := commaList(c.flags, "dead")
	if err != nil {
		return err
	}
	return c.play(func(ctx context.Context, s *run.Session) (*engine.Recap, error) {
		return command(ctx, s, slices.Compact(slices.Sorted(slices.Values(dead))))
	})
}
