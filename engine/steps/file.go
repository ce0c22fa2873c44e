package steps

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/secret"
)

// File is a small file, owned by root, whose whole content is known.
// It is written beside its place, synced and renamed, so a failed write leaves the old one.
type File struct {
	Path    string
	Content []byte
	Mode    fs.FileMode // 0644 if zero, or 0600 for a Secret
	Secret  bool        // its content is not shown
	// MayHoldSecrets is for a content that the operator gives. While it holds one of the context's secrets, its Mode is 0600 if zero.
	MayHoldSecrets bool
	// Inherited says that the content comes from another installer's files. What looks like a password in it counts as one.
	Inherited bool
	// Link makes the file a symbolic link to this path instead.
	Link string
	// Lasting keeps a Service's rollback from undoing the write, as for a key that may have been used.
	Lasting bool
	// View, if set, turns a content into the text that a diff compares. That of a Secret must leave its secrets out.
	View func(content []byte) []byte
	// Effects, if set, returns the Change's effects, given the content that is replaced.
	Effects func(old []byte) []string
}

// Plan implements engine.Step.
func (f File) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	return Files{f}.Plan(ctx, host)
}

// Files are written in order.
type Files []File

// Plan implements engine.Step.
func (files Files) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	stale, err := files.stale(ctx, host)
	if err != nil {
		return nil, err
	}
	changes := make([]engine.Change, len(stale))
	for i, w := range stale {
		changes[i] = w.Change
	}
	notes, err := slices.DeleteFunc(slices.Clone(files), func(f File) bool {
		return !f.MayHoldSecrets || slices.ContainsFunc(stale, func(w write) bool { return w.path == f.Path })
	}).noteSecrets(ctx, host)
	return append(changes, notes...), err
}

// write is a change to one path.
type write struct {
	engine.Change
	path string
}

func (files Files) stale(ctx context.Context, host engine.Observer) ([]write, error) {
	if len(files) == 0 {
		return nil, nil
	}
	paths := make([]string, len(files))
	for i, f := range files {
		if paths[i] = f.Path; f.Inherited {
			secret.From(ctx).AddLikely(f.Path, f.Content)
		}
	}
	live, err := host.Read(ctx, paths...)
	if err != nil {
		return nil, err
	}
	var changed []string
	for _, f := range files {
		if old := live[f.Path].Content; len(old) > 0 && !bytes.Equal(old, f.Content) && f.shown() {
			changed = append(changed, entry(marksDir, f.Path))
		}
	}
	var records map[string]engine.File
	if len(changed) > 0 {
		if records, err = host.Read(ctx, changed...); err != nil {
			return nil, err
		}
	}
	var writes []write
	var masks []*secret.Set
	for _, f := range files {
		f = f.withSecretMode(ctx)
		old, exists := live[f.Path]
		if exists && old.Mode.IsDir() {
			return nil, fmt.Errorf("%s is a directory, but a file belongs there; move it away", f.Path)
		}
		summary := f.compare(old, exists)
		if summary == "" {
			continue
		}
		change := engine.Change{Summary: summary, Apply: f.Write}
		if f.Link == "" && f.shown() && !bytes.Equal(old.Content, f.Content) {
			secrets := f.secrets(ctx, old, records[entry(marksDir, f.Path)].Content)
			change.Diff, masks = f.diff(old.Content, secrets), append(masks, secrets)
		}
		if f.Effects != nil && len(old.Content) > 0 {
			change.Effects = f.Effects(old.Content)
		}
		writes = append(writes, write{change, f.Path})
	}
	// The effects of one file may tell of its neighbours' settings.
	for _, w := range writes {
		for _, secrets := range masks {
			secrets.RedactAll(w.Effects)
		}
	}
	return writes, nil
}

// shown reports whether a change of the file has a diff.
func (f File) shown() bool { return !f.Secret || f.View != nil }

// withSecretMode returns f with mode 0600 if it has no Mode, may hold secrets, and does.
func (f File) withSecretMode(ctx context.Context) File {
	if f.MayHoldSecrets && f.Mode == 0 && secret.From(ctx).FoundIn(string(f.Content)) {
		f.Mode = 0o600
	}
	return f
}

func (f File) mode() fs.FileMode {
	if f.Secret {
		return cmp.Or(f.Mode, 0o600)
	}
	return cmp.Or(f.Mode, 0o644)
}

// compare returns the summary of the change from old to f, or "" if none is needed.
func (f File) compare(old engine.File, exists bool) string {
	switch {
	case f.Link != "" && old.Link == f.Link:
		return ""
	case f.Link != "":
		return fmt.Sprintf("link %s to %s", f.Path, f.Link)
	case !exists || old.Link != "" || !bytes.Equal(old.Content, f.Content):
		summary := "write " + f.Path
		if exists && old.Link == "" && old.Mode.Perm() != f.mode() {
			summary += fmt.Sprintf(", and change its mode from %04o to %04o", uint32(old.Mode.Perm()), uint32(f.mode()))
		}
		if f.Secret {
			summary += " (secret, not shown)"
		}
		return summary
	case old.Mode.Perm() != f.mode():
		return fmt.Sprintf("change the mode of %s from %04o to %04o", f.Path, uint32(old.Mode.Perm()), uint32(f.mode()))
	}
	return ""
}

// diff compares the views of the two contents, or the contents themselves where the views are the same.
func (f File) diff(old []byte, secrets *secret.Set) (diff string) {
	if f.View != nil {
		var before []byte
		if len(old) > 0 {
			before = f.View(old)
		}
		diff = secrets.Diff(f.Path, before, f.View(f.Content))
	}
	if diff == "" && !f.Secret {
		return secrets.Diff(f.Path, old, f.Content)
	}
	return diff
}

// Write writes the file whatever is there, for a Change that learns the content while it runs.
func (f File) Write(ctx context.Context, host engine.Target) error {
	f = f.withSecretMode(ctx)
	temp := beside(f.Path, "new")
	s := newScript()
	s.stateDirs()
	s.directory(path.Dir(f.Path))
	s.record(f.Path)
	if f.Link != "" {
		s.line("ln -sfT %s %s", f.Link, temp)
	} else {
		s.mark(f.Path, f.marks(ctx), true)
		s.line("[ ! -e %s ] || rm -f %s", temp, temp)
		// The umask gives the file its mode from the first byte on.
		s.line("umask %s", fmt.Sprintf("%03o", uint32(^f.mode()&0o777)))
		s.line("dd of=%s bs=1M conv=fsync status=none || { rm -f %s; exit 1; }", temp, temp)
		if f.mode()&0o111 != 0 {
			s.line("chmod %s %s", fmt.Sprintf("%o", uint32(f.mode())), temp)
		}
	}
	s.replace(temp, f.Path)
	return s.run(ctx, host, f.Content)
}

// Directory is a directory that exists. Its Mode applies only if the step makes it.
type Directory struct {
	Path string
	Mode fs.FileMode // 0755 if zero
}

// Plan implements engine.Step.
func (d Directory) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	found, err := host.Stat(ctx, d.Path)
	if err != nil || len(found) > 0 {
		return nil, err
	}
	s := newScript()
	s.stateDirs()
	s.directory(d.Path)
	s.line("chmod %s %s", fmt.Sprintf("%o", uint32(cmp.Or(d.Mode, 0o755))), d.Path)
	return []engine.Change{s.change("create " + d.Path)}, nil
}
