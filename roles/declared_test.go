package roles

import (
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
	for _, d := range vars.Declarations {
		noticed := slices.ContainsFunc(names, func(name string) bool {
			switches, err := os.ReadFile(name)
			if err == nil {
				_, err = Open(load(t, files{"group_vars/all.yml": string(switches), "group_vars/k8s_cluster.yml": d.Name + `: "{{ absent }}"`}), spec.CommandLine{})
			}
			return err != nil && strings.Contains(err.Error(), d.Name) && strings.Contains(err.Error(), "absent")
		})
		if !noticed {
			t.Errorf("a broken %s went unnoticed", d.Name)
		}
	}
}
