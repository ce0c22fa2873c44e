package recovery

import (
	"context"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/restore"
)

// Recover restarts an etcd that has lost its quorum from the newest data on its hosts. dead are hosts that the
// operator has made sure are off. from, if set, names data that was set aside, which then replaces the cluster's.
func Recover(ctx context.Context, s *run.Session, dead []string, from string) (*engine.Recap, error) {
	return runRecovery(ctx, s, "etcd recover", restore.Attempt{Dead: dead, Aside: from}, func(ctx context.Context, v *recovery) error {
		c, err := v.attempt.FirstSpec(release.Version{})
		if err != nil {
			return err
		}
		rebuild := v.attempt.Rebuild(c)
		survivors, err := v.attempt.Survivors(ctx, c, rebuild)
		if err != nil {
			return err
		}
		if err := v.prepare(ctx, c, v.attempt.DescribeRecovery(c, survivors)...); err != nil {
			return err
		}
		// Data that is in use can be read only when its member has stopped. Any other is tried out before anything stops.
		if v.attempt.Aside == "" {
			if err := v.halt(ctx, c); err != nil {
				return err
			}
		}
		if err := v.Execute(ctx, restore.Salvage(rebuild, survivors), v.Options()); err != nil {
			return err
		}
		newest, err := v.attempt.ChooseSurvivor(survivors)
		if err != nil {
			return err
		}
		if v.attempt.Encryption, err = v.attempt.EncryptionOf(ctx, newest); err != nil {
			return err
		}
		var built etcd.Built
		if err := v.buildData(ctx, newest.Host, rebuild.From(newest, &built), &built); err != nil {
			return err
		}
		if v.attempt.Aside != "" {
			if err := v.halt(ctx, c); err != nil {
				return err
			}
		}
		return v.Execute(ctx, v.attempt.Replace(c, rebuild, newest.Host), v.Options())
	})
}
