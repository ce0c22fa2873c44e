package steps

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/secret"
)

// marksDir has a record for each file that a step wrote: the secret.Marks of every content that it has had, so that
// they outlast a rollback. If the first write replaced a file, the record begins with the checksum of that unmarked content.
const marksDir = StateDir + "/marks"

// recorded ends each addition to a record, and tells one without marks from one that a crash left empty.
const recorded = "."

// marks returns the marks of the secrets in the file's content.
func (f File) marks(ctx context.Context) secret.Marks {
	if f.Secret && f.View == nil {
		return secret.MarkAll(f.Content)
	}
	return secret.From(ctx).Mark(f.Content)
}

// mark adds to the file's record. With replacing, what is in place is about to be replaced.
func (s *script) mark(file string, marks secret.Marks, replacing bool) {
	record := entry(marksDir, file)
	s.directory(marksDir)
	if replacing {
		s.line("[ -s %s ] || [ ! -f %s ] || sha256sum < %s > %s", record, file, file, record)
	}
	s.line("echo %s %s >> %s", string(marks), recorded, record)
}

// secrets returns what to mask in the change from old to the file's content, given the file's record.
func (f File) secrets(ctx context.Context, old engine.File, record []byte) *secret.Set {
	known := secret.From(ctx)
	known.Recall(old.Content, secret.Marks(record))
	// A file that is for everyone to read has no place for a secret, and the View of a Secret leaves its own out.
	if unmarked(old.Content, record) && (f.MayHoldSecrets || old.Mode.Perm()&f.mode()&0o004 == 0 && !f.Secret) {
		return known.ComparingUnmarked(f.Path, old.Content, f.Content)
	}
	return known.Comparing(f.Path, old.Content, f.Content)
}

// unmarked reports whether a content was written without marks, given its file's record.
func unmarked(content, record []byte) bool {
	words, sum := strings.Fields(string(record)), sha256.Sum256(content)
	return !slices.Contains(words, recorded) || slices.Contains(words, hex.EncodeToString(sum[:]))
}

// ReadToShow reads those of the files that exist, and adds the secrets in them to the context's. It returns their contents with
// all masked that may be secret, and names those that hold a secret or once did.
func ReadToShow(ctx context.Context, host engine.Observer, files ...string) (shown map[string]string, held []string, _ error) {
	paths := slices.Clone(files)
	for _, file := range files {
		paths = append(paths, entry(marksDir, file))
	}
	found, err := host.Read(ctx, paths...)
	known, shown := secret.From(ctx), map[string]string{}
	for _, name := range files {
		file, record := found[name], found[entry(marksDir, name)].Content
		if len(file.Content) == 0 {
			continue
		}
		if bytes.ContainsRune(record, ':') { // only a mark has one
			held = append(held, name)
		}
		known.Recall(file.Content, secret.Marks(record))
		known.AddLikely(name, file.Content)
		own := known
		if unmarked(file.Content, record) && file.Mode.Perm()&0o004 == 0 {
			own = known.ComparingUnmarked(name, file.Content, nil)
		}
		shown[name] = own.Redact(string(file.Content))
	}
	return shown, held, err
}

// RecallSecrets adds to the context's secrets those that steps have written to these files.
func RecallSecrets(ctx context.Context, host engine.Observer, files ...string) error {
	paths := slices.Clone(files)
	for _, file := range files {
		paths = append(paths, entry(marksDir, file))
	}
	found, err := host.Read(ctx, paths...)
	for _, file := range files {
		secret.From(ctx).Recall(found[file].Content, secret.Marks(found[entry(marksDir, file)].Content))
	}
	return err
}

// noteSecrets returns the changes that mark secrets in files that are as they should be. An earlier
// release may have written them, or a value may have become secret since.
func (files Files) noteSecrets(ctx context.Context, host engine.Observer) (changes []engine.Change, _ error) {
	var paths []string
	marks := map[string]secret.Marks{}
	for _, f := range files {
		if !f.MayHoldSecrets && (f.Secret || f.mode()&0o004 != 0) {
			continue
		}
		if marks[f.Path] = f.marks(ctx); marks[f.Path] != "" {
			paths = append(paths, entry(marksDir, f.Path))
		}
	}
	if len(paths) == 0 {
		return nil, nil
	}
	records, err := host.Read(ctx, paths...)
	if err != nil {
		return nil, err
	}
	for _, f := range files {
		if !secret.Marks(records[entry(marksDir, f.Path)].Content).Include(marks[f.Path]) {
			s := newScript()
			s.mark(f.Path, marks[f.Path], false)
			changes = append(changes, bookkeeping(s.change("note which parts of "+f.Path+" are secret")))
		}
	}
	return changes, nil
}
