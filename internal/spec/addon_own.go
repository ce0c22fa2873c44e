package spec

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
)

var (
	ownManifests = declare(addonVars, listOf("a list of {name, and url, path or content}", ownManifest), "addon_manifests", "",
		"Your own manifests; see [add-ons](addons.md#your-own).").hidden()
	ownReleases = declare(addonVars, listOf("a list of {name, namespace, chart, repo, version, values}", ownRelease), "helm_releases", "",
		"Your own Helm releases; likewise.").hidden()
)

// ownAddon is an entry of either list, before its files are read.
type ownAddon struct {
	name, namespace string
	images          []string
	impatient       bool
	file            addon.File
	path            string // on this machine, in place of file

	beforeReleases bool
	values         value
	valuesFiles    []string
}

var (
	// Helm allows a release 53 characters.
	addonName    = matching("up to 53 lower-case letters, digits and dashes", `[a-z0-9]([a-z0-9-]{0,51}[a-z0-9])?`)
	chartVersion = matching("an exact version such as 1.2.3", `v?\d+\.\d+\.\d+([-+][0-9A-Za-z.+-]+)?`)

	// manifestText takes YAML as text, one object, or a list of them.
	manifestText = kind[string]{"a manifest", func(v value) (string, error) {
		manifest, isText := v.scalar()
		if !isText {
			manifest = choose(v.isList(), `{"apiVersion": "v1", "kind": "List", "items": `+string(v.json)+"}", string(v.json))
		}
		if _, err := addon.Parse([]byte(manifest)); err != nil {
			return "", &misfit{cause: "is no manifest: " + err.Error(), fix: "correct it"}
		}
		return manifest, nil
	}}

	ownManifest = recordOf("{name, url, path, content, checksum, namespace, images, wait, before_releases}", func(rec *record) ownAddon {
		a := ownEntry(rec)
		a.path, a.file.URL, a.file.Content = take(rec, "path", text), take(rec, "url", webURL), take(rec, "content", manifestText)
		a.beforeReleases = take(rec, "before_releases", boolean)
		rec.refuse(len(slices.DeleteFunc([]string{"path", "url", "content"}, func(key string) bool { return !rec.has(key) })) != 1,
			"needs exactly one of url, path and content", "correct it")
		rec.refuse(rec.has("checksum") && !rec.has("url"), "has a checksum, but no url", "remove it")
		return a
	})

	ownRelease = recordOf("{name, namespace, chart, repo, version, checksum, values, values_files, images, wait}", func(rec *record) ownAddon {
		a, chart := ownEntry(rec), need(rec, "chart", text)
		a.file.Repo, a.file.Version = take(rec, "repo", webURL), take(rec, "version", chartVersion)
		a.values, a.valuesFiles = valueOf(take(rec, "values", anyMap)), take(rec, "values_files", listOf("a list of paths", text))
		oci := strings.HasPrefix(chart, "oci://")
		switch {
		case oci || isURL(chart):
			a.file.URL = chart
			rec.refuse(rec.has("repo"), "has a repo, but its chart is an address", "remove one")
			rec.refuse(oci && (strings.Contains(chart, "@") || !imagePattern.MatchString(chart[len("oci://"):])), "has a tag, a digest or a login in its chart", "give oci://HOST/PATH, and a version")
		case rec.has("repo"):
			a.file.Chart = chart
		default:
			a.path = chart
			rec.refuse(rec.has("version") || rec.has("checksum"), "has a version or a checksum, but no repo", "add repo; without one, chart is a path on this machine")
		}
		rec.refuse((oci || rec.has("repo")) && !rec.has("version"), "lacks version", "add it, so that a rerun installs the same chart")
		return a
	})
)

func ownEntry(rec *record) ownAddon {
	a := ownAddon{name: need(rec, "name", addonName), namespace: take(rec, "namespace", namespaceName), images: take(rec, "images", words)}
	a.file = addon.File{Name: a.name, Checksum: take(rec, "checksum", checksum), ChecksumVar: "the checksum of " + a.name}
	a.impatient = !take(rec, "wait", boolean) && rec.has("wait")
	return a
}

// ownAddons returns the operator's. taken are the names that spray uses.
func (r *reader) ownAddons(taken []string) []addon.Addon {
	var early, releases, late []addon.Addon
	var seen []string
	for _, list := range []*variable[[]ownAddon]{ownReleases, ownManifests} {
		for _, entry := range list.get(r) {
			if slices.Contains(seen, entry.name) || slices.Contains(taken, entry.name) {
				r.refuse("has the name "+entry.name+", which another add-on has", "give each a name of its own", list.declaration)
			}
			seen = append(seen, entry.name)
			a, err := r.ownAddon(entry, list == ownReleases)
			switch {
			case err != nil:
				r.refuse(fmt.Sprintf("%s: %v", entry.name, err), "correct it; a path is taken from the inventory's directory", list.declaration)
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

func (r *reader) ownAddon(entry ownAddon, isRelease bool) (a addon.Addon, err error) {
	a = addon.Addon{Name: entry.name, Namespace: entry.namespace, Images: entry.images}
	if entry.impatient {
		a.Awaits = addon.Nothing
	}
	r.hideLogin(cmp.Or(entry.file.URL, entry.file.Repo))
	if entry.path != "" {
		if entry.file, err = choose(isRelease, r.localChart, r.localManifests)(entry.path); err != nil {
			return a, err
		}
	}
	if !isRelease {
		a.Files = []addon.File{entry.file}
		return a, nil
	}
	values, err := r.chartValues(entry)
	a.Chart = &addon.Chart{File: entry.file, Values: values}
	return a, err
}

// chartValues lays the inventory's values over those of the files, as helm would.
func (r *reader) chartValues(entry ownAddon) ([]byte, error) {
	var layers [][]byte
	for _, name := range entry.valuesFiles {
		content, err := os.ReadFile(r.source.localPath(name))
		if err == nil {
			content, err = yaml.YAMLToJSON(content)
		}
		if v := (value{json: content}); err == nil && !v.isMap() && !v.blank() {
			err = fmt.Errorf("%s is not a map", name)
		}
		if err != nil {
			return nil, err
		}
		layers = append(layers, content)
	}
	merged := json.RawMessage("{}")
	for _, layer := range append(layers, entry.values.json) {
		var err error
		// Merged as patches, a null stays: it tells helm to drop the chart's own value.
		if (value{json: layer}).isMap() {
			if merged, err = jsonpatch.MergeMergePatches(merged, layer); err != nil {
				return nil, err
			}
		}
	}
	return yaml.JSONToYAML(merged)
}
