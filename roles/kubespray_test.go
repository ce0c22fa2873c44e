package roles

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/sharedtest"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/inventory"
)

// probe is a role that is given the readers of a surveyed cluster.
type probe func(*spec.Reader)

func (p probe) Configure(r *spec.Reader, _ *spec.Cluster) {
	if !r.Static {
		p(r)
	}
}

func kubesprayNames(t *testing.T) (names []string) {
	for _, line := range slices.Collect(strings.Lines(string(sharedtest.Read(t, "kubespray/variables.tsv"))))[1:] {
		names = append(names, strings.Fields(line)[0])
	}
	return names
}

func TestATemplateCanNameEachOfKubespraysDefaults(t *testing.T) {
	names, got := kubesprayNames(t), map[string]string{}
	s, _ := spec.Open(load(t, groupVars("kube_version: v1.33.4\nquay_image_repo: mirror.example.com\ncalico_version: v3.29.5")), spec.CommandLine{}, []spec.Role{probe(func(r *spec.Reader) {
		for _, name := range names {
			v, found, err := r.On("cp2").Scopes[0].Vars.Lookup(name)
			if got[name] = v.Text; !found || err != nil && name != "external_openstack_lbaas_member_subnet_id" && !strings.Contains(err.Error(), "crio_runtime_bin_dir") {
				t.Errorf("%s: found is %t: %v", name, found, err)
			}
		}
	})})
	if _, err := attempt(s); err != nil {
		t.Fatal(err)
	}
	for name, want := range map[string]string{
		"calico_typha_image_repo": "mirror.example.com/calico/typha", "calico_node_image_tag": "v3.29.5", "calico_ctl_version": "v3.29.5",
		"kubelet_download_url":  "https://dl.k8s.io/release/v1.33.4/bin/linux/amd64/kubelet",
		"etcd_access_addresses": "https://10.0.0.1:2379,https://10.0.0.2:2379,https://10.0.0.3:2379", "etcd_member_name": "etcd2",
		"skydns_server_secondary": "10.233.0.4", "first_kube_control_plane_address": "10.0.0.1", "kubelet_kubelet_cgroups": "/system.slice/kubelet.service",
		"kube_proxy_mode": "iptables", // what is in force counts
	} {
		same(t, got[name], want)
	}
}

// readEverything is a role that reads each variable that is set, whether or not its feature is on.
var readEverything = probe(func(r *spec.Reader) {
	for _, d := range vars.Declarations {
		if r.Mentions(d) {
			d.Check(r.On("cp1"))
		}
	}
})

func TestKubespraysDefaultsAskForNothingThatSprayLacks(t *testing.T) {
	defaults := maps.Clone(vars.KubesprayDefaults())
	// An inventory takes versions and checksums from Kubespray's tables, and the others name what has no default.
	maps.DeleteFunc(defaults, func(name string, value any) bool {
		text, _ := json.Marshal(value)
		return value == "" && strings.HasSuffix(name, "_version") || name == "external_openstack_lbaas_member_subnet_id" || strings.Contains(string(text), "crio_runtime_bin_dir")
	})
	defaults["kube_version"] = "{{ kubelet_checksums.amd64 | list | first }}"
	defaults["etcd_version"] = "{{ etcd_supported_versions[kube_major_version] }}"
	defaults["kubelet_binary_checksum"] = "{{ kubelet_checksums[image_arch][kube_version] }}"
	written, err := json.MarshalIndent(defaults, "", " ")
	if err != nil {
		t.Fatal(err)
	}
	s, err := spec.Open(load(t, files{"group_vars/all.json": string(written)}), spec.CommandLine{}, append(slices.Clone(All), readEverything))
	if err != nil {
		t.Fatal(err)
	}
	if _, err := attempt(s, func(o *spec.Observed) { o.EveryNode = true }); errors.Join(err, s.Check()) != nil {
		t.Error(err, s.Check())
	}
	for _, f := range s.Report() {
		// One that needs facts cannot be compared before the survey.
		if v, _, err := s.Static().On("cp1").Scopes[0].Vars.Lookup(f.Variable); f.Status == vars.Unknown || f.Status == vars.Unsupported && !errors.Is(err, inventory.ErrNeedsFacts) {
			t.Errorf("%s is %s with its default, %s: %s", f.Variable, f.Status, v.Text, f.Reason)
		}
	}
}

var (
	exampleStart = regexp.MustCompile(`^# ?([a-z]\w+_\w+):( |$)`)
	exampleMore  = regexp.MustCompile(`^# (  |- | - |#)`)
)

// commentedExamples returns the settings that a file of the sample has as comments.
func commentedExamples(text string) (examples []string) {
	within := false
	for line := range strings.Lines(text) {
		switch {
		case exampleStart.MatchString(strings.TrimRight(line, "\n")):
			examples, within = append(examples, strings.TrimLeft(line, "# ")), true
		case within && exampleMore.MatchString(line):
			examples[len(examples)-1] += line[2:]
		default:
			within = false
		}
	}
	return examples
}

