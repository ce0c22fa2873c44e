package steps

import (
	"context"
	"fmt"
	"path"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/secret"
)

// Edit changes part of a file that the operator owns too, such as /etc/fstab. It follows
// links and keeps mode, owner and label. It stays out of the ledger, because putting an old
// copy back would lose the operator's later changes: the inverse Edit undoes it.
type Edit struct {
	Path string
	// Transform returns the content as it should be. An absent file counts as empty.
	Transform func(content string) string
	// IfExists leaves an absent file absent.
	IfExists bool
	// RemoveEmpty deletes the file when the edit takes away all that was in it.
	RemoveEmpty bool
}

// Plan implements engine.Step.
func (e Edit) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	old, exists, err := e.read(ctx, host)
	if err != nil || !exists && e.IfExists {
		return nil, err
	}
	content := e.Transform(old)
	if content == old {
		return nil, nil
	}
	diff := secret.From(ctx).Comparing(e.Path, []byte(old), []byte(content)).Diff(e.Path, []byte(old), []byte(content))
	return []engine.Change{{Summary: "edit " + e.Path, Diff: diff, Apply: e.apply}}, nil
}

func (e Edit) read(ctx context.Context, host engine.Observer) (content string, exists bool, err error) {
	const maxLinks = 8
	name := e.Path
	for range maxLinks {
		files, err := host.Read(ctx, name)
		file, exists := files[name]
		switch {
		case err != nil || !exists:
			return "", false, err
		case file.Mode.IsRegular():
			return string(file.Content), true, nil
		case file.Link == "":
			return "", false, fmt.Errorf("cannot edit %s: %s is not a regular file", e.Path, name)
		case path.IsAbs(file.Link):
			name = file.Link
		default:
			name = path.Join(path.Dir(name), file.Link)
		}
	}
	return "", false, fmt.Errorf("cannot edit %s: its symbolic links form a loop", e.Path)
}

// apply writes the edited file. It reads the file again, since a plan can be minutes old.
func (e Edit) apply(ctx context.Context, host engine.Target) error {
	old, _, err := e.read(ctx, host)
	if err != nil {
		return err
	}
	content := e.Transform(old)
	s := newScript()
	if content == "" && e.RemoveEmpty {
		s.line("[ -L %s ] || { rm -f %s; exit; }", e.Path, e.Path)
	}
	s.line(`file=$(readlink -m %s); new="${file%/*}/.${file##*/}.spray-new"`, e.Path)
	s.line(`trap 'rm -f "$new"' EXIT; umask 022`)
	s.line(`if [ -e "$file" ]; then cp -aT --remove-destination "$file" "$new"; else mkdir -p "${file%/*}/"; fi`)
	s.line(`dd of="$new" bs=1M conv=fsync status=none`)
	// In a container, /etc/hosts is often a mount, which cannot be renamed over.
	s.line(`if mountpoint -q "$file"; then cat "$new" > "$file"; else mv -fT "$new" "$file"; fi`)
	s.line(`[ ! -e /sys/fs/selinux/enforce ] || ! command -v restorecon >/dev/null || restorecon "$file"`)
	return s.run(ctx, host, []byte(content))
}

// BlockStart is the first line of a Block.
const BlockStart = "# BEGIN spray: these lines are rewritten on every run"

const blockEnd = "# END spray"

// Block is a Transform that keeps lines between two comments, at the end of the file unless
// they are somewhere else already. With no lines it removes the block.
func Block(lines ...string) func(string) string {
	var block string
	if len(lines) > 0 {
		block = BlockStart + "\n" + strings.Join(lines, "\n") + "\n" + blockEnd + "\n"
	}
	return func(content string) string {
		before, rest, found := strings.Cut(content, BlockStart+"\n")
		if !found && block != "" && content != "" && !strings.HasSuffix(content, "\n") {
			before += "\n"
		}
		// Where someone has deleted the end, there is no telling whose the rest is, so it stays.
		if _, after, ended := strings.Cut(rest, blockEnd); ended {
			rest = strings.TrimPrefix(after, "\n")
		}
		return before + block + rest
	}
}
