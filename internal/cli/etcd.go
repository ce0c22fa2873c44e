package cli

import (
	"context"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/playbooks"
	"github.com/spray/spray/playbooks/recovery"
)

func etcdCommands() []*command {
	dead := repeatable("dead", "go on without these `HOSTS`, which cannot be reached, and which you have made sure are off")
	return []*command{{
		name: "etcd backup", args: "FILE", minArgs: 1, maxArgs: 1, summary: "Save etcd's data, and the keys that it needs, in one file",
		about: "The file is verified, has mode 0600, and gives full control of the cluster. No host is changed or locked. " +
			"It replaces only an earlier backup of the same cluster.",
		examples: []string{"spray etcd backup prod.tar.gz"},
		uses:     spec.ForSurvey, reaches: coreHosts,
		sections: asking(own(toggle("dry-run", "only check that a backup can be taken", "C", "check"))), isRun: true, run: (*call).etcdBackup,
	}, {
		name: "etcd restore", args: "FILE", minArgs: 1, maxArgs: 1, summary: "Bring the cluster back to a backup, on its hosts or on blank ones",
		about: "FILE is from `spray etcd backup` or `etcdctl snapshot save`. It is verified, and tried out, before anything is stopped. " +
			"The data that it replaces is set aside. After an interruption, run the same command again.",
		examples: []string{"spray etcd restore prod.tar.gz", "spray etcd restore snapshot.db --dead cp3"},
		uses:     spec.ForEtcd, reaches: limitedHosts,
		sections: installing(own(dead)), isRun: true, run: (*call).etcdRestore,
	}, {
		name: "etcd recover", summary: "Restart etcd from its newest survivor, after a loss of quorum",
		about: "It refuses while there is a quorum. Members that have lost their data, or their whole disk, join again. " +
			"With --from it brings back data that was set aside, with or without a quorum. After an interruption, run the same command again.",
		examples: []string{"spray etcd recover", "spray etcd recover --dead cp2,cp3", "spray etcd recover --from member.aside-20260102T030405.000Z"},
		uses:     spec.ForEtcd, reaches: limitedHosts,
		sections: installing(own(dead, value("from", "go back to the data that is set aside in etcd's directory under this `NAME`"))), isRun: true, run: (*call).etcdRecover,
	}}
}

func (c *call) etcdBackup() error {
	if c.args[0] == "-" {
		return usagef("a backup is read back before it gets its name, so it cannot go to standard output; name a file")
	}
	return c.play(func(ctx context.Context, s *run.Session) (*engine.Recap, error) {
		return playbooks.Backup(ctx, s, c.args[0])
	})
}

func (c *call) etcdRestore() error {
	return c.playWithout(func(ctx context.Context, s *run.Session, dead []string) (*engine.Recap, error) {
		return recovery.Restore(ctx, s, c.args[0], dead)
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
