package steps

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spray/spray/engine"
)

// incomingDir holds what is on its way to the host. A transfer that was cut stays there, for the next to go on from.
const incomingDir = StateDir + "/incoming"

// Parcel is a file of any size on the operator's machine.
type Parcel struct {
	Name string // for people
	// Key is a file name that changes whenever the content does.
	Key  string
	Size int64
	Open func() (io.ReadCloser, error)
}

// unreliableTail is the end of a cut transfer that may have holes: writes are in flight together, and land in any order.
const unreliableTail = 4 << 20

// Send streams the parcel to the host, less what an earlier try left there, and returns its path. The caller removes it.
func (p Parcel) Send(ctx context.Context, host engine.Target) (string, error) {
	file := entry(incomingDir, p.Key)
	// Upload cannot append, so the rest goes to a file of its own.
	rest := file + ".rest"
	have, sum, err := p.arrived(ctx, host, file, rest)
	if err != nil {
		return "", err
	}
	content, have, err := p.openAfter(have, sum)
	if err != nil {
		return "", err
	}
	defer func() { _ = content.Close() }() // it was only read
	free, err := FreeMB(ctx, host, incomingDir)
	if err != nil {
		return "", err
	}
	if int64(free) <= (p.Size-have)>>20 {
		return "", fmt.Errorf("%s takes %s, and the disk of %s has %d MB free; make room", p.Name, engine.Megabytes(p.Size), StateRoot, free)
	}
	metered, done := engine.Meter(ctx, p.Name+" to arrive", content, have, p.Size)
	defer done()
	if have == 0 {
		return file, host.Upload(ctx, file, metered)
	}
	engine.Warn(ctx, fmt.Sprintf("an earlier transfer of %s was cut; going on after %s of %s", p.Name, engine.Megabytes(have), engine.Megabytes(p.Size)))
	if err := host.Upload(ctx, rest, metered); err != nil {
		return "", err
	}
	_, err = host.Run(ctx, engine.Sh("cat %s >> %s && rm -f %s", rest, file, rest))
	return file, err
}

// arrived joins what earlier tries left, and returns its size and hash.
func (p Parcel) arrived(ctx context.Context, host engine.Target, file, rest string) (have int64, sum string, err error) {
	s := newScript()
	s.stateDirs()
	s.line("mkdir -p -m 700 %s", incomingDir) // several transfers begin at once
	s.line("f=%s rest=%s", file, rest)
	s.line(`[ -e "$f" ] || { rm -f "$rest"; exit; }`)
	s.line(`[ ! -e "$rest" ] || { cat "$rest" >> "$f" || :; rm -f "$rest"; }`)
	s.line(`keep=$(( $(stat -c %%s "$f") - %s )); [ "$keep" -gt 0 ] || { rm -f "$f"; exit; }`, strconv.Itoa(unreliableTail))
	s.line(`dd if=/dev/null of="$f" bs=1 seek="$keep" status=none`)
	s.line(`echo "$keep" $(openssl dgst -sha256 -r "$f" 2>/dev/null || sha256sum < "$f")`)
	out, err := host.Run(ctx, engine.Command{Script: s.text.String()})
	fields := strings.Fields(out)
	if err != nil || len(fields) < 2 {
		return 0, "", err
	}
	have, err = strconv.ParseInt(fields[0], 10, 64)
	return have, fields[1], err
}

// openAfter skips the first bytes if they have that hash, and returns how many it skipped.
func (p Parcel) openAfter(have int64, sum string) (io.ReadCloser, int64, error) {
	content, err := p.Open()
	if err != nil || have == 0 {
		return content, 0, err
	}
	hash := sha256.New()
	if _, err = io.CopyN(hash, content, have); err == nil && hex.EncodeToString(hash.Sum(nil)) == sum {
		return content, have, nil
	}
	_ = content.Close() // it was only read
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, 0, err
	}
	return p.openAfter(0, "")
}

// FreeMB returns the free space on the file system that dir is on, or would be on.
func FreeMB(ctx context.Context, host engine.Observer, dir string) (int, error) {
	out, err := host.Query(ctx, engine.Sh(`d=%s; while [ ! -d "$d" ]; do d=$(dirname "$d"); done; echo $(( $(stat -f -c '%%a * %%S' "$d") / 1048576 ))`, dir))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(out))
}
