package engine

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"
)

// readScript reads the files that are its arguments, with the programs that the barest host has. It prints three sections
// of NUL-terminated fields, with an empty field between them: stat's records; pairs of a path and a piece of its content; and
// the records again, if there was a file that may have changed meanwhile. Files in /proc and /sys misstate their size, so they come in base64.
const readScript = `export LC_ALL=C; unset GREP_OPTIONS
describe() { stat --printf '%f:%u:%s:%i:%.9Y:%.9Z %n\0' -- "$@"; }
describe "$@"; [ $? -le 1 ] || exit 2
printf '\0'
for f; do
	shift
	if [ -L "$f" ]; then printf '%s\0' "$f"; readlink -n "$f"; printf '\0'
	elif [ -f "$f" ]; then
		case $f in
		/proc/* | /sys/*) printf '%s\0%s\0' "$f" "$(base64 -w0 "$f" 2>&1)" ;;
		*) set -- "$@" "$f" ;;
		esac
	fi
done
[ $# = 0 ] || grep -azHZ '' "$@"
printf '\0'
[ $# = 0 ] || describe "$@" 2>/dev/null
exit 0`

var errChanging = errors.New("it keeps changing while it is read")

func (t *target) readFiles(ctx context.Context, paths []string) (map[string]answer[File], error) {
	const attempts = 3
	files := make(map[string]answer[File], len(paths))
	for attempt, todo := 0, paths; attempt < attempts && len(todo) > 0; attempt++ {
		res, err := t.exec(ctx, Command{Script: "set -- " + QuoteAll(todo) + "\n" + readScript})
		if err != nil {
			return nil, err
		}
		got, err := parseFiles(todo, res)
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
	return files, nil
}

// parseFiles parses the outcome of readScript.
func parseFiles(paths []string, res Result) (map[string]answer[File], error) {
	fields := strings.Split(string(res.Stdout), "\x00")
	end := slices.Index(fields, "")
	if end < 0 {
		end = len(fields) - 1
	}
	records, failures, err := parseRecords(paths, fields[:end], res)
	if err != nil {
		return nil, err
	}
	pieces := map[string][]string{}
	for fields = fields[end+1:]; len(fields) > 1 && fields[0] != ""; fields = fields[2:] {
		pieces[fields[0]] = append(pieces[fields[0]], fields[1])
	}
	if len(fields) < 2 {
		return nil, errors.New("the answer was cut short")
	}
	later := byPath(fields)

	files := make(map[string]answer[File], len(records))
	for p, err := range failures {
		files[p] = answer[File]{err: err}
	}
	for p, record := range records {
		file, err := assemble(p, record, later[p], pieces[p])
		if _, reason, found := strings.Cut(string(res.Stderr), "grep: "+p+": "); err != nil && found && !meansAbsent(": "+firstLine(reason)) {
			err = errors.New(firstLine(reason))
		}
		if err != nil {
			err = fmt.Errorf("read %s: %w", p, err)
		}
		files[p] = answer[File]{file, err}
	}
	return files, nil
}

func firstLine(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return line
}

// assemble makes a File from its records before and after it was read, and from the pieces between its NULs.
func assemble(p, record, later string, pieces []string) (file File, err error) {
	var mode uint32
	var size int
	if _, err := fmt.Sscanf(record, "%x:%d:%d:", &mode, &file.UID, &size); err != nil {
		return file, fmt.Errorf("stat printed %q", record)
	}
	content := strings.Join(pieces, "\x00")
	switch file.Mode = fileMode(mode); {
	case file.Mode.Type() == fs.ModeSymlink:
		if file.Link = content; content == "" || later != "" {
			err = errChanging
		}
	case !file.Mode.IsRegular():
	case strings.HasPrefix(p, "/proc/"), strings.HasPrefix(p, "/sys/"):
		if file.Content, err = base64.StdEncoding.DecodeString(content); err != nil {
			err = errors.New(content)
		}
	default:
		if len(pieces) > 0 && len(content) == size-1 { // grep ends the last piece with a NUL, whether the file does or not
			content += "\x00"
		}
		if file.Content = []byte(content); later != record || len(content) != size {
			err = errChanging
		}
	}
	file.Content = slices.Clip(file.Content) // callers share it
	return file, err
}

var (
	fileTypes = map[uint32]fs.FileMode{
		0o010000: fs.ModeNamedPipe, 0o020000: fs.ModeDevice | fs.ModeCharDevice, 0o040000: fs.ModeDir,
		0o060000: fs.ModeDevice, 0o120000: fs.ModeSymlink, 0o140000: fs.ModeSocket,
	}
	specialBits = map[uint32]fs.FileMode{0o4000: fs.ModeSetuid, 0o2000: fs.ModeSetgid, 0o1000: fs.ModeSticky}
)

// fileMode converts Linux's st_mode.
func fileMode(raw uint32) fs.FileMode {
	mode := fs.FileMode(raw).Perm() | fileTypes[raw&0o170000]
	for bit, flag := range specialBits {
		if raw&bit != 0 {
			mode |= flag
		}
	}
	return mode
}

// byPath maps records of the form "description path" by their paths.
func byPath(records []string) map[string]string {
	all := make(map[string]string, len(records))
	for _, record := range records {
		if description, p, ok := strings.Cut(record, " "); ok {
			all[p] = description
		}
	}
	return all
}

// parseRecords returns stat's description of each path that exists, and the failures that do not mean absence.
// It relies on stat printing, in order, a record or an error line for each.
func parseRecords(paths, printed []string, res Result) (records map[string]string, failures map[string]error, _ error) {
	var complaints []string
	for line := range strings.Lines(string(res.Stderr)) {
		if strings.HasPrefix(line, "stat: ") {
			complaints = append(complaints, strings.TrimSpace(line))
		}
	}
	records, failures = byPath(printed), map[string]error{}
	missing := slices.DeleteFunc(slices.Clone(paths), func(p string) bool { return records[p] != "" })
	if res.Status > 1 || len(complaints) != len(missing) {
		return nil, nil, &ExitError{Status: res.Status, Stderr: string(res.Stderr)}
	}
	for i, p := range missing {
		if !meansAbsent(complaints[i]) {
			failures[p] = errors.New(complaints[i])
		}
	}
	return records, failures, nil
}

func meansAbsent(complaint string) bool {
	return strings.Contains(complaint, ": No such file or directory") || strings.Contains(complaint, ": Not a directory")
}

// statFiles returns the stamps of the paths.
func (t *target) statFiles(ctx context.Context, paths []string) (map[string]answer[Stamp], error) {
	res, err := t.exec(ctx, Command{Script: "LC_ALL=C exec stat -L --printf '" + StampFormat + ` %n\0' -- ` + QuoteAll(paths)})
	if err != nil {
		return nil, err
	}
	records, failures, err := parseRecords(paths, strings.Split(string(res.Stdout), "\x00"), res)
	if err != nil {
		return nil, fmt.Errorf("stat files: %w", err)
	}
	stamps := make(map[string]answer[Stamp], len(paths))
	for p, record := range records {
		stamps[p] = answer[Stamp]{value: Stamp(record)}
	}
	for p, err := range failures {
		stamps[p] = answer[Stamp]{err: err}
	}
	return stamps, nil
}
