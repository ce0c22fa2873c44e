package steps

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/spray/spray/engine"
)

// Download fetches and verifies a program, or a tar archive of programs, and stages each
// beside its place under a hidden name. Nothing live changes until Install, or a Service
// that has the Download among its Programs, renames them.
//
// The host keeps a stamp of each program, so that one in place is known without reading it.
type Download struct {
	// ID names the content, such as "etcd 3.6.17 (amd64)". Where it comes from is no part of it.
	ID   string
	URL  string
	HTTP HTTP
	// Programs maps an archive's members to their paths on the host. A plain program has the one key "".
	Programs map[string]string
	// Loose lets the archive lack members, and other programs replace those that it has installed.
	Loose bool
	// Checksum is "sha256:HEX" or "sha512:HEX". If it is empty, FindChecksum supplies it.
	Checksum     string
	FindChecksum func(ctx context.Context, host engine.Observer) (string, error)
	// Advice, if set, returns what to add to the error of a fetched file that has another checksum.
	Advice func() string
	// Sender, if set, supplies the file from the operator's machine, and the host fetches nothing.
	Sender Sender
	// Adopt says that the programs at their paths are known to be of this version, although another tool put them
	// there. If all are present they are not fetched again. A plain program must also match Checksum, if that is set.
	Adopt bool
}

// Sender supplies one Download.
type Sender interface {
	// Available checks that Parcel can succeed, without fetching much.
	Available(ctx context.Context) error
	// Parcel returns the file, and its verified checksum in the form of Download.Checksum.
	Parcel(ctx context.Context) (p Parcel, checksum string, err error)
}

// placement is how far one program has come.
type placement int

const (
	missing placement = iota
	staged
	installed
	// adoptable is in place, but has yet to be recorded.
	adoptable
)

func (d Download) paths() []string { return slices.Sorted(maps.Values(d.Programs)) }

func (d Download) staged(program string) string {
	sum := sha256.Sum256([]byte(d.ID))
	return beside(program, hex.EncodeToString(sum[:4]))
}

// observe reads the record: the verified checksum, then a line of stamp and path per program.
func (d Download) observe(ctx context.Context, host engine.Observer) (map[string]placement, error) {
	record := entry(DownloadsDir, d.ID)
	var (
		candidates []string
		files      map[string]engine.File
		stamps     map[string]engine.Stamp
		g          errgroup.Group
	)
	for _, program := range d.paths() {
		candidates = append(candidates, program, d.staged(program))
	}
	g.Go(func() (err error) { files, err = host.Read(ctx, record); return err })
	g.Go(func() (err error) { stamps, err = host.Stat(ctx, candidates...); return err })
	if err := g.Wait(); err != nil {
		return nil, err
	}
	found := map[string]placement{}
	checksum, lines, _ := strings.Cut(string(files[record].Content), "\n")
	if checksum == "" && d.Adopt {
		return d.observeForeign(ctx, host, stamps)
	}
	if checksum == "" || d.Checksum != "" && d.Checksum != checksum {
		return found, nil
	}
	for line := range strings.Lines(lines) {
		stamp, program, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		switch engine.Stamp(stamp) {
		case "":
		case stamps[program]:
			found[program] = installed
		case stamps[d.staged(program)]:
			found[program] = staged
		default:
			if d.Loose && (stamp == "absent" || stamps[program] != "") {
				found[program] = installed
			}
		}
	}
	return found, nil
}

// Plan implements engine.Step.
func (d Download) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	found, err := d.observe(ctx, host)
	if found[d.paths()[0]] == adoptable {
		return []engine.Change{d.adopt()}, err
	}
	if err != nil || !slices.ContainsFunc(d.paths(), func(p string) bool { return found[p] == missing }) {
		return nil, err
	}
	if d.Sender != nil {
		return []engine.Change{{Summary: "send " + d.ID, Apply: d.send}}, nil
	}
	return []engine.Change{{Summary: "download " + d.ID, Apply: d.fetch}}, nil
}

