package steps

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
)

// observeForeign returns every program as adoptable, or none.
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
	record := entry(downloadsDir, d.ID)
	s := newScript()
	s.stateDirs()
	s.line(`{ printf '%%s\n' %s`, cmp.Or(d.Checksum, "adopted"))
	for _, program := range d.paths() {
		s.line(`if [ -e %s ]; then stat -L --printf %s %s; else printf absent; fi; printf ' %%s\n' %s`, program, engine.StampFormat, program, program)
	}
	s.line("} > %s; mv -fT %s %s", record+".new", record+".new", record)
	change := s.change("keep the installed " + d.ID)
	change.Kind = engine.Bookkeeping
	return change
}
