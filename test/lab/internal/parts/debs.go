package parts

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spray/spray/test/lab/internal/sys"
)

// writeRepository moves the packages of from into a flat, unsigned apt repository.
func writeRepository(ctx context.Context, from, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	debs, _ := filepath.Glob(filepath.Join(from, "*.deb"))
	var index strings.Builder
	for _, deb := range debs {
		control, err := sys.Output(sys.Command(ctx, "dpkg-deb", "--field", deb))
		if err != nil {
			return err
		}
		sum, size, err := hashFile(deb)
		if err != nil {
			return err
		}
		name := strings.ReplaceAll(filepath.Base(deb), "%3a", ".")
		fmt.Fprintf(&index, "%s\nFilename: %s\nSize: %d\nSHA256: %s\n\n", strings.TrimSpace(control), name, size, sum)
		if err := os.Rename(deb, filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	release := fmt.Sprintf("Origin: lab\nDate: %s\nSHA256:\n %x %d Packages\n",
		time.Now().UTC().Format(time.RFC1123), sha256.Sum256([]byte(index.String())), index.Len())
	return errors.Join(
		sys.WriteFile(filepath.Join(dir, "Packages"), index.String(), 0o644),
		sys.WriteFile(filepath.Join(dir, "Release"), release, 0o644))
}

// fetchDebs downloads packages with what a host lacks for them, and returns the files.
func (c *Cache) fetchDebs(ctx context.Context, j job, packages ...string) ([]string, error) {
	return fetchDebsFor(ctx, j, c.path(system(), "rootfs/var/lib/dpkg/status"), packages...)
}

// fetchDebsFor is fetchDebs for a system that has the packages of that status file.
func fetchDebsFor(ctx context.Context, j job, status string, packages ...string) ([]string, error) {
	dir := filepath.Join(j.scratch, "fetched")
	if err := os.MkdirAll(filepath.Join(dir, "partial"), 0o755); err != nil {
		return nil, err
	}
	args := []string{"install", "--yes", "--download-only", "--no-install-recommends",
		"-o", "APT::Sandbox::User=root", "-o", "Debug::NoLocking=true", "-o", "Dir::Cache::archives=" + dir,
		"-o", "Dir::Cache::pkgcache=", "-o", "Dir::State::status=" + status}
	for _, name := range packages { // one at a time, since some exclude each other
		if err := sys.Run(ctx, "apt-get", append(args, name)...); err != nil {
			return nil, err
		}
	}
	return filepath.Glob(filepath.Join(dir, "*.deb"))
}

// unpackDebs extracts the system's packages whose files match pattern, and returns where.
func (c *Cache) unpackDebs(ctx context.Context, j job, pattern string) (root string, debs []string, err error) {
	debs, _ = filepath.Glob(c.path(system(), "debs", pattern))
	if len(debs) == 0 {
		return "", nil, fmt.Errorf("no package matches %s", c.path(system(), "debs", pattern))
	}
	root = filepath.Join(j.scratch, "unpacked")
	for _, deb := range debs {
		if err := sys.Run(ctx, "dpkg-deb", "--extract", deb, root); err != nil {
			return "", nil, err
		}
	}
	return root, debs, nil
}

// fromDeb is a part made from one of the distribution's packages. Its file "version" says which release that is.
func (c *Cache) fromDeb(name string, pack func(root, out string) error) part {
	return part{"system-" + name, func(ctx context.Context, j job) error {
		root, debs, err := c.unpackDebs(ctx, j, name+"_*.deb")
		if err != nil {
			return err
		}
		version, err := sys.Output(sys.Command(ctx, "dpkg-deb", "--field", debs[0], "Version"))
		if err != nil {
			return err
		}
		return errors.Join(pack(root, j.out), sys.WriteFile(filepath.Join(j.out, "version"), upstreamVersion(version), 0o644))
	}}
}

func (c *Cache) runc() part {
	return c.fromDeb("runc", func(root, out string) error {
		path, err := tree{root}.find("runc", commandDirs...)
		if err != nil {
			return err
		}
		return keep(path, filepath.Join(out, "runc"))
	})
}

// oldContainerd still speaks the CRI of Kubernetes 1.22 and older, as long as it is a 1.x.
func (c *Cache) oldContainerd() part {
	return c.fromDeb("containerd", func(root, out string) error {
		bin := filepath.Join(root, "usr/bin")
		files, err := os.ReadDir(bin)
		if err != nil {
			return err
		}
		var names []string
		for _, f := range files {
			names = append(names, f.Name())
		}
		return writeArchive(filepath.Join(out, releaseFile), commands(bin, "bin/", names...))
	})
}
