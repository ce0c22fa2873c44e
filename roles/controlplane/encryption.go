package controlplane

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/controlplane/encryption"
)

// Encryption is a cluster's encryption at rest. It reads all control planes when the first step needs it.
type Encryption struct {
	Want EncryptionSettings
	// Hosts are the control planes that answer. Absent names the others, which may hold a key or lack one.
	Hosts  []*survey.Host
	Absent []string
	// MayTurnOn says whether the graph rolls every API server. Any other only keeps and spreads what there is.
	MayTurnOn bool
	Hide      func(secret string)

	mu   sync.Mutex
	plan *encryption.Plan
}

func encryptionFile(p layout.Paths) string { return path.Join(p.Certs, encryption.FileName) }

func (e *Encryption) decide(ctx context.Context) (*encryption.Plan, error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.Want.Own {
		return &encryption.Plan{}, nil
	}
	if e.plan != nil {
		return e.plan, nil
	}
	hosts := make([]encryption.Host, len(e.Hosts))
	var g errgroup.Group
	for i, h := range e.Hosts {
		g.Go(func() (err error) { hosts[i], err = readEncryption(ctx, h); return err })
	}
	if err := g.Wait(); err != nil {
		return nil, err
	}
	want := e.Want.Request
	want.On = want.On && e.MayTurnOn && len(e.Absent) == 0
	plan, err := encryption.Decide(want, hosts)
	if err != nil {
		return nil, err
	}
	for _, secret := range plan.Secrets {
		e.Hide(secret)
	}
	e.plan = plan
	return plan, nil
}

func readEncryption(ctx context.Context, h *survey.Host) (encryption.Host, error) {
	file, manifest := encryptionFile(h.Paths), layout.ManifestFile(h.Paths, release.APIServer)
	files, err := h.Target.Read(ctx, file, manifest, steps.LastGood(manifest))
	has := encryption.Host{Name: h.Name, File: files[file].Content}
	if err != nil {
		return has, err
	}
	if files[file].Link != "" {
		return has, fmt.Errorf("%s on %s is a link; put the file itself there", file, h.Name)
	}
	// The last good manifest counts, too, while a change of it is unconfirmed.
	for _, name := range []string{steps.LastGood(manifest), manifest} {
		var pod corev1.Pod
		if yaml.Unmarshal(files[name].Content, &pod) == nil && len(pod.Spec.Containers) > 0 {
			has.Serves, has.Uses = true, configuredFile(pod.Spec)
		}
	}
	if has.Uses != "" && has.Uses != file {
		files, err = h.Target.Read(ctx, has.Uses)
	}
	has.Used = files[has.Uses].Content
	return has, err
}

// configuredFile returns the host's path of the encryption configuration that a pod names.
func configuredFile(pod corev1.PodSpec) (file string) {
	container := pod.Containers[0]
	for _, arg := range slices.Concat(container.Command, container.Args) {
		if _, value, found := strings.Cut(arg, EncryptionFlag+"="); found {
			file = value
		}
	}
	for _, mount := range container.VolumeMounts {
		i := slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name && v.HostPath != nil })
		if rest, inside := strings.CutPrefix(file+"/", path.Clean(mount.MountPath)+"/"); inside && i >= 0 {
			return path.Join(pod.Volumes[i].HostPath.Path, rest)
		}
	}
	return file
}

// added returns c with the API server's flag, if the cluster encrypts.
func (e *Encryption) added(ctx context.Context, c *spec.Cluster) (*spec.Cluster, error) {
	plan, err := e.decide(ctx)
	if err != nil || len(plan.First) == 0 {
		return c, err
	}
	with := *c
	Of(&with).APIServer.Args = maps.Clone(Of(c).APIServer.Args)
	Of(&with).APIServer.Args[Of(c).Encryption.Flag] = encryptionFile(c.Paths)
	return &with, nil
}

// first returns the file that h's API server may start with at any time.
func (e *Encryption) first(ctx context.Context, h *spec.Host) (steps.Files, error) {
	plan, err := e.decide(ctx)
	if err != nil || plan.First[h.Name] == nil {
		return nil, err
	}
	return steps.Files{{Path: encryptionFile(h.Paths), Content: plan.First[h.Name], Secret: true, Lasting: true}}, nil
}

