package roles

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// A variable that is declared and never read would be ignored in silence.
// Each file in testdata/switches turns on features, without which their variables are not read.
func TestEveryDeclaredVariableIsRead(t *testing.T) {
	names, _ := filepath.Glob("testdata/switches/*.yml")
	unnoticed := map[string]bool{}
	for _, d := range vars.Declarations {
		unnoticed[d.Name] = true
	}
	try := func(switches string, broken ...string) {
		var text strings.Builder
		for _, name := range broken {
			text.WriteString(name + `: "{{ absent }}"` + "\n")
		}
		_, err := Open(load(t, files{"hosts.ini": threeAndTwo + "[calico_rr]\nw2\n", "group_vars/all.yml": switches, "group_vars/k8s_cluster.yml": text.String()}), spec.CommandLine{})
		if e, ok := errors.AsType[*vars.Error](err); ok {
			for _, p := range e.Problems {
				if strings.Contains(p.Cause, "absent") && slices.Contains(broken, p.Variable) {
					delete(unnoticed, p.Variable)
				}
			}
		}
	}
	// Most are noticed together. The rest, which a broken neighbour hides, are tried alone.
	for _, together := range []bool{true, true, false} {
		for _, name := range names {
			switches, err := os.ReadFile(name)
			if err != nil {
				t.Fatal(err)
			}
			left := slices.Sorted(maps.Keys(unnoticed))
			if together {
				try(string(switches), slices.DeleteFunc(left, func(name string) bool { return strings.Contains(string(switches), name+":") })...)
				continue
			}
			for _, one := range left {
				try(string(switches), one)
			}
		}
	}
	same(t, slices.Sorted(maps.Keys(unnoticed)), nil)
}
