package addons

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var (
	ownManifests = vars.Declare(spec.AddonVars, vars.ListOf("a list of {name, and url, path or content}", ownManifest), "addon_manifests", "",
		"Your own manifests; see [add-ons](addons.md#your-own).").Hidden()
	ownReleases = vars.Declare(spec.AddonVars, vars.ListOf("a list of {name, namespace, chart, repo, version, values}", ownRelease), "helm_releases", "",
		"Your own Helm releases; likewise.").Hidden()
)

// ownAddon is an entry of either list, before its files are read.
type ownAddon struct {
	name, namespace string
	images          []string
	impatient       bool
	file            addon.File
	path            string // on this machine, in place of file

	beforeReleases bool
	values         vars.Value
	valuesFiles    []string
}

var (
	// Helm allows a release 53 characters.
	addonName    = vars.Matching("up to 53 lower-case letters, digits and dashes", `[a-z0-9]([a-z0-9-]{0,51}[a-z0-9])?`)
	chartVersion = vars.Matching("an exact version such as 1.2.3", `v?\d+\.\d+\.\d+([-+][0-9A-Za-z.+-]+)?`)

	// manifestText takes YAML as text, one object, or a list of them.
	manifestText = vars.Kind[string]{Name: "a manifest", Parse: func(v vars.Value) (string, error) {
		manifest, isText := v.Scalar()
		if !isText {
			manifest = vars.If(v.IsList(), `{"apiVersion": "v1", "kind": "List", "items": `+string(v.JSON)+"}", string(v.JSON))
		}
		if _, err := addon.Parse([]byte(manifest)); err != nil {
			return "", &vars.Misfit{Cause: "is no manifest: " + err.Error(), Fix: "correct it"}
		}
		return manifest, nil
	}}

	ownManifest = vars.RecordOf("{name, url, path, content, checksum, namespace, images, wait, before_releases}", func(rec *vars.Record) ownAddon {
		a := ownEntry(rec)
		a.path, a.file.URL, a.file.Content = vars.Take(rec, "path", vars.Text), vars.Take(rec, "url", vars.WebURL), vars.Take(rec, "content", manifestText)
		a.beforeReleases = vars.Take(rec, "before_releases", vars.Boolean)
		rec.Refuse(len(slices.DeleteFunc([]string{"path", "url", "content"}, func(key string) bool { return !rec.Has(key) })) != 1,
			"needs exactly one of url, path and content", "correct it")
		rec.Refuse(rec.Has("checksum") && !rec.Has("url"), "has a checksum, but no url", "remove it")
		return a
	})

	ownRelease = vars.RecordOf("{name, namespace, chart, repo, version, checksum, values, values_files, images, wait}", func(rec *vars.Record) ownAddon {
		a, chart := ownEntry(rec), vars.Need(rec, "chart", vars.Text)
		a.file.Repo, a.file.Version = vars.Take(rec, "repo", vars.WebURL), vars.Take(rec, "version", chartVersion)
		a.values, a.valuesFiles = vars.ValueOf(vars.Take(rec, "values", vars.AnyMap)), vars.Take(rec, "values_files", vars.ListOf("a list of paths", vars.Text))
		oci := strings.HasPrefix(chart, "oci://")
		switch {
		case oci || vars.IsURL(chart):
			a.file.URL = chart
			rec.Refuse(rec.Has("repo"), "has a repo, but its chart is an address", "remove one")
			rec.Refuse(oci && (strings.Contains(chart, "@") || !vars.ImagePattern.MatchString(chart[len("oci://"):])), "has a tag, a digest or a login in its chart", "give oci://HOST/PATH, and a version")
		case rec.Has("repo"):
			a.file.Chart = chart
		default:
			a.path = chart
			rec.Refuse(rec.Has("version") || rec.Has("checksum"), "has a version or a checksum, but no repo", "add repo; without one, chart is a path on this machine")
		}
		rec.Refuse((oci || rec.Has("repo")) && !rec.Has("version"), "lacks version", "add it, so that a rerun installs the same chart")
		return a
	})
)

func ownEntry(rec *vars.Record) ownAddon {
	a := ownAddon{name: vars.Need(rec, "name", addonName), namespace: vars.Take(rec, "namespace", vars.NamespaceName), images: vars.Take(rec, "images", vars.Words)}
	a.file = addon.File{Name: a.name, Checksum: vars.Take(rec, "checksum", vars.Checksum), ChecksumVar: "the checksum of " + a.name}
	a.impatient = !vars.Take(rec, "wait", vars.Boolean) && rec.Has("wait")
	return a
}

// ownAddons returns the operator's. taken are the names that spray uses.
func ownAddons(r *spec.Reader, taken []string) []addon.Addon {
	var early, releases, late []addon.Addon
	var seen []string
	for _, list := range []*vars.Variable[[]ownAddon]{ownReleases, ownManifests} {
		for _, entry := range list.Get(r) {
			if slices.Contains(seen, entry.name) || slices.Contains(taken, entry.name) {
				r.Refuse("has the name "+entry.name+", which another add-on has", "give each a name of its own", list)
			}
			seen = append(seen, entry.name)
			a, err := readOwnAddon(r, entry, list == ownReleases)
			switch {
			case err != nil:
				r.Refuse(fmt.Sprintf("%s: %v", entry.name, err), "correct it; a path is taken from the inventory's directory", list)
			case a.Chart != nil:
				releases = append(releases, a)
			case entry.beforeReleases:
				early = append(early, a)
			default:
				late = append(late, a)
			}
		}
	}
	return slices.Concat(early, releases, late)
}

func readOwnAddon(r *spec.Reader, entry ownAddon, isRelease bool) (a addon.Addon, err error) {
	a = addon.Addon{Name: entry.name, Namespace: entry.namespace, Images: entry.images}
	if entry.impatient {
		a.Awaits = addon.Nothing
	}
	r.HideLogin(cmp.Or(entry.file.URL, entry.file.Repo))
	if entry.path != "" {
		if entry.file, err = vars.If(isRelease, LocalChart, LocalManifests)(r, entry.path); err != nil {
			return a, err
		}
	}
	if !isRelease {
		a.Files = []addon.File{entry.file}
		return a, nil
	}
	values, err := chartValues(r, entry)
	a.Chart = &addon.Chart{File: entry.file, Values: values}
	return a, err
}

// chartValues lays the inventory's values over those of the files, as helm would.
func chartValues(r *spec.Reader, entry ownAddon) ([]byte, error) {
	var layers [][]byte
	for _, name := range entry.valuesFiles {
		content, err := os.ReadFile(r.Source.LocalPath(name))
		if err == nil {
			content, err = yaml.YAMLToJSON(content)
		}
		if v := (vars.Value{JSON: content}); err == nil && !v.IsMap() && !v.Blank() {
			err = fmt.Errorf("%s is not a map", name)
		}
		if err != nil {
			return nil, err
		}
		layers = append(layers, content)
	}
	merged := json.RawMessage("{}")
	for _, layer := range append(layers, entry.values.JSON) {
		var err error
		// Merged as patches, a null stays: it tells helm to drop the chart's own value.
		if (vars.Value{JSON: layer}).IsMap() {
			if merged, err = jsonpatch.MergeMergePatches(merged, layer); err != nil {
				return nil, err
			}
		}
	}
	return yaml.JSONToYAML(merged)
}
