package steps

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
)

// Repository is a package repository on the operator's machine.
type Repository struct {
	// Holds names the packages that it has with all that they depend on.
	Holds []string
	// Files are the packages and their index. Each one's Name is its path in the repository.
	Files []Parcel
}

// Lacks returns those of the packages that it does not hold. A nil Repository holds none.
func (r *Repository) Lacks(packages []string) []string {
	return slices.DeleteFunc(slices.Clone(packages), func(name string) bool { return r != nil && slices.Contains(r.Holds, name) })
}

// installOffline sends the repository, installs from it alone, and removes it. The host's own lists and settings stay as they are.
func (p Package) installOffline(ctx context.Context, host engine.Target, m manager, packages []string) (err error) {
	dir := entry(incomingDir, "packages-"+rand.Text()) // several steps may install at once
	s := newScript()
	s.directory(dir + "/repo/repodata")
	s.directory(dir + "/lists/partial")
	s.line("echo %s > %s/sources.list", "deb [trusted=yes] file:"+dir+"/repo ./", dir)
	s.line("echo %s > %s/spray.repo", "[spray]\nname=spray\ngpgcheck=0\nmodule_hotfixes=1\nbaseurl=file://"+dir+"/repo", dir)
	if err := s.run(ctx, host, nil); err != nil {
		return err
	}
	defer func() {
		_, removal := host.Run(context.WithoutCancel(ctx), engine.Sh("rm -rf %s", dir))
		err = cmp.Or(err, removal)
	}()
	for _, file := range p.Offline.Files {
		if !filepath.IsLocal(file.Name) {
			return fmt.Errorf("the repository has the file %q, which lies outside it", file.Name)
		}
		content, err := file.Open()
		if err != nil {
			return err
		}
		if err := errors.Join(host.Upload(ctx, dir+"/repo/"+file.Name, content), content.Close()); err != nil {
			return err
		}
	}
	only := " --setopt=reposdir=" + dir + " --setopt=cachedir=" + dir + "/lists"
	if m.deb {
		only = " -o Dir::Etc::SourceList=" + dir + "/sources.list -o Dir::Etc::SourceParts=/dev/null" + ownLists(dir+"/lists")
		m.refresh += only
	}
	m.install += only
	return p.install(ctx, host, m, packages)
}

// ownLists returns the options with which apt keeps its lists in dir, which is a word for the shell.
func ownLists(dir string) string {
	return " -o Dir::State::Lists=" + dir + " -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o APT::Sandbox::User=root"
}

// Gather has a host download the packages with all that they depend on, installed or not, and calls take for each
// file of a Repository that holds them. The host installs nothing. Its package manager checks the publishers' signatures.
func (p Package) Gather(ctx context.Context, host engine.Target, take func(name string, download func(io.Writer) error) error) (holds []string, err error) {
	m, err := managerOf(ctx, host)
	if err != nil {
		return nil, err
	}
	for _, r := range p.Needs {
		if name := r.packageFor(m); name != "" && !slices.Contains(holds, name) {
			holds = append(holds, name)
		}
	}
	slices.Sort(holds)
	out, err := host.Run(ctx, engine.Sh("mktemp -d /var/tmp/spray-packages.XXXXXX"))
	if err != nil {
		return nil, err
	}
	dir := strings.TrimSpace(out)
	defer func() {
		_, removal := host.Run(context.WithoutCancel(ctx), engine.Sh("rm -rf %s", dir))
		err = cmp.Or(err, removal)
	}()
	s := p.environment()
	s.line(`d=%s; mkdir -p "$d/repo" "$d/lists/partial" "$d/cache/partial"; cd "$d/repo"; set -- `+engine.QuoteAll(holds), dir)
	if m.deb {
		s.text.WriteString(`: > "$d/status"; apt="apt-get -qy -o Dir::State::status=$d/status -o Dir::Cache::Archives=$d/cache` + ownLists("$d/lists") + `"
$apt update >&2; $apt install --download-only --no-install-recommends "$@" >&2
n=0; for f in "$d"/cache/*.deb; do
	n=$((n + 1)); mv "$f" $n.deb; dpkg-deb --field $n.deb
	printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' $n.deb "$(stat -c %s $n.deb)" "$(sha256sum < $n.deb | cut -d' ' -f1)"
done > Packages
`)
	} else {
		s.text.WriteString(`index=$(command -v createrepo_c || command -v createrepo) || { echo 'install createrepo_c on this host, to index the packages' >&2; exit 1; }
. /etc/os-release
` + m.program + ` install -y --downloadonly --downloaddir="$d/repo" --installroot="$d/cache" --releasever="${VERSION_ID%%.*}" --setopt=install_weak_deps=False --setopt=module_platform_id="$PLATFORM_ID" "$@" >&2
rpm --define '_pkgverify_level signature' --checksig ./*.rpm >&2; "$index" . >&2
`)
	}
	s.line(`find . -type f | cut -c3-`)
	if out, err = host.Run(ctx, engine.Command{Script: s.text.String()}); err != nil {
		return nil, err
	}
	for _, name := range strings.Fields(out) {
		if err := take(name, func(w io.Writer) error { return host.Download(ctx, dir+"/repo/"+name, w) }); err != nil {
			return nil, err
		}
	}
	return holds, nil
}
