package inventory_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spray/spray/internal/sharedtest"
	"github.com/spray/spray/inventory"
)

func decode[T any](t *testing.T) func([]byte, error) T {
	return func(data []byte, err error) (v T) {
		t.Helper()
		if err == nil {
			err = json.Unmarshal(data, &v)
		}
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

func TestCorpusAgreesWithAnsible(t *testing.T) {
	cases, err := filepath.Glob(filepath.Join(sharedtest.Path(t, "inventories"), "*", "case.json"))
	if err != nil || len(cases) == 0 {
		t.Fatalf("no cases: %v", err)
	}
	for _, file := range cases {
		dir := filepath.Dir(file)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			source := decode[struct{ Inventory string }](t)(os.ReadFile(file)).Inventory
			inv := loadOptions(t, inventory.Options{Sources: []string{filepath.Join(dir, source)}})
			want := decode[any](t)(os.ReadFile(filepath.Join(dir, "expected.json")))
			if diff := cmp.Diff(want, decode[any](t)(inv.List())); diff != "" {
				t.Errorf("--list (-ansible +spray):\n%s", diff)
			}
			data, err := os.ReadFile(filepath.Join(dir, "rendered.json"))
			if os.IsNotExist(err) {
				return
			}
			rendered := decode[struct {
				Host string
				Vars map[string]any
			}](t)(data, err)
			got := decode[map[string]any](t)(inv.HostVars(rendered.Host, true))
			for name, want := range rendered.Vars {
				if diff := cmp.Diff(want, got[name]); diff != "" {
					t.Errorf("%s (-ansible +spray):\n%s", name, diff)
				}
			}
		})
	}
}

func TestOperatorFiles(t *testing.T) {
	dir := sharedtest.Path(t, "operator-files")
	inv := loadOptions(t, inventory.Options{Sources: []string{filepath.Join(dir, "openstack", "inventory")}})
	for group, want := range map[string]int{"kube-master": 2, "etcd": 3, "kube-node": 3, "k8s-cluster": 5} {
		equal(t, group, len(inv.Members(group)), want)
	}
	inv = loadOptions(t, inventory.Options{Sources: []string{filepath.Join(dir, "yaml-as-ini", "hosts.ini")}})
	s := inv.Scope(inv.Members("k8s-cluster")[0], nil)
	for _, name := range s.Names() {
		if at, _ := s.Origin(name); filepath.Base(at.File) == "k8s-cluster.yml" {
			return
		}
	}
	t.Error("group_vars/k8s-cluster/ is not applied")
}