// Available checks, without fetching it, that a download that the host still needs exists and can be verified.
func (d Download) Available(ctx context.Context, host engine.Observer) error {
	if changes, err := d.Plan(ctx, host); err != nil || len(changes) == 0 || changes[0].Kind == engine.Bookkeeping {
		return err
	}
	if d.Sender != nil {
		return d.Sender.Available(ctx)
	}
	if err := d.HTTP.Exists(ctx, host, d.URL); err != nil {
		return err
	}
	_, err := d.checksum(ctx, host)
	return err
}

func (d Download) checksum(ctx context.Context, host engine.Observer) (checksum string, err error) {
	if checksum = d.Checksum; checksum == "" && d.FindChecksum != nil {
		if checksum, err = d.FindChecksum(ctx, host); err != nil {
			return "", err
		}
	}
	if !strings.HasPrefix(checksum, "sha256:") && !strings.HasPrefix(checksum, "sha512:") {
		return "", fmt.Errorf("%s has no SHA-256 or SHA-512 checksum to be verified against", d.ID)
	}
	return checksum, nil
}

func (d Download) fetch(ctx context.Context, host engine.Target) error {
	checksum, err := d.checksum(ctx, host)
	if err != nil {
		return err
	}
	var advice string
	if d.Advice != nil {
		advice = "; " + d.Advice()
	}
	return d.receive(ctx, host, checksum, advice, func(file string) error { return d.HTTP.save(ctx, host, d.URL, file) })
}

func (d Download) send(ctx context.Context, host engine.Target) error {
	parcel, checksum, err := d.Sender.Parcel(ctx)
	if err != nil {
		return err
	}
	arrived, err := parcel.Send(ctx, host)
	if err != nil {
		return err
	}
	return d.receive(ctx, host, checksum, "", func(file string) error {
		_, err := host.Run(ctx, engine.Sh("mv -fT %s %s", arrived, file))
		return err
	})
}

// receive stages the programs of the file that save puts on the host.
func (d Download) receive(ctx context.Context, host engine.Target, checksum, advice string, save func(file string) error) (err error) {
	scratch := d.staged(d.paths()[0]) + ".d"
	prepare := newScript()
	prepare.stateDirs()
	for _, program := range d.paths() {
		prepare.directory(path.Dir(program))
	}
	prepare.line("rm -rf %s; : > %s; mkdir -m 700 %s", scratch, entry(createdDir, scratch), scratch)
	prepare.line(": > %s", entry(createdDir, scratch+"/download"))
	if err := prepare.run(ctx, host, nil); err != nil {
		return err
	}
	cleanUp := engine.Sh("rm -rf %s %s %s", scratch, entry(createdDir, scratch), entry(createdDir, scratch+"/download"))
	defer func() {
		if err != nil {
			_, _ = host.Run(ctx, cleanUp) // the first error is the one to report
		}
	}()
	if err := save(scratch + "/download"); err != nil {
		return err
	}
	s := d.stage(scratch, checksum, advice)
	s.text.WriteString(cleanUp.Script)
	return s.run(ctx, host, nil)
}

// stage verifies and unpacks the download in scratch.
func (d Download) stage(scratch, checksum, advice string) *script {
	algorithm, want, _ := strings.Cut(checksum, ":")
	record := entry(DownloadsDir, d.ID)
	s := newScript()
	s.line("cd %s", scratch)
	// OpenSSL uses the processor's SHA instructions, which coreutils often does not.
	s.line("sum=$(openssl dgst %s -r download 2>/dev/null || %s download); sum=${sum%%%% *}", "-"+algorithm, algorithm+"sum")
	s.line(`[ "$sum" = %s ] || { echo %s "$sum"%s >&2; exit 1; }`, want,
		fmt.Sprintf("%s is damaged, or not the file that was published: its %s should be %s, but is", withoutPassword(d.URL), algorithm, want), advice)
	if _, plain := d.Programs[""]; !plain {
		s.line("mkdir members; tar -xmf download -C members --no-same-owner")
	}
	s.line(`printf '%%s\n' %s > record`, checksum)
	for _, member := range slices.Sorted(maps.Keys(d.Programs)) {
		program, source := d.Programs[member], path.Join("members", member)
		if member == "" {
			source = "download"
		}
		if d.Loose {
			s.line(`if [ ! -f %s ]; then printf 'absent %%s\n' %s >> record; else`, source, program)
		} else {
			s.line("if [ ! -f %s ]; then echo %s >&2; exit 1; else", source, fmt.Sprintf("%s does not hold %s", withoutPassword(d.URL), member))
		}
		// A program that is in place already is adopted, so that nothing restarts for it.
		s.line(`if [ -x %s ] && [ "$(stat -Lc %%s %s)" = "$(stat -c %%s %s)" ] && [ "$(sha256sum < %s)" = "$(sha256sum < %s)" ]; then kept=%s`,
			program, program, source, program, source, program)
		s.line(`else kept=%s; : > %s; chmod 755 %s; mv -fT %s "$kept"; fi`, d.staged(program), entry(createdDir, d.staged(program)), source, source)
		s.line(`stat -L --printf %s "$kept" >> record; printf ' %%s\n' %s >> record; set -- "$@" "$kept"`, engine.StampFormat, program)
		s.line("fi")
	}
	s.line(`sync "$@"; cp record %s; mv -fT %s %s; cd /`, record+".new", record+".new", record)
	return s
}

