package addons

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var addonsPatches = vars.Declare(spec.AddonVars, vars.ListOf("a list of {addon, kind, name, type, patch}", patchEntries), "addons_patches", "",
	"Patches for the objects of any add-on, the network plugin, CoreDNS or kube-proxy; see [add-ons](addons.md#patches).").Hidden()

// Patchable is a role whose objects are spray's own, and which applies PatchesOf to them.
type Patchable interface {
	// Manifests returns the objects of each of its components that is on, under the name that a patch gives.
	Manifests(*spec.Cluster) map[string][]byte
}

// PatchesOf returns the operator's patches for an add-on, or for a component of a Patchable.
func PatchesOf(c *spec.Cluster, name string) addon.Patches { return Of(c).Patches[name] }

type patchEntry struct {
	addon string
	addon.Patch
}

var (
	// patchBody takes a map, a list, or either as YAML text.
	patchBody = vars.Kind[vars.Value]{Name: "a map or a list", Parse: func(v vars.Value) (vars.Value, error) {
		if source, _ := v.Scalar(); v.IsText() {
			v.JSON, _ = yaml.YAMLToJSON([]byte(source)) // text that is not YAML fails below
		}
		if !v.IsMap() && !v.IsList() || v.Is("{}", "[]") {
			return v, &vars.ValueError{Cause: "is empty, or neither a map nor a list", Fix: "give the patch as YAML"}
		}
		return v, nil
	}}
	patchTypes = vars.OneOf(string(addon.StrategicPatch), string(addon.MergePatch), string(addon.JSONPatch), string(addon.DeletePatch))

	patchEntries = vars.RecordOf("{addon, kind, name, type, patch}", func(rec *vars.Record) patchEntry {
		name, body := vars.Need(rec, "addon", vars.Word), vars.Take(rec, "patch", patchBody)
		// As for kustomize, a patch may name its object itself, and delete it with a directive.
		var own struct {
			Kind      string
			Metadata  struct{ Name string }
			Directive string `json:"$patch"`
		}
		_ = json.Unmarshal(body.JSON, &own) // a list of operations names none
		usual := vars.If(body.IsList(), addon.JSONPatch, vars.If(own.Directive == "delete", addon.DeletePatch, addon.StrategicPatch))
		p := addon.Patch{
			Kind: cmp.Or(vars.Take(rec, "kind", vars.Word), own.Kind), Name: cmp.Or(vars.Take(rec, "name", vars.Word), own.Metadata.Name, "*"),
			Type: cmp.Or(addon.PatchType(vars.Take(rec, "type", patchTypes)), usual), Body: string(body.JSON),
		}
		rec.Refuse(p.Kind == "", "lacks kind", "add it")
		if p.Type == addon.DeletePatch {
			rec.Refuse(rec.Has("patch") && own.Directive != "delete", "has a patch, but its type is delete", "remove one")
		} else {
			rec.Refuse(!rec.Has("patch"), "lacks patch", "add it")
			rec.Refuse(body.IsList() != (p.Type == addon.JSONPatch), "has a patch that does not suit the type "+string(p.Type),
				"give a list of operations for json, and a map for the others")
		}
		return patchEntry{name, p}
	})
)

// readPatches gives each add-on its patches, and tries those for spray's own objects at once.
func (s *Settings) readPatches(r *spec.Reader, c *spec.Cluster) {
	entries := addonsPatches.Get(r)
	if len(entries) == 0 {
		return
	}
	s.Patches = map[string]addon.Patches{}
	for i, entry := range entries {
		entry.Origin = fmt.Sprintf("item %d of %s", i+1, addonsPatches.Name)
		s.Patches[entry.addon] = append(s.Patches[entry.addon], entry.Patch)
	}
	names := slices.Clone(s.Held)
	for _, list := range [][]addon.Addon{c.Network.Addons, s.List} {
		for i := range list {
			a := &list[i]
			names, a.Patches = append(names, a.Name), s.Patches[a.Name]
			// Before 3.13, a dry run cannot look up what a chart keeps, such as its passwords.
			if v := s.Helm.Version; a.Chart != nil && a.Patches != nil && !v.AtLeast(3, 13) {
				r.Refuse("patches the chart of "+a.Name+", which helm "+v.Bare()+" cannot do", "set helm_version to 3.13 or later", addonsPatches)
			}
			if a.Chart == nil && a.Patches != nil && !slices.ContainsFunc(a.Files, addon.File.Remote) {
				tryPatches(r, *a)
			}
		}
	}
	for _, role := range spec.RolesWith[Patchable](r.Source) {
		for name, manifest := range role.Manifests(c) {
			names = append(names, name)
			if slices.ContainsFunc(s.Patches[name], func(p addon.Patch) bool { return p.Type == addon.DeletePatch }) {
				r.Refuse("deletes an object of "+name+", which needs them all", "remove that patch", addonsPatches)
			}
			tryPatches(r, addon.Addon{Name: name, Files: []addon.File{{Name: name, Content: string(manifest)}}, Patches: s.Patches[name]})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.Patches)) {
		if !slices.Contains(names, name) {
			r.Refuse("patches "+name+", which spray does not install in this cluster", vars.Nearest(name, names, "turn it on, or remove its patches"), addonsPatches)
		}
	}
}

// tryPatches reports a patch that does not fit an add-on whose files are all at hand.
func tryPatches(r *spec.Reader, a addon.Addon) {
	var contents [][]byte
	for _, f := range a.Files {
		contents = append(contents, []byte(f.Content))
	}
	if _, err := a.Build(contents); err != nil {
		r.Refuse(err.Error(), "", addonsPatches)
	}
}
