package playbooks

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"regexp"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/internal/cluster"
	"github.com/spray/spray/internal/roles/containerd"
	"github.com/spray/spray/internal/roles/kubelet"
	"github.com/spray/spray/internal/spec"
)

// fixed is a setting that a host's pods or data depend on.
type fixed struct{ name, has, wanted string }

// checkFixed refuses to change such a setting on the hosts that check holds for.
func (r *run) checkFixed(ctx context.Context, c *spec.Cluster, check func(*spec.Host) bool) error {
	if c.ControlPlane.Cloud.Fault != nil {
		return c.ControlPlane.Cloud.Fault
	}
	hosts := surveyed(c.Hosts)
	settings := make([][]fixed, len(hosts))
	var g errgroup.Group
	g.SetLimit(r.Forks)
	for i, h := range hosts {
		if r.selects(h.Name) && check(h) {
			g.Go(func() error {
				// A host that has gone since the survey fails its own steps.
				settings[i], _ = readFixed(ctx, r.survey.Host(h.Name), h)
				return nil
			})
		}
	}
	_ = g.Wait() // none fails
	var order []fixed
	where := map[fixed][]string{}
	for i, h := range hosts {
		for _, s := range settings[i] {
			if s.has != "" && s.has != s.wanted {
				if where[s] = append(where[s], h.Name); len(where[s]) == 1 {
					order = append(order, s)
				}
			}
		}
	}
	var problems []error
	for _, s := range order {
		problems = append(problems, fmt.Errorf("%s cannot change on %s, where it is %s while the inventory has %s; "+
			"set it to %[3]s, or take each host out with `spray remove-node` and add it again with `spray scale`", s.name, strings.Join(where[s], ", "), s.has, s.wanted))
	}
	if len(problems) > 0 {
		return UsageError{errors.Join(problems...)}
	}
	return ctx.Err()
}

var etcdDataSetting = regexp.MustCompile(`(?m)(?:^ETCD_DATA_DIR=|--data-dir=)"?([^"\s]+)`)

func readFixed(ctx context.Context, has *cluster.Host, h *spec.Host) (all []fixed, err error) {
	// In another directory, a member would pass for one that has lost its data.
	if h.EtcdMember && !has.EtcdData {
		manifest := cluster.ManifestFile(h.Paths, "etcd")
		files, err := has.Target.Read(ctx, cluster.EtcdEnvFile, manifest)
		if err != nil {
			return nil, err
		}
		if found := etcdDataSetting.FindStringSubmatch(string(files[cluster.EtcdEnvFile].Content) + string(files[manifest].Content)); found != nil {
			all = append(all, fixed{"etcd_data_dir", path.Clean(found[1]), h.Paths.EtcdData})
		}
	}
	if !has.Joined || !h.IsNode() {
		return all, nil
	}
	var root, state, snapshotter string
	var stored kubelet.Settings
	var g errgroup.Group
	g.Go(func() (err error) { root, state, snapshotter, err = containerd.Stored(ctx, has.Target); return err })
	g.Go(func() (err error) { stored, _, err = kubelet.Stored(ctx, has.Target, h.Paths); return err })
	if err := g.Wait(); err != nil {
		return nil, err
	}
	if !h.Runtime.Foreign() {
		all = append(all, fixed{"containerd_snapshotter", snapshotter, h.Containerd.Snapshotter},
			fixed{"containerd_storage_dir", strings.TrimSuffix(root, "/"), h.Paths.ContainerdRoot},
			fixed{"containerd_state_dir", strings.TrimSuffix(state, "/"), h.Paths.ContainerdState})
	}
	return append(all, fixedOfKubelet(stored, kubelet.Wanted(h))...), nil
}

func fixedOfKubelet(has, want kubelet.Settings) (all []fixed) {
	for _, f := range []struct{ name, field, standard string }{
		{"the kubelet's cgroupRoot", "cgroupRoot", "/"},
		{"the kubelet's cgroupsPerQOS", "cgroupsPerQOS", "true"},
	} {
		value := func(s kubelet.Settings) string {
			return cmp.Or(strings.Trim(string(s.InForce[f.field]), `"`), f.standard)
		}
		if len(has.InForce) > 0 {
			all = append(all, fixed{f.name, value(has), value(want)})
		}
	}
	provider := func(s kubelet.Settings) (name string) {
		for _, flag := range s.Flags {
			if value, ok := strings.CutPrefix(flag, "--cloud-provider="); ok {
				name = value
			}
		}
		return name
	}
	// An in-tree provider's volumes and balancers can only be handed to the external one.
	if old, now := provider(has), provider(want); old != "external" && now != "external" {
		all = append(all, fixed{"cloud_provider", old, cmp.Or(now, "none")})
	}
	return all
}
