package parts

import (
	"context"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const nginxStream = "usr/lib/nginx/modules/ngx_stream_module.so"

var (
	triplet     = map[string]string{"amd64": "x86_64-linux-gnu", "arm64": "aarch64-linux-gnu"}[arch]
	libraryDirs = []string{"usr/lib/" + triplet, "lib/" + triplet}
	commandDirs = []string{"usr/sbin", "usr/bin", "sbin", "bin"}
)

// baseLayers holds libc.tar, and netfilter.tar and nginx.tar, which go on top of it. They have just
// the files that their programs load, because unpacking images is most of an install's work.
func (c *Cache) baseLayers() part {
	return part{"base-layers", func(ctx context.Context, j job) error {
		unpacked, _, err := c.unpackDebs(ctx, j, "*.deb")
		if err != nil {
			return err
		}
		t := tree{unpacked, c.path(system(), "rootfs")}
		libc := &layer{tree: t}
		libc.addLibc()
		netfilter, nginx := &layer{tree: t, below: libc.entries}, &layer{tree: t, below: libc.entries}
		netfilter.addNetfilter()
		nginx.addNginx()
		for name, l := range map[string]*layer{"libc": libc, "netfilter": netfilter, "nginx": nginx} {
			if l.err != nil {
				return l.err
			}
			if err := writeArchive(filepath.Join(j.out, name+".tar"), l.entries); err != nil {
				return err
			}
		}
		return nil
	}}
}

func (l *layer) addLibc() {
	l.entries = []entry{
		{name: "tmp/", mode: 0o1777}, {name: "run/"}, {name: "usr/bin/"}, {name: "usr/sbin/"}, {name: "usr/lib64/"},
		{name: "bin", link: "usr/bin"}, {name: "sbin", link: "usr/sbin"},
		{name: "lib", link: "usr/lib"}, {name: "lib64", link: "usr/lib64"}, {name: "var/run", link: "../run"},
		{name: "etc/nsswitch.conf", text: "hosts: files dns\n"},
		{name: "etc/passwd", text: "root:x:0:0::/:/bin/sh\nnginx:x:101:101::/:/bin/false\nnobody:x:65534:65534::/:/bin/false\n"},
		{name: "etc/group", text: "root:x:0:\nnginx:x:101:\nnogroup:x:65534:\n"},
	}
	for _, name := range []string{"libc.so.6", "libpthread.so.0", "libdl.so.2", "libresolv.so.2"} {
		l.addProgram(libraryDirs[0]+"/"+name, name, libraryDirs...)
	}
	shell, err := l.tree.find("dash", commandDirs...)
	if l.fail(err) {
		return
	}
	loader, err := interpreter(shell)
	if !l.fail(err) {
		l.entries = append(l.entries, entry{name: "usr" + loader, link: "/" + libraryDirs[0] + "/" + filepath.Base(loader)})
	}
}

func (l *layer) addNetfilter() {
	l.addProgram("usr/bin/sh", "dash", commandDirs...)
	for _, name := range []string{"xtables-nft-multi", "nft", "conntrack", "ipset"} {
		l.addProgram("usr/sbin/"+name, name, commandDirs...)
	}
	for _, family := range []string{"iptables", "ip6tables"} {
		for _, suffix := range []string{"", "-save", "-restore"} {
			l.entries = append(l.entries, entry{name: "usr/sbin/" + family + suffix, link: "xtables-nft-multi"})
		}
	}
	dir, err := l.tree.find("xtables", libraryDirs...)
	if l.fail(err) {
		return
	}
	extensions, _ := filepath.Glob(filepath.Join(dir, "*.so"))
	for _, path := range extensions {
		l.addFile(libraryDirs[0]+"/xtables/"+filepath.Base(path), path)
	}
	if protocols, err := l.tree.find("protocols", "etc"); !l.fail(err) {
		l.entries = append(l.entries, entry{name: "etc/protocols", from: protocols, mode: 0o644})
	}
}

func (l *layer) addNginx() {
	l.addProgram("usr/sbin/nginx", "nginx", commandDirs...)
	l.addProgram(nginxStream, nginxStream, ".")
	l.entries = append(l.entries,
		entry{name: "var/lib/nginx/"}, entry{name: "var/cache/nginx/"},
		entry{name: "var/log/nginx/access.log", link: "/dev/stdout"},
		entry{name: "var/log/nginx/error.log", link: "/dev/stderr"},
		entry{name: "etc/nginx/nginx.conf", text: "events {}\nhttp { server { listen 80; return 200; } }\n"})
}

// A tree is a list of root directories, searched in order.
type tree []string

func (t tree) find(name string, dirs ...string) (string, error) {
	for _, root := range t {
		for _, dir := range dirs {
			path := filepath.Join(root, dir, name)
			if _, err := os.Stat(path); err == nil {
				return path, nil
			}
		}
	}
	return "", fmt.Errorf("the distribution's packages have no %s in %s", name, strings.Join(dirs, " or "))
}

// A layer collects programs and the libraries that they need, and any error on the way.
type layer struct {
	tree           tree
	below, entries []entry
	err            error
}

func (l *layer) fail(err error) bool {
	l.err = errors.Join(l.err, err)
	return err != nil
}

func (l *layer) addProgram(as, name string, dirs ...string) {
	if path, err := l.tree.find(name, dirs...); !l.fail(err) {
		l.addFile(as, path)
	}
}

func (l *layer) addFile(as, path string) {
	same := func(e entry) bool { return e.name == as }
	if slices.ContainsFunc(l.below, same) || slices.ContainsFunc(l.entries, same) {
		return
	}
	l.entries = append(l.entries, entry{name: as, from: path})
	f, err := elf.Open(path)
	if l.fail(err) {
		return
	}
	needed, err := f.ImportedLibraries()
	l.fail(errors.Join(err, f.Close()))
	for _, name := range needed {
		l.addProgram(libraryDirs[0]+"/"+name, name, libraryDirs...)
	}
}

func interpreter(program string) (string, error) {
	f, err := elf.Open(program)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	for _, p := range f.Progs {
		if p.Type == elf.PT_INTERP {
			path, err := io.ReadAll(p.Open())
			return strings.TrimRight(string(path), "\x00"), err
		}
	}
	return "", fmt.Errorf("%s names no dynamic loader", program)
}
