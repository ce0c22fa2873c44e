package cli

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spray/spray/internal/sharedtest"
	"github.com/spray/spray/internal/vars"
)

// The shared inventories name other people's hosts, so they are given only to commands that contact none.

func TestCorpusAgreesWithAnsible(t *testing.T) {
	cases, _ := filepath.Glob(filepath.Join(sharedtest.Path(t, "inventories"), "*/case.json"))
	if len(cases) < 38 {
		t.Fatalf("found %d cases", len(cases))
	}
	for _, path := range cases {
		dir := filepath.Dir(path)
		t.Run(filepath.Base(dir), func(t *testing.T) {
			t.Parallel()
			source := filepath.Join(dir, decode[struct{ Inventory string }](t, read(t, path)).Inventory)
			list, _ := spray(t, 0, "inventory", "-i", source, "--list")
			if diff := cmp.Diff(decode[any](t, read(t, filepath.Join(dir, "expected.json"))), decode[any](t, list)); diff != "" {
				t.Errorf("--list (-Ansible +spray):\n%s", diff)
			}
			if _, err := os.Stat(filepath.Join(dir, "rendered.json")); err != nil {
				return
			}
			want := decode[struct {
				Host string
				Vars map[string]any
			}](t, read(t, filepath.Join(dir, "rendered.json")))
			rendered, _ := spray(t, 0, "inventory", "-i", source, "--host", want.Host, "--rendered")
			got := decode[map[string]any](t, rendered)
			for name, value := range want.Vars {
				if diff := cmp.Diff(value, got[name]); diff != "" {
					t.Errorf("%s (-Ansible +spray):\n%s", name, diff)
				}
			}
		})
	}
}

func TestOperatorFiles(t *testing.T) {
	dir := sharedtest.Path(t, "operator-files")
	openstack, yamlAsINI := filepath.Join(dir, "openstack/inventory"), filepath.Join(dir, "yaml-as-ini/hosts.ini")
	check := func(t *testing.T, args ...string) checkReport {
		stdout, _ := spray(t, 0, append([]string{"check", "-o", "json"}, args...)...)
		return decode[checkReport](t, stdout)
	}
	t.Run("old group names", func(t *testing.T) {
		r := check(t, "-i", openstack)
		if len(r.ControlPlanes) != 2 || len(r.Etcd) != 3 || len(r.Workers) != 3 || slices.Contains(r.Workers, r.Etcd[0]) {
			t.Errorf("%+v", r)
		}
	})
	t.Run("YAML named .ini", func(t *testing.T) {
		if r := check(t, "-i", yamlAsINI); r.Kubernetes.String() != "v1.12.7" || len(r.Workers) != 3 {
			t.Errorf("%+v", r)
		}
	})
	t.Run("an Ansible command line", func(t *testing.T) {
		r := check(t, "-i", openstack, "-b", "-e", "cloud_provider=openstack bootstrap_os=centos kube_network_plugin=weave kube_version=v1.15.3",
			"--forks", "50", "--timeout", "600", "-K")
		given := slices.DeleteFunc(r.Variables, func(f vars.Finding) bool { return f.Origin != "-e" })
		if len(given) != 4 || given[0].Variable != "bootstrap_os" || given[0].Status != vars.Harmless {
			t.Errorf("%+v", given)
		}
		mustHave(t, strings.Join(r.Warnings, "\n"), "openstack")
	})
	t.Run("a plan", func(t *testing.T) {
		stdout, _ := spray(t, 0, "upgrade", "-i", yamlAsINI, "--from", "v1.12.7", "-e", "kube_version=v1.13.5", "--dry-run", "-o", "json")
		if hops := decode[struct{ Hops []struct{ To string } }](t, stdout).Hops; len(hops) != 1 || hops[0].To != "v1.13.5" {
			t.Errorf("%+v", hops)
		}
	})
	closed := write(t, closedInventory(t))
	t.Run("host key checking", func(t *testing.T) {
		cmd := sprayCommand(t, "check", "-i", openstack)
		cmd.Env = append(cmd.Env, "ANSIBLE_HOST_KEY_CHECKING=False")
		out, err := cmd.CombinedOutput()
		if mustHave(t, string(out), "warning: ANSIBLE_HOST_KEY_CHECKING=False: host keys are not checked"); err != nil {
			t.Error(err)
		}
	})
	t.Run("a Kubespray release", func(t *testing.T) {
		for _, args := range [][]string{{"cluster", "-e", "kube_version=v2.11.0"}, {"upgrade", "--to", "v2.11.0"}} {
			_, stderr := spray(t, 2, append(args, "-i", closed)...)
			mustHave(t, stderr, "Kubespray release", "v1.15.3")
		}
	})
	t.Run("spellings of --to", func(t *testing.T) {
		for to, want := range map[string]string{"1.15.3": "v1.15.3", "V1.15.3": "v1.15.3", "1.15": "v1.15.12"} {
			stdout, stderr := spray(t, 0, "upgrade", "--from", "1.14.6", "--to", to, "--dry-run", "-o", "json")
			if got := decode[struct{ To string }](t, stdout).To; got != want || to == "1.15" && !strings.Contains(stderr, want) {
				t.Errorf("--to %s is %s, and says %q", to, got, stderr)
			}
		}
	})
	for file, want := range map[string][]string{
		"no-grace-period.yml": {"no-grace-period.yml:", "evictionSoftGracePeriod", "memory.available", "nodefs.available"},
		"misspelt-field.yml":  {"misspelt-field.yml:", "maxPods"},
	} {
		t.Run(file, func(t *testing.T) {
			_, stderr := spray(t, 2, "cluster", "-i", closed, "-e", "@"+filepath.Join(dir, "kubelet", file))
			mustHave(t, stderr, want...)
		})
	}
	for _, file := range []string{"soft-eviction.yml", "fails-only-on-the-node.yml"} {
		t.Run(file, func(t *testing.T) {
			if r := check(t, "-i", closed, "-e", "@"+filepath.Join(dir, "kubelet", file)); !r.Valid {
				t.Errorf("%+v", r)
			}
		})
	}
}
