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
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/controlplane/encryption"
)

// encryptionFlag names the API server's encryption configuration. Before 1.13 it has a prefix.
const encryptionFlag = "encryption-provider-config"

// EncryptionSettings is what the inventory asks of encryption at rest. What a cluster already has takes precedence.
type EncryptionSettings struct {
	encryption.Request
	// Flag is encryptionFlag as this version spells it.
	Flag string
	// Own says that the operator gives the API servers a configuration, which spray leaves alone.
	Own bool
	// Off and ChoseAlgorithm say that the inventory has those values itself, and not by default.
	Off, ChoseAlgorithm bool
	// Unasked says that it is on only by default.
	Unasked bool
}

func encryptionSettings(r *spec.Reader, c *spec.Cluster, cp Settings) EncryptionSettings {
	const oldFlag = "experimental-" + encryptionFlag
	on, set := encryptData.Lookup(r)
	old := !c.Release.Kubernetes.AtLeast(1, 13)
	e := EncryptionSettings{Request: encryption.Request{OldKind: old}, Flag: vars.If(old, oldFlag, encryptionFlag), Off: set && !on}
	for _, flag := range []string{encryptionFlag, oldFlag} {
		e.Own = e.Own || !slices.Contains([]string{"", path.Join(c.Paths.Certs, encryption.FileName)}, cp.APIServer.Args[flag])
	}
	e.Own = e.Own || slices.ContainsFunc(c.Patches, func(f spec.File) bool { return bytes.Contains(f.Content, []byte(encryptionFlag+"=")) })
	e.Unasked = !set && !e.Own && r.Seen.Defaults.Safe()
	if e.On = set && on || e.Unasked; !e.On {
		return e
	}
	if e.Own {
		r.Refuse("is true, but the API servers are given an "+encryptionFlag+" of your own", "remove one of the two", encryptData)
	}

	e.Algorithm, e.ChoseAlgorithm = encryptAlgorithm.Lookup(r)
	e.Token = r.Hide(encryptToken.Get(r))
	if err := encryption.CheckKey(e.Algorithm, len(e.Token)); err != nil && e.Token != "" {
		r.Refuse(err.Error(), "give 32 letters and digits, or remove it", encryptToken, encryptAlgorithm)
	}
	named := vars.SortedSet(encryptResources.Get(r))
	for _, resource := range named {
		// An API server refuses a list in which one name covers another.
		if !slices.ContainsFunc(named, func(other string) bool { return other != resource && encryption.Covers(other, resource) }) {
			e.Resources = append(e.Resources, resource)
		}
		if resource[0] == '*' && r.KnowsVersion() && !c.Release.Kubernetes.AtLeast(1, 27) {
			r.Refuse(fmt.Sprintf("has %s, and wildcards came with Kubernetes 1.27", resource), "name each resource", encryptResources)
		}
	}
	if len(named) == 0 {
		r.Refuse("is empty", "name a resource, such as secrets", encryptResources)
	}
	return e
}

// Encryption is a cluster's encryption at rest. It reads all control planes when the first step needs it.
type Encryption struct {
	Want EncryptionSettings
	// Hosts are the control planes that answer. Absent names the others, which may hold a key or lack one.
	Hosts  []*survey.Host
	Absent []string
	// MayTurnOn says whether the graph rolls every API server. Any other graph only keeps and spreads the existing keys.
	MayTurnOn bool
	Hide      func(secret string)
	// Staged is the file that all must have at the present stage of a rotation of the key, or nil.
	Staged []byte

	mu   sync.Mutex
	plan *encryption.Plan
}

// newEncryption sorts the control planes into those that answer and those that are absent.
func newEncryption(g *graph.Builder) *Encryption {
	e := &Encryption{Want: Of(g.Cluster).Encryption, Hide: g.Hide}
	if r := g.Survey.Rotation; r != nil && r.Kind == survey.RotateEncryption {
		e.Staged = r.Encryption[r.Stage]
	}
	for _, m := range g.Source.Machines() {
		if h := g.Survey.Host(m.Name); h.Reachable() && (m.ControlPlane || h.APIServer != nil) {
			e.Hosts = append(e.Hosts, h)
		} else if m.ControlPlane {
			e.Absent = append(e.Absent, m.Name)
		}
	}
	for _, s := range g.Strays() {
		if s.ControlPlane {
			e.Absent = append(e.Absent, s.Name)
		}
	}
	return e
}

func encryptionFile(p layout.Paths) string { return path.Join(p.Certs, encryption.FileName) }

