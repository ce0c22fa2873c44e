package parts

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spray/spray/test/lab/internal/sys"
)

// A kind is a system that a host can run in place of the machine's own distribution.
type kind struct {
	suite    string
	packages []string
	// finish is a script that runs inside the new root. What it leaves in /repository is the hosts' repository, in place of one for apt.
	finish string
}

var (
	//go:embed rust.sh
	rustScript string
	//go:embed rhel.sh
	rhelScript string
)

var kinds = map[string]kind{
	"debian11": {suite: "bullseye", packages: []string{"ufw"}},
	"debian13": {suite: "trixie", packages: []string{"sudo-rs", "rust-coreutils"}, finish: rustScript},
	"rhel": {suite: "trixie", finish: rhelScript, packages: []string{
		"dnf", "rpm", "createrepo-c", "firewalld", "network-manager", "iproute2", "curl", "iptables", "nftables", "conntrack", "ipset", "ipvsadm",
	}},
}

// CheckKind refuses a name that is no kind of host.
func CheckKind(name string) error {
	if _, known := kinds[name]; !known {
		return fmt.Errorf("the lab has no system %q; choose from %s", name, strings.Join(slices.Sorted(maps.Keys(kinds)), ", "))
	}
	return nil
}

// System is a kind of host that has been built.
type System struct {
	RootFS string
	// Repository is the path of its packages on the mirror. They are RPMs, or else for apt.
	Repository string
	RPM        bool
}

// kindPart holds rootfs, repository and debs. It is named after its recipe, so that an edit rebuilds it.
func kindPart(name string) part {
	k := kinds[name]
	return part{fmt.Sprintf("system-%s-%.4x", name, sha256.Sum256(fmt.Append(nil, k))), func(ctx context.Context, j job) error {
		script, root := filepath.Join(j.scratch, "finish.sh"), filepath.Join(j.out, "rootfs")
		if err := sys.WriteFile(script, k.finish, 0o644); err != nil {
			return err
		}
		if err := bootstrap(ctx, j, k.suite, include(k.packages...), "--customize-hook="+downloadHook); err != nil {
			return err
		}
		if err := sys.Run(ctx, "unshare", "--mount", "--net", "--pid", "--fork", "sh", "-ec",
			`mount -t proc proc "$1/proc"; chroot "$1" sh -e <"$2"`, "sh", root, script); err != nil {
			return err
		}
		if own := filepath.Join(root, "repository"); sys.Exists(own) {
			return sys.Run(ctx, "mv", own, j.out)
		}
		return writeRepository(ctx, filepath.Join(j.scratch, "offered"), filepath.Join(j.out, "repository"))
	}}
}

// PrepareSystems builds those kinds of host, and adds them to the kit.
func (c *Cache) PrepareSystems(ctx context.Context, kit *Kit, names []string) error {
	var all []part
	for _, name := range names {
		all = append(all, kindPart(name))
	}
	if err := c.ensureAll(ctx, all); err != nil {
		return err
	}
	kit.Systems = map[string]System{}
	for i, name := range names {
		dir := c.path(all[i], "repository")
		system := System{RootFS: c.path(all[i], "rootfs"), Repository: "/packages/" + name, RPM: sys.Exists(filepath.Join(dir, "repodata"))}
		err := filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
			if err == nil && !d.IsDir() {
				kit.Catalog.AddFile(system.Repository+strings.TrimPrefix(path, dir), path)
			}
			return err
		})
		if err != nil {
			return err
		}
		kit.Systems[name] = system
	}
	return nil
}
