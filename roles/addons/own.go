package addons

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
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
		"Your own manifests to apply; see [add-ons](addons.md#your-own).").Hidden()
	ownReleases = vars.Declare(spec.AddonVars, vars.ListOf("a list of {name, namespace, chart, repo, version, values}", ownRelease), "helm_releases", "",
		"Your own Helm releases to install; see [add-ons](addons.md#your-own).").Hidden()
)

// ownAddon is an entry of either list, before its files are read.
type ownAddon struct {
	name, namespace string
	images          []string
	noWait          bool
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
			return "", &vars.ValueError{Cause: "is no manifest: " + err.Error(), Fix: "correct it"}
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
	a.noWait = !vars.Take(rec, "wait", vars.Boolean) && rec.Has("wait")
	return a
}

// ownAddons returns the operator's add-ons, in the order in which they are installed. taken are the names that spray uses.
func ownAddons(r *spec.Reader, taken []string) []addon.Addon {
	var early, releases, late []addon.Addon
	for _, list := range []*vars.Variable[[]ownAddon]{ownReleases, ownManifests} {
		for _, entry := range list.Get(r) {
			if slices.Contains(taken, entry.name) {
				r.Refuse("has the name "+entry.name+", which another add-on has", "give each a name of its own", list)
			}
			taken = append(taken, entry.name)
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
	if entry.noWait {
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
		content, err := r.Source.ReadFile(r.Source.LocalPath(name))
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

// LocalManifests reads a manifest on this machine, or all those of a directory in the order of their names.
func LocalManifests(r *spec.Reader, name string) (addon.File, error) {
	at := r.Source.LocalPath(name)
	files := []string{at}
	if entries, err := os.ReadDir(at); err == nil {
		files = nil
		for _, entry := range entries {
			if slices.Contains([]string{".yaml", ".yml", ".json"}, filepath.Ext(entry.Name())) && !strings.HasPrefix(entry.Name(), ".") {
				files = append(files, filepath.Join(at, entry.Name()))
			}
		}
	}
	var joined strings.Builder
	var count int
	for _, file := range files {
		content, err := r.Source.ReadFile(file)
		if err != nil {
			return addon.File{}, err
		}
		objects, err := addon.Parse(content)
		if err != nil {
			return addon.File{}, fmt.Errorf("%s: %w", file, err)
		}
		count += len(objects)
		fmt.Fprintf(&joined, "---\n%s\n", content)
	}
	// Taken at its word, a file that was emptied by mistake would have everything pruned.
	if count == 0 {
		return addon.File{}, fmt.Errorf("%s holds no objects", at)
	}
	return addon.File{Name: name, Content: joined.String()}, nil
}

// LocalChart reads a packed chart on this machine, or packs a chart's directory. The same files give the same bytes.
func LocalChart(r *spec.Reader, name string) (addon.File, error) {
	at := r.Source.LocalPath(name)
	if info, err := os.Stat(at); err != nil || !info.IsDir() {
		content, err := r.Source.ReadFile(at)
		if err == nil && !strings.HasPrefix(string(content), "\x1f\x8b") {
			err = fmt.Errorf("%s is not a packed chart", at)
		}
		return addon.File{Name: name, Content: string(content)}, err
	}
	if _, err := os.Stat(filepath.Join(at, "Chart.yaml")); err != nil {
		return addon.File{}, err
	}
	ignore, _ := r.Source.ReadFile(filepath.Join(at, ".helmignore")) // most have none
	var packed strings.Builder
	compressed, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression) // the level is valid
	archive := tar.NewWriter(compressed)
	err := packChart(r, archive, at, "", append(strings.Split(string(ignore), "\n"), ".git", "templates/.?*"))
	err = errors.Join(err, archive.Close(), compressed.Close())
	return addon.File{Name: name, Content: packed.String()}, err
}

// packChart adds a chart's directory to the archive. It follows symbolic links, as helm does.
func packChart(r *spec.Reader, archive *tar.Writer, root, dir string, ignore []string) error {
	entries, err := os.ReadDir(filepath.Join(root, dir))
	if err != nil {
		return err
	}
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		info, err := os.Stat(filepath.Join(root, name))
		switch {
		case ignored(name, err == nil && info.IsDir(), ignore):
			continue
		case err != nil:
		case info.IsDir():
			err = packChart(r, archive, root, name, ignore)
		default:
			var content []byte
			if content, err = r.Source.ReadFile(filepath.Join(root, name)); err == nil {
				err = addFile(archive, "chart/"+name, 0o644, content)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// ignored reports whether the lines of a .helmignore match a file. A pattern without a slash is for a name at any depth.
func ignored(name string, isDir bool, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		pattern, onlyDirs := strings.CutSuffix(strings.TrimSpace(pattern), "/")
		matches, _ := path.Match(strings.TrimPrefix(pattern, "/"), vars.If(strings.Contains(pattern, "/"), name, path.Base(name))) // a bad one matches nothing
		return matches && (isDir || !onlyDirs)
	})
}
