// Package lab runs hosts with real sshd and systemd, on a network of their own, on one machine.
package lab

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/spray/spray/test/lab/internal/mirror"
	"github.com/spray/spray/test/lab/internal/parts"
	"github.com/spray/spray/test/lab/internal/sys"
)

// runtimeRoot holds the hosts' disks and all mount points. They are kept out of the checkout, so
// that deleting it can reach through no mount, and leaves what Down needs.
const runtimeRoot = "/var/lib/spray-lab"

// Lab names one lab, which need not be up.
type Lab struct {
	name    string
	dir     string // the inventory and the logs
	id      string // unique on the machine
	runtime string
}

// state is what Up decides and later commands need.
type state struct {
	RootFS        string
	VirtualRootFS string // with one, cp1 is a virtual machine
	// Systems has the hosts that do not run RootFS, by name, and under "" the rest.
	Systems          map[string]parts.System
	MTU              int
	DiskGB           int  // the size of each host's own file system; with 0 they share the machine's
	ControlPlaneEtcd bool // control planes hold etcd
	ControlPlaneNode bool // control planes run workloads
	Docker           bool // hosts may run Docker
	IPv6             bool // the bridge and the containers have IPv6 addresses too
	Workers          int  // at the start
}

// system returns what a host runs, unless it is the virtual machine.
func (s state) system(h host) parts.System {
	return cmp.Or(s.Systems[h.name()], s.Systems[""], parts.System{RootFS: s.RootFS, Repository: mirror.AptPath})
}

var labName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_-]{0,39}$`)

// Open finds the lab of that name in the directory base.
func Open(base, name string) (*Lab, error) {
	if !labName.MatchString(name) {
		return nil, fmt.Errorf("%q is no name for a lab: use up to 40 letters, digits, - and _", name)
	}
	base, err := filepath.Abs(base)
	if err != nil {
		return nil, err
	}
	dir := filepath.Join(resolve(base), name)
	id := fmt.Sprintf("%s-%.4x", name, sha256.Sum256([]byte(dir)))
	return &Lab{name: name, dir: dir, id: id, runtime: filepath.Join(runtimeRoot, id)}, nil
}

// resolve follows symbolic links as far as the path exists, so that one directory has one lab.
func resolve(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	return filepath.Join(resolve(filepath.Dir(path)), filepath.Base(path))
}

// Inventory is the path of the lab's hosts.yaml.
func (l *Lab) Inventory() string { return filepath.Join(l.dir, "hosts.yaml") }

func (l *Lab) path(elem ...string) string { return filepath.Join(l.runtime, filepath.Join(elem...)) }

func (l *Lab) load() (state, error) {
	var s state
	err := readJSON(l.path("state.json"), &s)
	if errors.Is(err, fs.ErrNotExist) {
		return s, fmt.Errorf("no lab is up in %s: run `lab up`, or check --name and LAB_DIR", l.dir)
	}
	if err == nil && !isNamespace(l.netns()) {
		return s, fmt.Errorf("the lab in %s has lost its network, as after a reboot: run `lab down` and `lab up`", l.dir)
	}
	return s, err
}

// editing guards the files and devices that all hosts share.
func (l *Lab) editing(ctx context.Context, fn func() error) error {
	return sys.Locked(ctx, l.path("lock"), fn)
}

func readJSON[T any](path string, into *T) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

func writeJSON[T any](path string, value T) error {
	text, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return sys.WriteFile(path, string(text), 0o644)
}
