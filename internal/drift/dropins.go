package drift

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/shellwords"
	"github.com/spray/spray/internal/spec"
)

// unitDirs are where systemd looks for drop-ins. Of two with one name, the first counts.
var unitDirs = []string{
	"/etc/systemd/system.control", "/run/systemd/system.control", "/etc/systemd/system", "/run/systemd/system",
	"/usr/local/lib/systemd/system", "/usr/lib/systemd/system", "/lib/systemd/system",
}

// proxyDropIn is the name under which Kubespray and spray give a unit its proxy.
const proxyDropIn = "http-proxy.conf"

// DropIn is a file that changes how systemd runs a unit's process.
type DropIn struct {
	Unit steps.Unit
	Path string
	// Sets has the names of its settings, and "$NAME" for a variable. The values may be secret.
	Sets []string
}

func isDropIn(file string, unit steps.Unit) bool {
	dir := path.Dir(file)
	return path.Ext(file) == ".conf" && path.Base(dir) == string(unit)+".d" && slices.Contains(unitDirs, path.Dir(dir))
}

// dropIns returns the units' drop-ins. It reads them from the disk, so that one which systemd has yet to load counts too.
func dropIns(ctx context.Context, host engine.Observer, units ...steps.Unit) (found []DropIn, _ error) {
	var dirs []string
	for _, unit := range units {
		for _, dir := range unitDirs {
			dirs = append(dirs, dir+"/"+string(unit)+".d")
		}
	}
	out, err := host.Query(ctx, engine.Command{Script: "for d in " + engine.QuoteAll(dirs) +
		`; do for f in "$d"/*.conf; do [ ! -e "$f" ] || { printf '%s\0' "$f"; cat "$f"; printf '\0'; }; done; done`})
	seen := map[[2]string]bool{}
	for fields := strings.Split(out, "\x00"); len(fields) > 1; fields = fields[2:] {
		file, content := fields[0], fields[1]
		unit := strings.TrimSuffix(path.Base(path.Dir(file)), ".d")
		name := [2]string{unit, path.Base(file)}
		if sets := serviceSettings(content); len(sets) > 0 && !seen[name] {
			found = append(found, DropIn{steps.Unit(unit), file, sets})
		}
		seen[name] = true
	}
	return found, err
}

// serviceSettings returns what a unit file sets in [Service]. Accounting only measures.
func serviceSettings(content string) (sets []string) {
	var section string
	for line := range strings.Lines(strings.ReplaceAll(content, "\\\n", " ")) {
		line = strings.TrimSpace(line)
		name, value, assigns := strings.Cut(line, "=")
		switch name = strings.TrimSpace(name); {
		case strings.HasPrefix(line, "["):
			section = line
		case section != "[Service]" || !assigns || strings.HasPrefix(line, "#") || strings.HasPrefix(line, ";") || strings.HasSuffix(name, "Accounting"):
		case name == "Environment":
			sets = append(sets, variables(value)...)
		case name == "EnvironmentFile" && path.Base(strings.TrimSpace(value)) == "http-proxy.env": // where spray keeps a proxy's login
			sets = append(sets, "$HTTP_PROXY")
		default:
			sets = append(sets, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(sets)))
}

func variables(assignments string) (names []string) {
	words, err := shellwords.Split(assignments)
	if err != nil || len(words) == 0 {
		return []string{"Environment"}
	}
	for _, word := range words {
		if name, _, assigns := strings.Cut(word, "="); assigns && !strings.HasPrefix(name, "-") {
			names = append(names, "$"+name)
		}
	}
	return names
}

func isProxyVariable(set string) bool {
	return slices.Contains([]string{"$HTTP_PROXY", "$HTTPS_PROXY", "$NO_PROXY", "$SSL_CERT_FILE"}, strings.ToUpper(set))
}

// onlyProxy reports whether the drop-in is the one in which Kubespray or spray sets the proxy.
func (d DropIn) onlyProxy() bool {
	return path.Base(d.Path) == proxyDropIn && !slices.ContainsFunc(d.Sets, func(set string) bool { return !isProxyVariable(set) })
}

// Foreign returns the drop-ins of spray's units on h that neither spray, Kubespray nor one of the inventory's hooks has written.
func Foreign(ctx context.Context, host engine.Observer, c *spec.Cluster, h *spec.Host) ([]DropIn, error) {
	var units []steps.Unit
	if h.IsNode() {
		units = append(units, "kubelet.service")
	}
	if h.IsNode() && !h.Runtime.Foreign() {
		units = append(units, "containerd.service")
	}
	if h.EtcdMember && !h.Paths.StackedEtcd {
		units = append(units, "etcd.service")
	}
	found, err := dropIns(ctx, host, units...)
	return slices.DeleteFunc(found, func(d DropIn) bool {
		declared := Hooked(c, h, func(file string) bool { return file == d.Path })
		return d.onlyProxy() || len(declared) > 0
	}), err
}

// String names the drop-in and what it sets.
func (d DropIn) String() string {
	return fmt.Sprintf("the drop-in %s, which sets %s", d.Path, strings.Join(d.Sets, ", "))
}

// Remedy returns the command that has the unit on that host run as the inventory says.
func (d DropIn) Remedy(host string) string {
	return engine.Sh("spray exec %s -- mv %s %s && spray cluster", host, d.Path, d.Path+".off").Script
}

// Advice says what to do about the drop-in on that host.
func (d DropIn) Advice(host string) string {
	return "spray never deletes it: declare it as a file in hooks_before_install, or take it out of use with `" + d.Remedy(host) + "`"
}
