package steps

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
)

// Requirement is something that a host must have, and the packages that bring it.
type Requirement struct {
	Name     string
	AnyOf    []string // paths, of which one is enough
	Deb, RPM string
}

// Program requires a command.
func Program(name, deb, rpm string) Requirement {
	return Requirement{name, inDirs(name, "/usr/bin", "/usr/sbin", "/bin", "/sbin", "/usr/local/bin", "/usr/local/sbin"), deb, rpm}
}

// Library requires a shared library.
func Library(name, deb, rpm string) Requirement {
	return Requirement{name, inDirs(name, "/usr/lib", "/usr/lib64", "/lib64",
		"/usr/lib/x86_64-linux-gnu", "/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/lib/aarch64-linux-gnu"), deb, rpm}
}

// Named requires a package, by the name that the host's package manager knows.
func Named(name string) Requirement { return Requirement{Name: name, Deb: name, RPM: name} }

func inDirs(name string, dirs ...string) []string {
	for i := range dirs {
		dirs[i] += "/" + name
	}
	return dirs
}

// Package installs what a host lacks, with apt, dnf or yum. A host that
// lacks nothing needs no package manager, and its own is not run.
type Package struct {
	Needs []Requirement
	HTTP  HTTP // only the proxies apply
	// LockTimeout bounds the wait for a busy package manager. It is ten minutes if zero.
	LockTimeout time.Duration
	// Replaces names the packages that apt may remove because they conflict with a needed one. It removes no other.
	Replaces []string
	// Offline is used in place of the host's repositories, if it holds all the packages that the host lacks. It may be nil.
	Offline *Repository
}

type manager struct {
	program string
	deb     bool
	install string
	// refresh is tried when install fails. dnf and yum refresh their lists by themselves.
	refresh string
}

// managers are the supported package managers. None waits for a lock: only spray's own wait is bounded, and says why it waits.
var managers = []manager{
	{"/usr/bin/apt-get", true, "install -qy --no-install-recommends --no-remove -o DPkg::Lock::Timeout=0 " +
		"-o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confold -o Acquire::Retries=2", "update -q"},
	{"/usr/bin/dnf", false, "install -y --setopt=install_weak_deps=False --setopt=exit_on_lock=True", ""},
	{"/usr/bin/yum", false, "install -y --setopt=exit_on_lock=True", ""},
}

func (r Requirement) packageFor(m manager) string {
	if m.deb {
		return r.Deb
	}
	return r.RPM
}

func managerOf(ctx context.Context, host engine.Observer) (manager, error) {
	_, found, err := Package{}.observe(ctx, host)
	if i := slices.IndexFunc(managers, func(m manager) bool { return found[m.program] != "" }); i >= 0 {
		return managers[i], nil
	}
	return manager{}, cmp.Or(err, errors.New("the host has neither apt, dnf nor yum"))
}

// Plan implements engine.Step.
func (p Package) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	packages, m, err := p.packages(ctx, host)
	if err != nil || len(packages) == 0 {
		return nil, err
	}
	return []engine.Change{{
		Summary: "install " + strings.Join(packages, ", "),
		Apply: func(ctx context.Context, host engine.Target) error {
			if len(p.Offline.Lacks(packages)) == 0 {
				return p.installOffline(ctx, host, m, packages)
			}
			return p.install(ctx, host, m, packages)
		},
	}}, nil
}

// Lacking returns the packages that the step would install.
func (p Package) Lacking(ctx context.Context, host engine.Observer) ([]string, error) {
	packages, _, err := p.packages(ctx, host)
	return packages, err
}

func (p Package) packages(ctx context.Context, host engine.Observer) (packages []string, _ manager, _ error) {
	lacking, found, err := p.observe(ctx, host)
	if err != nil || len(lacking) == 0 {
		return nil, manager{}, err
	}
	i := slices.IndexFunc(managers, func(m manager) bool { return found[m.program] != "" })
	if i < 0 {
		return nil, manager{}, fmt.Errorf("the host lacks %s, and has neither apt, dnf nor yum; install what is missing and run again", names(lacking))
	}
	for _, r := range lacking {
		packages = append(packages, r.packageFor(managers[i]))
	}
	slices.Sort(packages)
	return slices.Compact(packages), managers[i], nil
}

func (p Package) observe(ctx context.Context, host engine.Observer) ([]Requirement, map[string]engine.Stamp, error) {
	var paths []string
	for _, m := range managers {
		paths = append(paths, m.program)
	}
	for _, r := range p.Needs {
		paths = append(paths, r.AnyOf...)
	}
	found, err := host.Stat(ctx, paths...)
	if err != nil {
		return nil, nil, err
	}
	installed, err := p.installedByName(ctx, host)
	return slices.DeleteFunc(slices.Clone(p.Needs), func(r Requirement) bool {
		return slices.Contains(installed, r.Name) || slices.ContainsFunc(r.AnyOf, func(file string) bool { return found[file] != "" })
	}), found, err
}