// stored gives the keys to a host that has none. In a new cluster all have them before any API server starts.
func (e *Encryption) stored(h *spec.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		files, err := e.first(ctx, h)
		if len(files) == 0 {
			return nil, err
		}
		if found, err := host.Stat(ctx, files[0].Path); err != nil || len(found) > 0 {
			return nil, err
		}
		return files.Plan(ctx, host)
	})
}

// Encrypting returns the steps that have h's API server write with the key.
// They must come after the API server of Pods has run on every control plane.
func (r Steps) Encrypting(h *spec.Host) (all []engine.Step) {
	apiServer, manager, scheduler := r.pods(h, func(ctx context.Context, _ *spec.Host) (steps.Files, error) {
		plan, err := r.Encryption.decide(ctx)
		if err != nil {
			return nil, err
		}
		// A rollback to the first file keeps every key.
		return steps.Files{{Path: encryptionFile(h.Paths), Content: plan.Final[h.Name], Secret: true}}, nil
	})
	// The other two end if they lose their leases meanwhile, and are waited for.
	for _, pod := range []engine.Step{apiServer, manager, scheduler} {
		all = append(all, engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
			plan, err := r.Encryption.decide(ctx)
			if err != nil || bytes.Equal(plan.First[h.Name], plan.Final[h.Name]) {
				return nil, err
			}
			return pod.Plan(ctx, host)
		}))
	}
	return all
}

// Encrypted returns the step that rewrites what was stored before the API servers wrote with their present keys.
// It also says where the cluster differs from the inventory.
func (r Steps) Encrypted() engine.Step {
	e := r.Encryption
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		plan, err := e.decide(ctx)
		if err != nil {
			return nil, err
		}
		for _, difference := range differences(e.Want, plan) {
			engine.Warn(ctx, difference)
		}
		mark := layout.Digest(slices.Concat(plan.Encrypted, plan.Writers)...)
		switch {
		case !e.Want.On && len(plan.First) > 0:
			return r.API.ForgetRewrite(mark).Plan(ctx, host)
		case !e.Want.On || plan.Met && len(e.Absent) > 0:
			return nil, nil
		case len(e.Absent) > 0:
			return nil, fmt.Errorf("encryption at rest is turned on only when every control plane answers, and %s does not; "+
				"bring it back, or take it out with `spray remove-node`", strings.Join(e.Absent, ", "))
		case !plan.Met:
			return nil, nil
		}
		return r.API.Rewrite(strings.Join(plan.Encrypted, ", "), mark, func(resource string) bool {
			return slices.ContainsFunc(plan.Encrypted, func(name string) bool { return encryption.Covers(name, resource) })
		}).Plan(ctx, host)
	})
}

func differences(want EncryptionSettings, plan *encryption.Plan) (found []string) {
	extra := slices.DeleteFunc(slices.Clone(plan.Encrypted), func(resource string) bool {
		return slices.ContainsFunc(want.Resources, func(name string) bool { return encryption.Covers(name, resource) })
	})
	switch {
	case len(plan.First) == 0:
		return nil
	case len(extra) > 0 && (want.On || want.Off):
		found = append(found, fmt.Sprintf("the cluster goes on encrypting %s, although the inventory does not ask for that; docs/changes.md says how to decrypt", strings.Join(extra, ", ")))
	case len(plan.Encrypted) == 0 && !want.On && !want.Off:
		found = append(found, "the API servers have an encryption key, but write plain text; set kube_encrypt_secret_data to say whether they should use it")
	}
	if want.Token != "" && !slices.Contains(plan.Secrets, base64.StdEncoding.EncodeToString([]byte(want.Token))) {
		found = append(found, "the cluster keeps its encryption key, which is not kube_encrypt_token")
	}
	if want.ChoseAlgorithm && len(plan.Writers) > 0 && !strings.HasPrefix(plan.Writers[0], want.Algorithm+":") {
		found = append(found, fmt.Sprintf("the cluster keeps its encryption key %s, although kube_encryption_algorithm is %s", plan.Writers[0], want.Algorithm))
	}
	return found
}