// Install puts the staged programs in place. It is for programs that no Service runs.
func (d Download) Install() engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		change, paths, err := d.install(ctx, host)
		if len(paths) == 0 {
			return nil, err
		}
		return []engine.Change{change}, nil
	})
}

// install returns the change that installs the programs that are not in place, and their paths.
func (d Download) install(ctx context.Context, host engine.Observer) (engine.Change, []string, error) {
	found, err := d.observe(ctx, host)
	if err != nil {
		return engine.Change{}, nil, err
	}
	paths := slices.DeleteFunc(d.paths(), func(p string) bool { return found[p] >= installed })
	s := newScript()
	for _, program := range paths {
		s.line("[ -e %s ] || { echo %s >&2; exit 1; }", d.staged(program), d.ID+" has not been downloaded; do not skip the download")
	}
	for _, program := range paths {
		s.record(program)
		s.replace(d.staged(program), program)
	}
	return s.change("install " + d.ID), paths, nil
}

// Find returns the file from which one of the Download's programs can be run now, whether it is staged or installed.
// program is its path in Programs.
func (d Download) Find(ctx context.Context, host engine.Observer, program string) (string, error) {
	found, err := d.observe(ctx, host)
	switch {
	case err != nil:
		return "", err
	case found[program] == staged:
		return d.staged(program), nil
	case found[program] == installed:
		return program, nil
	}
	return "", fmt.Errorf("%s has not been downloaded: %w", d.ID, engine.ErrPending)
}

// observeForeign checks programs that another tool installed. It returns all of them as adoptable, or none.
func (d Download) observeForeign(ctx context.Context, host engine.Observer, stamps map[string]engine.Stamp) (map[string]placement, error) {
	absent := slices.DeleteFunc(d.paths(), func(program string) bool { return stamps[program] != "" })
	if len(absent) == len(d.Programs) || len(absent) > 0 && !d.Loose {
		return nil, nil
	}
	if program, plain := d.Programs[""]; plain && d.Checksum != "" {
		algorithm, want, _ := strings.Cut(d.Checksum, ":")
		sum, err := host.Query(ctx, engine.Sh("%s < %s", algorithm+"sum", program))
		if err != nil || !strings.HasPrefix(sum, want+" ") {
			return nil, err
		}
	}
	found := map[string]placement{}
	for _, program := range d.paths() {
		found[program] = adoptable
	}
	return found, nil
}

// adopt returns the change that records the programs as if they had been downloaded.
func (d Download) adopt() engine.Change {
	record := entry(DownloadsDir, d.ID)
	s := newScript()
	s.stateDirs()
	s.line(`{ printf '%%s\n' %s`, cmp.Or(d.Checksum, "adopted"))
	for _, program := range d.paths() {
		s.line(`if [ -e %s ]; then stat -L --printf %s %s; else printf absent; fi; printf ' %%s\n' %s`, program, engine.StampFormat, program, program)
	}
	s.line("} > %s; mv -fT %s %s", record+".new", record+".new", record)
	return bookkeeping(s.change("keep the installed " + d.ID))
}