// decide returns the plan for all control planes. The first call reads their files.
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
	var reading errgroup.Group
	for i, h := range e.Hosts {
		reading.Go(func() (err error) { hosts[i], err = readEncryption(ctx, h); return err })
	}
	if err := reading.Wait(); err != nil {
		return nil, err
	}
	want := e.Want.Request
	want.On = want.On && e.MayTurnOn && len(e.Absent) == 0
	if e.Staged != nil {
		want.On = false
		for i, h := range hosts {
			hosts[i] = encryption.Host{Name: h.Name, File: e.Staged, Serves: true, Uses: encryption.FileName, Used: e.Staged}
		}
	}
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
		if _, value, found := strings.Cut(arg, encryptionFlag+"="); found {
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

// withFlag returns c with the API server's encryption flag, if the cluster encrypts.
func (e *Encryption) withFlag(ctx context.Context, c *spec.Cluster) (*spec.Cluster, error) {
	plan, err := e.decide(ctx)
	if err != nil || len(plan.First) == 0 {
		return c, err
	}
	return withAPIServerArg(c, Of(c).Encryption.Flag, encryptionFile(c.Paths)), nil
}

// withAPIServerArg returns a copy of c with one more flag. Steps that are planned at the same time share c.
func withAPIServerArg(c *spec.Cluster, flag, value string) *spec.Cluster {
	with := *c
	args := &spec.SetPart(&with, *Of(c)).APIServer.Args
	*args = maps.Clone(*args)
	(*args)[flag] = value
	return &with
}

// firstFile returns the file that h's API server may start with at any time.
func (e *Encryption) firstFile(ctx context.Context, h *spec.Host) (steps.Files, error) {
	plan, err := e.decide(ctx)
	if err != nil || plan.First[h.Name] == nil {
		return nil, err
	}
	return steps.Files{{Path: encryptionFile(h.Paths), Content: plan.First[h.Name], Secret: true, Lasting: true}}, nil
}

// storeKeys returns the step that gives the keys to a host that has none.
// In a new cluster all have them before any API server starts.
func (e *Encryption) storeKeys(h *spec.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		files, err := e.firstFile(ctx, h)
		if len(files) == 0 {
			return nil, err
		}
		if found, err := host.Stat(ctx, files[0].Path); err != nil || len(found) > 0 {
			return nil, err
		}
		return files.Plan(ctx, host)
	})
}

// startEncrypting returns the steps that have h's API server write with the key.
// They must come after the API server step of pods has run on every control plane.
func (s Steps) startEncrypting(h *spec.Host) []engine.Step {
	apiServer, manager, scheduler := s.podsWithKeys(h, func(ctx context.Context, _ *spec.Host) (steps.Files, error) {
		plan, err := s.Encryption.decide(ctx)
		if err != nil {
			return nil, err
		}
		// A rollback to the first file keeps every key.
		return steps.Files{{Path: encryptionFile(h.Paths), Content: plan.Final[h.Name], Secret: true}}, nil
	})
	differs := func(ctx context.Context, _ engine.Observer) (bool, error) {
		plan, err := s.Encryption.decide(ctx)
		return err == nil && !bytes.Equal(plan.First[h.Name], plan.Final[h.Name]), err
	}
	// The other two end if they lose their leases meanwhile, and are waited for.
	return graph.Do(graph.When(differs, apiServer), graph.When(differs, manager), graph.When(differs, scheduler))
}

// rewriteStored returns the step that rewrites what was stored before the API servers wrote with their present keys.
// It also warns where the cluster differs from the inventory.
func (s Steps) rewriteStored() engine.Step {
	e := s.Encryption
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		plan, err := e.decide(ctx)
		if err != nil || e.Staged != nil { // only the rotation knows when all API servers write with its key
			return nil, err
		}
		for _, difference := range differences(e.Want, plan) {
			engine.Warn(ctx, difference)
		}
		switch {
		case !e.Want.On && len(plan.First) > 0:
			return s.API.ForgetRewrite(rewriteMark(plan)).Plan(ctx, host)
		case !e.Want.On || plan.Met && len(e.Absent) > 0:
			return nil, nil
		case len(e.Absent) > 0 && e.Want.Unasked:
			engine.Warn(ctx, "Secrets are not encrypted at rest until a run reaches "+strings.Join(e.Absent, ", "))
			return nil, nil
		case len(e.Absent) > 0:
			return nil, fmt.Errorf("encryption at rest is turned on only when every control plane answers, and %s does not; "+
				"bring it back, or take it out with `spray remove-node`", strings.Join(e.Absent, ", "))
		case !plan.Met:
			return nil, nil
		}
		return s.API.UnlessRewritten(s.rewrite(plan), rewriteMark(plan)).Plan(ctx, host)
	})
}

// rewriteMark stands for how the API servers of a plan store objects.
func rewriteMark(plan *encryption.Plan) string {
	return layout.Digest(slices.Concat(plan.Encrypted, plan.Writers)...)
}

// rewrite returns the change that has the API store again all that the plan encrypts.
func (s Steps) rewrite(plan *encryption.Plan) engine.Change {
	return s.API.Rewrite(strings.Join(plan.Encrypted, ", "), rewriteMark(plan), func(resource string) bool {
		return slices.ContainsFunc(plan.Encrypted, func(name string) bool { return encryption.Covers(name, resource) })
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
