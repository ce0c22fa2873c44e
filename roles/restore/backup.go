package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
)

var (
	gateOrigin     = graph.NewGate("snapshot-origin")
	gateEncryption = graph.NewGate("snapshot-encryption")
)

// RestoreSpec checks that the backup suits the hosts, and returns the spec that runs it.
func (a *Attempt) RestoreSpec(ctx context.Context, file string) (*spec.Cluster, error) {
	from := a.Backup
	if err := errors.Join(a.checkOrigin(), a.checkEncryption(ctx)); err != nil {
		return nil, spec.Usage(fmt.Errorf("%s: %w", file, err))
	}
	// What the data was written for must not change, whatever the hosts run now.
	s := &a.Record.Settings
	s.Name, s.DNSDomain = cmp.Or(from.Name, s.Name), cmp.Or(from.DNSDomain, s.DNSDomain)
	s.Services, s.Pods = cmp.Or(from.Services, s.Services), cmp.Or(from.Pods, s.Pods)
	if from.Services.IsValid() {
		s.SecondServices, s.SecondPods = from.SecondServices, from.SecondPods
	}
	c, err := a.FirstSpec(from.Kubernetes)
	if err != nil {
		return nil, err
	}
	for _, h := range c.EtcdHosts() {
		const growth = 16 << 20 // the file grows by this much at its first write
		if err := etcd.CheckQuota(h, from.Size+growth); err != nil {
			return nil, spec.Usage(err)
		}
	}
	older := func(x, y release.Version) bool { return !x.AtLeast(y.Major, y.Minor) }
	switch kubernetes := a.Record.Kubernetes; {
	case older(kubernetes, from.Kubernetes):
		return nil, spec.Usage(fmt.Errorf("%s is of Kubernetes %s, and %s may not read its objects; upgrade the cluster first, or restore onto blank hosts with `kube_version: %s`",
			file, from.Kubernetes, kubernetes, from.Kubernetes.Bare()))
	case older(a.Record.Etcd, from.Etcd):
		return nil, spec.Usage(fmt.Errorf("%s is of etcd %s, which %s cannot read; upgrade the cluster first, or restore onto blank hosts with an etcd_version of that line",
			file, from.Etcd.Line(), a.Record.Etcd.Bare()))
	case !from.Kubernetes.IsZero() && !kubernetes.SameLine(from.Kubernetes):
		a.Warn(fmt.Sprintf("%s is of Kubernetes %s, and will run under %s: a restore downgrades no host", file, from.Kubernetes, kubernetes))
	}
	return c, nil
}

// checkOrigin refuses a snapshot that was written under another CA.
func (a *Attempt) checkOrigin() error {
	if a.Skips(gateOrigin) {
		return nil
	}
	if !a.Backup.HasObjects {
		return fmt.Errorf("it holds no Kubernetes cluster (to go on regardless: --skip-gate %s)", gateOrigin)
	}
	if pki.ShareKey(a.Backup.CAs, pki.Bundle(a.Survey.Keys.Cluster.Cert, a.Survey.Retired)) {
		return nil
	}
	// A backup that has the keys has been compared by them.
	if len(pki.KeyIDs(a.Backup.CAs)) == 0 || len(a.Backup.Keys.Cluster.Cert) > 0 {
		return nil
	}
	return fmt.Errorf("it is of a cluster with another CA, whose service account tokens will not work here (to go on regardless: --skip-gate %s)", gateOrigin)
}

// checkEncryption refuses a snapshot whose objects are encrypted with a key that neither the backup nor a control plane has.
func (a *Attempt) checkEncryption(ctx context.Context) (err error) {
	configuration := a.Backup.Encryption
	if configuration == nil {
		configuration, err = controlplane.EncryptionFor(ctx, a.State, a.Backup.Snapshot)
	}
	if lacking := a.Backup.Undecryptable(configuration); err == nil && len(lacking) > 0 && !a.Skips(gateEncryption) {
		return fmt.Errorf("its objects are encrypted with %s, which neither it nor a control plane has; put that cluster's %s in a control plane's certificate directory "+
			"(if your own encryption-provider-config has the key: --skip-gate %s)", strings.Join(lacking, ", "), backup.EncryptionName, gateEncryption)
	}
	return err
}

// ChooseSeed picks the first etcd host that has room.
func (a *Attempt) ChooseSeed(ctx context.Context, c *spec.Cluster, rebuild etcd.Rebuild) (*spec.Host, error) {
	var problems []error
	for _, h := range c.EtcdHosts() {
		err := rebuild.Room(ctx, a.Survey.Host(h.Name).Target, h, a.Backup.Size)
		if err == nil {
			return h, nil
		}
		problems = append(problems, err)
	}
	return nil, errors.Join(problems...)
}
