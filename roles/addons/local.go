package addons

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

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
		content, err := os.ReadFile(file)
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
		content, err := os.ReadFile(at)
		if err == nil && !strings.HasPrefix(string(content), "\x1f\x8b") {
			err = fmt.Errorf("%s is not a packed chart", at)
		}
		return addon.File{Name: name, Content: string(content)}, err
	}
	if _, err := os.Stat(filepath.Join(at, "Chart.yaml")); err != nil {
		return addon.File{}, err
	}
	ignore, _ := os.ReadFile(filepath.Join(at, ".helmignore")) // most have none
	var packed strings.Builder
	compressed, _ := gzip.NewWriterLevel(&packed, gzip.NoCompression) // the level is valid
	archive := tar.NewWriter(compressed)
	err := packChart(archive, at, "", append(strings.Split(string(ignore), "\n"), ".git", "templates/.?*"))
	err = errors.Join(err, archive.Close(), compressed.Close())
	return addon.File{Name: name, Content: packed.String()}, err
}

// packChart follows symbolic links, as helm does.
func packChart(archive *tar.Writer, root, dir string, ignore []string) error {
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
			err = packChart(archive, root, name, ignore)
		default:
			err = packFile(archive, root, name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func packFile(archive *tar.Writer, root, name string) error {
	content, err := os.ReadFile(filepath.Join(root, name))
	if err == nil {
		err = archive.WriteHeader(&tar.Header{Name: "chart/" + name, Mode: 0o644, Size: int64(len(content))})
	}
	if err == nil {
		_, err = archive.Write(content)
	}
	return err
}

// ignored reads the lines of a .helmignore. A pattern without a slash is for a name at any depth.
func ignored(name string, isDir bool, patterns []string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool {
		pattern, onlyDirs := strings.CutSuffix(strings.TrimSpace(pattern), "/")
		matches, _ := path.Match(strings.TrimPrefix(pattern, "/"), vars.If(strings.Contains(pattern, "/"), name, path.Base(name))) // a bad one matches nothing
		return matches && (isDir || !onlyDirs)
	})
}
