package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/playbooks/backups"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
)

var (
	gateHash       = graph.NewGate("snapshot-hash")
	gateOrigin     = graph.NewGate("snapshot-origin")
	gateEncryption = graph.NewGate("snapshot-encryption")
)

// Restore brings the cluster back to a backup, or to a plain snapshot. dead are hosts that the operator has made sure are off.
func Restore(ctx context.Context, s *run.Session, source backups.Source, dead []string) (*engine.Recap, error) {
	from, err := backups.Open(ctx, s, source)
	if err != nil {
		return &engine.Recap{DryRun: s.DryRun}, err
	}
	defer from.Close()
	file := source.Name()
	if !from.Hashed && !s.Skips(gateHash) {
		return &engine.Recap{DryRun: s.DryRun}, spec.Usage(fmt.Errorf("%s does not end with a hash: it is cut short, or a copy of a member's own database, "+
			"in which damage can go unseen (to go on regardless: --skip-gate %s)", file, gateHash))
	}
	return runRecovery(ctx, s, "etcd restore", recovery{dead: dead, from: from, encryption: from.Encryption}, func(ctx context.Context, v *recovery) error {
		c, err := v.restoreSpec(ctx, file)
		if err != nil {
			return err
		}
		return v.restore(ctx, c, func() (*backup.Snapshot, error) { return from.Snapshot, nil }, run.DescribeBackup(file, from)+".", "Restoring it undoes every change to the cluster since then.")
	})
}

// restore asks, builds the new data from a snapshot, stops the cluster, and puts the data in place. It gets the snapshot as late as it can.
func (v *recovery) restore(ctx context.Context, c *spec.Cluster, get func() (*backup.Snapshot, error), what ...string) error {
	rebuild := v.rebuild(c)
	seed, err := v.chooseSeed(ctx, c, rebuild)
	if err != nil {
		return err
	}
	if err := v.prepare(ctx, c, what...); err != nil {
		return err
	}
	snapshot, err := get()
	if err != nil {
		return err
	}
	var built etcd.Built
	if err := v.buildData(ctx, seed, rebuild.Upload(seed, snapshot.Reader, snapshot.Hashed, &built), &built); err != nil {
		return err
	}
	if err := v.halt(ctx, c); err != nil {
		return err
	}
	return v.replace(ctx, c, rebuild, seed)
}

// restoreSpec checks that the backup suits the hosts, and returns the spec that runs it.
func (v *recovery) restoreSpec(ctx context.Context, file string) (*spec.Cluster, error) {
	from := v.from
	if err := errors.Join(v.checkOrigin(), v.checkEncryption(ctx)); err != nil {
		return nil, spec.Usage(fmt.Errorf("%s: %w", file, err))
	}
	// What the data was written for must not change, whatever the hosts run now.
	s := &v.record.Settings
	s.Name, s.DNSDomain = cmp.Or(from.Name, s.Name), cmp.Or(from.DNSDomain, s.DNSDomain)
	s.Services, s.Pods = cmp.Or(from.Services, s.Services), cmp.Or(from.Pods, s.Pods)
	if from.Services.IsValid() {
		s.SecondServices, s.SecondPods = from.SecondServices, from.SecondPods
	}
	c, err := v.firstSpec(from.Kubernetes)
	if err != nil {
		return nil, err
	}
	for _, h := range c.EtcdHosts() {
		const growth = 16 << 20 // the file grows by this much at its first write
		if err := etcd.CheckQuota(h, from.Size+growth); err != nil {
			return nil, spec.Usage(err)
		}
	}
	older := func(a, b release.Version) bool { return !a.AtLeast(b.Major, b.Minor) }
	switch kubernetes := v.record.Kubernetes; {
	case older(kubernetes, from.Kubernetes):
		return nil, spec.Usage(fmt.Errorf("%s is of Kubernetes %s, and %s may not read its objects; upgrade the cluster first, or restore onto blank hosts with `kube_version: %s`",
			file, from.Kubernetes, kubernetes, from.Kubernetes.Bare()))
	case older(v.record.Etcd, from.Etcd):
		return nil, spec.Usage(fmt.Errorf("%s is of etcd %s, which %s cannot read; upgrade the cluster first, or restore onto blank hosts with an etcd_version of that line",
			file, from.Etcd.Line(), v.record.Etcd.Bare()))
	case !from.Kubernetes.IsZero() && !kubernetes.SameLine(from.Kubernetes):
		v.Warn(fmt.Sprintf("%s is of Kubernetes %s, and will run under %s: a restore downgrades no host", file, from.Kubernetes, kubernetes))
	}
	return c, nil
}

// checkOrigin refuses a snapshot that was written under another CA.
func (v *recovery) checkOrigin() error {
	if v.Skips(gateOrigin) {
		return nil
	}
	if !v.from.HasObjects {
		return fmt.Errorf("it holds no Kubernetes cluster (to go on regardless: --skip-gate %s)", gateOrigin)
	}
	if pki.ShareKey(v.from.CAs, pki.Bundle(v.Survey.Keys.Cluster.Cert, v.Survey.Retired)) {
		return nil
	}
	// A backup that has the keys has been compared by them.
	if len(pki.KeyIDs(v.from.CAs)) == 0 || len(v.from.Keys.Cluster.Cert) > 0 {
		return nil
	}
	return fmt.Errorf("it is of a cluster with another CA, whose service account tokens will not work here (to go on regardless: --skip-gate %s)", gateOrigin)
}

// checkEncryption refuses a snapshot whose objects are encrypted with a key that neither the backup nor a control plane has.
func (v *recovery) checkEncryption(ctx context.Context) (err error) {
	configuration := v.from.Encryption
	if configuration == nil {
		configuration, err = controlplane.EncryptionFor(ctx, v.State, v.from.Snapshot)
	}
	if lacking := v.from.Undecryptable(configuration); err == nil && len(lacking) > 0 && !v.Skips(gateEncryption) {
		return fmt.Errorf("its objects are encrypted with %s, which neither it nor a control plane has; put that cluster's %s in a control plane's certificate directory "+
			"(if your own encryption-provider-config has the key: --skip-gate %s)", strings.Join(lacking, ", "), backup.EncryptionName, gateEncryption)
	}
	return err
}

// chooseSeed picks the first etcd host that has room.
func (v *recovery) chooseSeed(ctx context.Context, c *spec.Cluster, rebuild etcd.Rebuild) (*spec.Host, error) {
	var problems []error
	for _, h := range c.EtcdHosts() {
		err := rebuild.Room(ctx, v.Survey.Host(h.Name).Target, h, v.from.Size)
		if err == nil {
			return h, nil
		}
		problems = append(problems, err)
	}
	return nil, errors.Join(problems...)
}
