package preinstall

import (
	"context"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/spec"
)

// optionalFiles returns the step that writes the files of a topic, and puts back what was there before those that it no longer has.
// The host keeps their names, since the ledger does not tell them from a hook's.
func optionalFiles(topic string, files ...steps.File) engine.Step {
	record := steps.StateDir + "/optional/" + topic
	var wanted []string
	for _, f := range files {
		wanted = append(wanted, f.Path)
	}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		found, err := host.Read(ctx, record)
		if err != nil {
			return nil, err
		}
		var all steps.Group
		had := strings.Fields(string(found[record].Content))
		if dropped := slices.DeleteFunc(slices.Clone(had), func(file string) bool { return slices.Contains(wanted, file) }); len(dropped) > 0 {
			all = append(all, steps.Restore{Paths: dropped})
		}
		if !slices.Equal(had, wanted) {
			note := steps.File{Path: record, Content: []byte(strings.Join(wanted, "\n"))}
			all = append(all, graph.Always(engine.Change{Summary: "note the files of " + topic, Kind: engine.Bookkeeping, Apply: note.Write}))
		}
		return append(all, steps.Files(files)).Plan(ctx, host)
	})
}

const gaiConf = "/etc/gai.conf"

// extras returns the step for the small settings that are off by default.
func extras(h *spec.Host) engine.Step {
	s := Of(h)
	var group steps.Group
	var files []steps.File
	for _, unit := range s.Masks {
		group, files = append(group, stop(unit)), append(files, masked(unit))
	}
	if s.HoldKernel {
		files = append(files, steps.File{Path: "/etc/apt/apt.conf.d/51spray-kernel", Content: []byte(`Unattended-Upgrade::Package-Blacklist:: "linux-";` + "\n")})
	}
	if s.KubectlAlias != "" && h.ControlPlane {
		files = append(files, steps.File{Path: "/etc/profile.d/spray-kubectl.sh", Content: []byte("alias " + s.KubectlAlias + "=kubectl\n")})
	}
	var precedence []string
	if s.PreferIPv4 {
		precedence = []string{"precedence ::ffff:0:0/96 100"}
	}
	return append(group, optionalFiles("system", files...), steps.Edit{Path: gaiConf, Transform: steps.Block(precedence...), RemoveEmpty: true})
}
