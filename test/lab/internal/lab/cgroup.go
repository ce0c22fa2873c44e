package lab

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/spray/spray/test/lab/internal/sys"
)

const (
	cgroupRoot   = "/sys/fs/cgroup"
	cgroupPrefix = "spray-lab."
)

func (l *Lab) cgroupName(h host) string { return cgroupPrefix + l.id + "." + h.name() }

func cgroupV1() bool { return !sys.Exists(filepath.Join(cgroupRoot, "cgroup.controllers")) }

// findCgroups lists a host's cgroups in every hierarchy, children first. It searches, because
// they lie below those of whoever started the host, and runc's record does not outlive a crash.
func findCgroups(root, name string) []string {
	var dirs []string
	_ = filepath.WalkDir(root, func(path string, d fs.DirEntry, err error) error {
		switch {
		case err != nil || !d.IsDir(): // cgroups come and go during the walk
		case strings.Contains(path+"/", "/"+name+"/"):
			dirs = append(dirs, path)
		case strings.HasPrefix(d.Name(), cgroupPrefix):
			return fs.SkipDir
		}
		return nil
	})
	slices.Reverse(dirs)
	return dirs
}

// destroyCgroups kills all that runs in a host's cgroups, and removes them.
func destroyCgroups(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var busy error
	err := sys.Await(ctx, func() (bool, error) {
		busy = nil
		for _, dir := range findCgroups(cgroupRoot, name) {
			err := unix.Rmdir(dir)
			if err == nil || errors.Is(err, unix.ENOENT) {
				continue
			}
			busy = fmt.Errorf("remove %s: %w", dir, err)
			// A frozen process does not die.
			if freezer := filepath.Join(dir, "freezer.state"); sys.Exists(freezer) {
				_ = os.WriteFile(freezer, []byte("THAWED"), 0)
			}
			procs, _ := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
			for field := range strings.FieldsSeq(string(procs)) {
				if pid, _ := strconv.Atoi(field); pid > 0 {
					_ = unix.Kill(pid, unix.SIGKILL) // it may have gone already
				}
			}
		}
		return busy == nil, nil
	})
	return errors.Join(err, busy)
}