// installedByName asks the package database for the requirements that name no path.
func (p Package) installedByName(ctx context.Context, host engine.Observer) ([]string, error) {
	var asked []string
	for _, r := range p.Needs {
		if len(r.AnyOf) == 0 {
			asked = append(asked, r.Name)
		}
	}
	if len(asked) == 0 {
		return nil, nil
	}
	out, err := host.Query(ctx, engine.Command{Script: "for p in " + engine.QuoteAll(asked) + `; do
	if [ -x /usr/bin/apt-get ]; then dpkg-query -W -f '${Status}\n' "$p" | grep -q ' installed$'; else rpm -q --quiet --whatprovides "$p" || rpm -q --quiet "$p"; fi >/dev/null && echo "$p"
done; :`})
	return strings.Fields(out), err
}

func names(requirements []Requirement) string {
	all := make([]string, len(requirements))
	for i, r := range requirements {
		all[i] = r.Name
	}
	return strings.Join(all, ", ")
}

func (p Package) install(ctx context.Context, host engine.Target, m manager, packages []string) error {
	err := p.attempt(ctx, host, m, packages)
	if failed := new(engine.ExitError); errors.As(err, &failed) && m.refresh != "" {
		// One broken repository fails a refresh, yet the others may have all that is needed.
		refreshErr := p.run(ctx, host, m.program+" "+m.refresh)
		if refreshErr != nil && !errors.As(refreshErr, &failed) {
			return refreshErr
		}
		if err = p.attempt(ctx, host, m, packages); err != nil {
			err = errors.Join(refreshErr, err)
		}
	}
	if err != nil {
		return err
	}
	lacking, _, err := p.observe(ctx, host)
	if err == nil && len(lacking) > 0 {
		return fmt.Errorf("the host still lacks %s, though %s counts as installed; reinstall it, or if the name is a virtual one, give a real one", names(lacking), strings.Join(packages, ", "))
	}
	return err
}

// attempt runs the installation once. It lets apt remove packages only if a simulation shows that all of those are in Replaces.
func (p Package) attempt(ctx context.Context, host engine.Target, m manager, packages []string) error {
	command := m.program + " " + m.install + " " + engine.QuoteAll(packages)
	if m.deb && len(p.Replaces) > 0 {
		removing := strings.Replace(command, " --no-remove", "", 1)
		out, err := host.Query(ctx, engine.Command{Script: removing + ` --simulate 2>/dev/null | sed -n 's/^Remv \([^ :]*\).*/\1/p'`})
		if err != nil {
			return err
		}
		if removed := strings.Fields(out); len(removed) > 0 && !slices.ContainsFunc(removed, func(name string) bool { return !slices.Contains(p.Replaces, name) }) {
			command = removing
		}
	}
	return p.run(ctx, host, command)
}

// lockComplaint matches the lines in which a package manager says that it is locked, and by what.
var lockComplaint = regexp.MustCompile(`(?m)^.*(Could not get lock|locked by|Existing lock|holding the yum lock|` +
	`[Aa]pplication (with PID \d+ )?is:|can't create transaction lock.*temporarily unavailable|Failed to obtain rpm transaction lock).*$`)

// environment begins a script for the package manager.
func (p Package) environment() *script {
	s := newScript()
	s.line("export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1 NEEDRESTART_MODE=l")
	if p.HTTP.Proxy != "" || p.HTTP.SecureProxy != "" {
		s.line("export http_proxy=%s https_proxy=%s no_proxy=%s", p.HTTP.Proxy, p.HTTP.SecureProxy, p.HTTP.NoProxy)
	}
	return s
}

// run runs the package manager as soon as it is free.
func (p Package) run(ctx context.Context, host engine.Target, command string) error {
	s := p.environment()
	// With a session of its own and a nameless file for output, it outlives the connection.
	s.line(`log=$(mktemp); exec 7>"$log" 8<"$log"; rm -f "$log"`)
	s.text.WriteString("setsid " + command + " </dev/null >&7 2>&7 7>&- 8<&- &\n")
	s.line(`wait $! || { status=$?; cat <&8 >&2; exit $status; }`)

	var outcome error
	// The attempt takes the outer context: the deadline is for the lock, not for the work.
	err := engine.Await(ctx, "the package manager", cmp.Or(p.LockTimeout, 10*time.Minute), func(context.Context) error {
		outcome = s.run(ctx, host, nil)
		if failed := new(engine.ExitError); errors.As(outcome, &failed) {
			if said := lockComplaint.FindAllString(failed.Stderr, 3); said != nil {
				return errors.New(strings.Join(strings.Fields(strings.Join(said, " ")), " "))
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("%w; let that finish, and run again", err)
	}
	return outcome
}
