package leftovers

import (
	"bytes"
	"context"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/prose"
)

// pkiLink is where Kubespray links the certificates' directory to, for programs that expect kubeadm's.
const pkiLink = "/etc/kubernetes/pki"

// handledByRole matches the files of Kubespray's that a role has dealt with by now, though in a dry run the ledger still has them.
var handledByRole = regexp.MustCompile(`^/etc/(etcd\.env|containerd/.*|systemd/system/(containerd|etcd|kubelet|k8s-certs-renew)\.(service|timer))$`)

// last returns the steps that follow the roles' own. They undo the rest of the ledger, and delete what Kubespray put on the host.
// One step does both, because the ledger's original of a file that Kubespray wrote must not come back.
func (h Host) last() []engine.Step {
	var dirs steps.RemoveIfEmpty
	for _, p := range h.places() {
		if !p.shared {
			dirs = append(dirs, p.dir)
		}
	}
	return []engine.Step{engine.StepFunc(h.planFiles), h.IfKubespray(dirs)}
}

func (h Host) planFiles(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	built, err := h.byKubespray(ctx, host)
	if err != nil {
		return nil, err
	}
	if !built {
		return steps.Restore{Paths: []string{"/"}}.Plan(ctx, host)
	}
	ledger, err := steps.ReadLedger(ctx, host)
	if err != nil {
		return nil, err
	}
	found, err := h.find(ctx, host, ledger)
	if err != nil {
		return nil, err
	}
	// In a dry run, first has not removed root's kubeconfig from the ledger.
	root, err := host.Read(ctx, steps.Original(rootConfig))
	if err != nil {
		return nil, err
	}
	_, disowned := withoutCluster(root[steps.Original(rootConfig)].Content, h.Keys.Cluster)
	undone := slices.DeleteFunc(slices.Concat(ledger.Created, slices.DeleteFunc(ledger.Replaced, handledByRole.MatchString)), func(file string) bool {
		return file == rootConfig && disowned || slices.ContainsFunc(found, func(name string) bool {
			return name == file || strings.HasSuffix(name, "/") && strings.HasPrefix(file, name)
		})
	})
	return steps.Group{deletion(found), steps.Restore{Paths: undone}}.Plan(ctx, host)
}

// find returns the paths that are Kubespray's. That of a directory ends in /.
// A file that spray has replaced is judged by its original, and is among them even if it has gone since.
func (h Host) find(ctx context.Context, host engine.Observer, ledger steps.Ledger) ([]string, error) {
	places := h.places()
	var dirs []string
	for _, p := range places {
		dirs = append(dirs, p.dir)
	}
	names, err := list(ctx, host, dirs...)
	if err != nil {
		return nil, err
	}
	for _, file := range ledger.Replaced {
		names[path.Dir(file)] = append(names[path.Dir(file)], path.Base(file))
	}
	type candidate struct{ file, original, holding string }
	var candidates []candidate
	toRead := []string{pkiLink}
	for _, p := range places {
		if p.needs != "" && !slices.Contains(names[path.Dir(p.needs)], path.Base(p.needs)+"/") {
			continue
		}
		pattern := p.pattern()
		for _, name := range names[p.dir] {
			if !pattern.MatchString(name) {
				continue
			}
			s := candidate{file: strings.TrimSuffix(p.dir, "/") + "/" + name, holding: p.holding}
			if s.original = s.file; slices.Contains(ledger.Replaced, s.file) {
				s.original = steps.Original(s.file)
			}
			if candidates = append(candidates, s); s.holding != "" {
				toRead = append(toRead, s.original)
			}
		}
	}
	files, err := host.Read(ctx, toRead...)
	if err != nil {
		return nil, err
	}
	var found []string
	if files[pkiLink].Link == h.Paths.Certs {
		found = append(found, pkiLink)
	}
	for _, s := range candidates {
		if bytes.Contains(files[s.original].Content, []byte(s.holding)) {
			found = append(found, s.file)
		}
	}
	slices.Sort(found)
	return slices.Compact(found), nil
}

// list returns the names in each directory, but for hidden ones. That of a directory ends in /; that of a link never does.
func list(ctx context.Context, host engine.Observer, dirs ...string) (map[string][]string, error) {
	dirs = slices.Compact(slices.Sorted(slices.Values(dirs)))
	out, err := host.Query(ctx, engine.Command{Script: `for d in ` + engine.QuoteAll(dirs) + `; do for f in "$d"/*; do
	if [ -L "$f" ] || [ -f "$f" ]; then printf '%s\0%s\0' "$d" "${f##*/}"; elif [ -d "$f" ]; then printf '%s\0%s/\0' "$d" "${f##*/}"; fi
done; done`})
	names := map[string][]string{}
	for fields := strings.Split(out, "\x00"); len(fields) > 2; fields = fields[2:] {
		names[fields[0]] = append(names[fields[0]], fields[1])
	}
	return names, err
}

// deletion deletes paths as find returns them, with one change for the files of each directory. It never follows a link.
type deletion []string

// Plan implements engine.Step.
func (d deletion) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	var trees steps.Purge
	var dirs []string
	files := map[string][]string{}
	for _, file := range d {
		if tree, isTree := strings.CutSuffix(file, "/"); isTree {
			trees.Paths = append(trees.Paths, tree)
			continue
		}
		dir := path.Dir(file)
		if files[dir] = append(files[dir], file); len(files[dir]) == 1 {
			dirs = append(dirs, dir)
		}
	}
	var changes []engine.Change
	for _, dir := range dirs {
		var names, paths []string
		for _, file := range files[dir] {
			// The original goes last: until then it tells whose the file is.
			names, paths = append(names, backupSuffix.ReplaceAllString(path.Base(file), ".*~")), append(paths, file, steps.LastGood(file), steps.Original(file))
		}
		summary := "delete from " + dir + ": " + prose.Some(slices.Compact(names), 5)
		changes = append(changes, steps.Run(summary, engine.Command{Script: "rm -f " + engine.QuoteAll(paths)}))
	}
	if len(trees.Paths) == 0 {
		return changes, nil
	}
	last, err := trees.Plan(ctx, host)
	return append(changes, last...), err
}
