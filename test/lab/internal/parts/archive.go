package parts

import (
	"archive/tar"
	"bufio"
	"cmp"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"time"
)

const (
	arch        = runtime.GOARCH
	releaseFile = "release.tar.gz"
	layerFile   = "layer.tar"
	sumSuffix   = ".sha256"
)

// An entry is a member of an archive: a directory if its name ends in a slash, else a
// symbolic link, a copy of a file, or text.
type entry struct {
	name, link, from, text string
	mode                   int64
}

func commands(bin, prefix string, names ...string) []entry {
	entries := make([]entry, len(names))
	for i, name := range names {
		entries[i] = entry{name: prefix + name, from: filepath.Join(bin, name)}
	}
	return entries
}

// writeArchive writes a tar file, in gzip's format if its name says so, and its checksum beside it.
// Nothing is compressed: the network is free here, and the hosts share a few cores.
func writeArchive(path string, entries []entry) (err error) {
	f, err := os.Create(path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	hash := sha256.New()
	buffer := bufio.NewWriterSize(io.MultiWriter(f, hash), 1<<20)
	if strings.HasSuffix(path, ".gz") {
		zw, _ := gzip.NewWriterLevel(buffer, gzip.NoCompression) // fails only for an unknown level
		err = errors.Join(writeTar(zw, entries), zw.Close())
	} else {
		err = writeTar(buffer, entries)
	}
	if err := errors.Join(err, buffer.Flush()); err != nil {
		return err
	}
	return os.WriteFile(path+sumSuffix, fmt.Appendf(nil, "%x", hash.Sum(nil)), 0o644)
}

func writeTar(w io.Writer, entries []entry) error {
	tw := tar.NewWriter(w)
	written := map[string]bool{}
	for _, e := range entries {
		var members []entry
		for i, c := range strings.TrimSuffix(e.name, "/") {
			if c == '/' {
				members = append(members, entry{name: e.name[:i+1]})
			}
		}
		for _, m := range append(members, e) {
			if written[m.name] {
				continue
			}
			written[m.name] = true
			if err := m.write(tw); err != nil {
				return err
			}
		}
	}
	return tw.Close()
}

func (e entry) write(tw *tar.Writer) error {
	h := &tar.Header{Name: e.name, Mode: 0o755, ModTime: time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)}
	var content io.Reader = strings.NewReader(e.text)
	switch {
	case strings.HasSuffix(e.name, "/"):
		h.Typeflag = tar.TypeDir
	case e.link != "":
		h.Typeflag, h.Linkname = tar.TypeSymlink, e.link
	case e.from != "":
		f, err := os.Open(e.from)
		if err != nil {
			return err
		}
		defer func() { _ = f.Close() }()
		info, err := f.Stat()
		if err != nil {
			return err
		}
		h.Size, content = info.Size(), f
	default:
		h.Size, h.Mode = int64(len(e.text)), 0o644
	}
	h.Mode = cmp.Or(e.mode, h.Mode)
	if err := tw.WriteHeader(h); err != nil {
		return err
	}
	_, err := io.Copy(tw, content)
	return err
}

// keep moves a file into a part and writes its checksum beside it.
func keep(from, to string) error {
	sum, _, err := hashFile(from)
	if err != nil {
		return err
	}
	return errors.Join(os.Rename(from, to), os.WriteFile(to+sumSuffix, []byte(sum), 0o644))
}

func hashFile(path string) (sum string, size int64, err error) {
	f, err := os.Open(path)
	if err != nil {
		return "", 0, err
	}
	defer func() { _ = f.Close() }()
	hash := sha256.New()
	size, err = io.Copy(hash, f)
	return fmt.Sprintf("%x", hash.Sum(nil)), size, err
}