func TestTheSamplesExamplesAreAccepted(t *testing.T) {
	// The examples name these, or need them.
	const context = `files_repo: http://files.example.com
registry_host: registry.example.com
kube_vip_address: 192.0.2.100
kube_oidc_url: https://id.example.com
kube_oidc_client_id: k
calico_network_backend: bird
`
	// Some have a gap to fill in place of a value, and so need not even be YAML.
	gap := regexp.MustCompile(`\.\.\.|10\.x|x\.x\.x|1\.2\.3\.4/5|REPLACE|^kube_override_hostname|^kubeadm_patches|<\w.*>`)
	names, _ := filepath.Glob(filepath.Join(sharedtest.Path(t, "kubespray/sample/group_vars"), "*/*.yml"))
	tried := 0
	for _, name := range names {
		text, err := os.ReadFile(name)
		if err != nil {
			t.Fatal(err)
		}
		for _, example := range commentedExamples(string(text)) {
			variable, _, _ := strings.Cut(example, ":")
			if _, err := yaml.YAMLToJSON([]byte(example)); vars.Declared[variable] != nil && (err != nil || gap.MatchString(example)) {
				continue
			}
			if vars.Declared[variable] == nil {
				example = variable + ": '{{ absent }}'"
			}
			content := files{"hosts.ini": "[kube_control_plane]\ncp1\n[etcd]\ncp1\n", "group_vars/all.yml": context, "host_vars/cp1.yml": example}
			s, _ := spec.Open(load(t, content), spec.CommandLine{}, append(slices.Clone(All), readEverything))
			if i := slices.IndexFunc(s.Report(), func(f vars.Finding) bool { return f.Variable == variable }); s.Report()[i].Status == vars.Unknown {
				t.Errorf("%s is unknown", variable)
			}
			if vars.Declared[variable] == nil {
				continue
			}
			if _, err := attempt(s); errors.Join(err, s.Check()) != nil {
				t.Errorf("%s%v", example, errors.Join(err, s.Check()))
			}
			tried++
		}
	}
	if tried < 200 {
		t.Errorf("only %d examples were found", tried)
	}
}

// retired are the add-ons that their own projects have ended, and the runtime, which a host either has or gets in containerd.
const retired = "container_manager dashboard_enabled deploy_netchecker cephfs_provisioner_enabled rbd_provisioner_enabled ingress_ambassador_enabled"

// judge returns whether `spray check` accepts an inventory, and the variables that spray then leaves undone.
func judge(t *testing.T, source string, extra ...string) (undone []string, _ error) {
	inv, err := inventory.Load(t.Context(), inventory.Options{Sources: []string{source}, ExtraVars: extra})
	if err != nil {
		return nil, err
	}
	s, _ := Open(inv, spec.CommandLine{}) // Check has its faults too
	for _, f := range s.Report() {
		if f.Status == vars.Unsupported && !vars.MatchesAny(f.Variable, retired) && !vars.MatchesAny(f.GoesWith, retired) {
			undone = append(undone, f.Variable)
		}
	}
	return undone, s.Check()
}

func TestKubespraysInventoriesWork(t *testing.T) {
	count := func(t *testing.T, pattern string, cases, wantAccepted, wantWhole int, check func(dir string) ([]string, error)) {
		found, _ := filepath.Glob(filepath.Join(sharedtest.Path(t, "."), pattern))
		same(t, len(found), cases)
		accepted, whole := 0, 0
		for _, name := range found {
			dir := filepath.Dir(name)
			undone, err := check(dir)
			if err != nil || undone != nil {
				t.Log(filepath.Base(dir), undone, err)
			}
			if err == nil {
				accepted, whole = accepted+1, whole+vars.If(undone == nil, 1, 0)
			}
		}
		if t.Logf("%d accepted, %d whole", accepted, whole); accepted < wantAccepted || whole < wantWhole {
			t.Errorf("want %d accepted, %d whole", wantAccepted, wantWhole)
		}
	}
	t.Run("real", func(t *testing.T) {
		count(t, "inventories/*/case.json", 38, 34, 33, func(dir string) ([]string, error) {
			var c struct{ Inventory string }
			data, err := os.ReadFile(filepath.Join(dir, "case.json"))
			if err = errors.Join(err, json.Unmarshal(data, &c)); err != nil {
				t.Fatal(err)
			}
			return judge(t, filepath.Join(dir, c.Inventory))
		})
	})
	t.Run("ci", func(t *testing.T) {
		count(t, "kubespray/ci/*/hosts.ini", 65, 61, 55, func(dir string) ([]string, error) {
			return judge(t, dir+"/hosts.ini", "@"+dir+"/../common_vars.yml", "@"+dir+"/vars.yml")
		})
	})
	t.Run("production", func(t *testing.T) {
		tree := map[string]string{}
		for _, layer := range []string{"sample", "production"} {
			root := os.DirFS(sharedtest.Path(t, "kubespray/"+layer))
			if err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
				if err != nil || entry.IsDir() {
					return err
				}
				data, err := fs.ReadFile(root, name)
				tree[name] = string(data)
				return err
			}); err != nil {
				t.Fatal(err)
			}
		}
		undone, err := judge(t, filepath.Join(testkit.Tree(t, tree), "hosts.yaml"), "@"+sharedtest.Path(t, "kubespray/hardening.yml"))
		if err != nil || undone != nil {
			t.Error(undone, err)
		}
	})
}
