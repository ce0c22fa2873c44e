package engine

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
)

// tarScript archives the paths on its input.
// GNU tar 1.26 has no --verbatim-files-from; for absolute paths --no-unquote does the same.
const tarScript = "TAR_OPTIONS= LC_ALL=C exec tar -cf - -b 1 -P --format=gnu --numeric-owner --no-recursion " +
	"--ignore-failed-read --hard-dereference --null --no-unquote -T -"

var errChanging = errors.New("it keeps changing while it is read")

func (t *target) readFiles(ctx context.Context, paths []string) (map[string]answer[File], error) {
	const attempts = 3
	files := make(map[string]answer[File], len(paths))
	for attempt, todo := 0, paths; attempt < attempts && len(todo) > 0; attempt++ {
		res, err := t.exec(ctx, Command{Script: tarScript, Stdin: []byte(strings.Join(todo, "\x00") + "\x00")})
		if err != nil {
			return nil, err
		}
		got, err := parseTar(todo, res)
		if err != nil {
			return nil, fmt.Errorf("read files: %w", err)
		}
		var again []string
		for _, p := range todo {
			delete(files, p)
			if a, ok := got[p]; ok {
				files[p] = a
			}
			if errors.Is(got[p].err, errChanging) {
				again = append(again, p)
			}
		}
		todo = again
	}
	return files, t.readKernelFiles(ctx, paths, files)
}

func parseTar(paths []string, res Result) (map[string]answer[File], error) {
	// Status 1 is a file that changed, and an archive is never empty.
	if res.Status > 1 || len(res.Stdout) == 0 {
		return nil, &ExitError{Status: res.Status, Stderr: string(res.Stderr)}
	}
	files := map[string]answer[File]{}
	for archive := tar.NewReader(bytes.NewReader(res.Stdout)); ; {
		header, err := archive.Next()
		if err == io.EOF {
			break
		}
		if err != nil && !errors.Is(err, tar.ErrInsecurePath) {
			return nil, err
		}
		content, err := io.ReadAll(archive)
		if err != nil {
			return nil, err
		}
		// Clipped, because callers share it.
		file := File{Content: slices.Clip(content), Mode: header.FileInfo().Mode(), UID: header.Uid, Link: header.Linkname}
		files[path.Clean(header.Name)] = answer[File]{value: file}
	}
	for _, p := range paths {
		a, archived := files[p]
		switch complaint := tarComplaint(res.Stderr, p); {
		case archived && (complaint == "" || a.value.Mode.IsDir() || isKernelFile(p)):
		case !archived && meansAbsent(complaint), strings.Contains(complaint, "File removed before"):
			delete(files, p)
		case strings.Contains(complaint, "socket ignored"):
			files[p] = answer[File]{value: File{Mode: fs.ModeSocket}}
		case strings.Contains(complaint, "file changed as"), strings.Contains(complaint, "File shrank"):
			files[p] = answer[File]{err: fmt.Errorf("read %s: %w", p, errChanging)}
		case complaint == "":
			files[p] = answer[File]{err: fmt.Errorf("read %s: tar left it out: %s", p, bytes.TrimSpace(res.Stderr))}
		default:
			files[p] = answer[File]{err: fmt.Errorf("read %s: %s", p, strings.TrimPrefix(complaint, "Warning: "))}
		}
	}
	return files, nil
}

// tarComplaint finds what tar said about one path.
func tarComplaint(stderr []byte, p string) string {
	_, rest, _ := bytes.Cut(stderr, []byte("tar: "+tarEscape(p)+": "))
	line, _, _ := bytes.Cut(rest, []byte("\n"))
	return string(line)
}

// tarEscape spells a path as tar's messages do in the C locale.
func tarEscape(p string) string {
	var escaped []byte
	for _, c := range []byte(p) {
		if i := strings.IndexByte("\a\b\f\n\r\t\v\\:", c); i >= 0 {
			escaped = append(escaped, '\\', `abfnrtv\:`[i])
		} else if c < ' ' || c > '~' {
			escaped = fmt.Appendf(escaped, `\%03o`, c)
		} else {
			escaped = append(escaped, c)
		}
	}
	return string(escaped)
}

func meansAbsent(complaint string) bool {
	return strings.Contains(complaint, ": No such file or directory") || strings.Contains(complaint, ": Not a directory")
}

func isKernelFile(p string) bool {
	return strings.HasPrefix(p, "/proc/") || strings.HasPrefix(p, "/sys/")
}

// readKernelFiles reads the files in /proc and /sys again. They misstate their size, so tar cannot read them.
func (t *target) readKernelFiles(ctx context.Context, paths []string, files map[string]answer[File]) error {
	paths = slices.DeleteFunc(slices.Clone(paths), func(p string) bool {
		a, ok := files[p]
		return !ok || a.err != nil || !a.value.Mode.IsRegular() || !isKernelFile(p)
	})
	if len(paths) == 0 {
		return nil
	}
	out, err := t.Query(ctx, Command{Script: "for f in " + QuoteAll(paths) + `; do printf '%s\n' "$(base64 -w0 "$f" 2>&1)"; done`})
	if err != nil {
		return err
	}
	lines := strings.Split(out, "\n")
	if len(lines) != len(paths)+1 {
		return fmt.Errorf("read %s: %s", strings.Join(paths, ", "), tail(out))
	}
	for i, p := range paths {
		a := files[p]
		if a.value.Content, err = base64.StdEncoding.DecodeString(lines[i]); err != nil {
			a.err = fmt.Errorf("read %s: %s", p, lines[i])
		}
		files[p] = a
	}
	return nil
}

// statFiles returns the stamps of the paths. It relies on stat printing, in order, a record or an error line for each.
func (t *target) statFiles(ctx context.Context, paths []string) (map[string]answer[Stamp], error) {
	res, err := t.exec(ctx, Command{Script: "LC_ALL=C exec stat -L --printf '" + StampFormat + ` %n\0' -- ` + QuoteAll(paths)})
	if err != nil {
		return nil, err
	}
	stamps := make(map[string]answer[Stamp], len(paths))
	for record := range strings.SplitSeq(string(res.Stdout), "\x00") {
		if stamp, p, ok := strings.Cut(record, " "); ok {
			stamps[p] = answer[Stamp]{value: Stamp(stamp)}
		}
	}
	var complaints []string
	for line := range strings.Lines(string(res.Stderr)) {
		if strings.HasPrefix(line, "stat: ") {
			complaints = append(complaints, strings.TrimSpace(line))
		}
	}
	missing := slices.DeleteFunc(slices.Clone(paths), func(p string) bool { return stamps[p].value != "" })
	if res.Status > 1 || len(complaints) != len(missing) {
		return nil, fmt.Errorf("stat files: %w", &ExitError{Status: res.Status, Stderr: string(res.Stderr)})
	}
	for i, p := range missing {
		if !meansAbsent(complaints[i]) {
			stamps[p] = answer[Stamp]{err: errors.New(complaints[i])}
		}
	}
	return stamps, nil
}
