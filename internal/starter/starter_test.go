package starter

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spray/spray/inventory"
)

func load(t *testing.T, addresses string, o Options) *inventory.Inventory {
	t.Helper()
	made, err := New(strings.Fields(addresses), o)
	if err != nil {
		t.Fatal(err)
	}
	path := filepath.Join(t.TempDir(), "hosts.yaml")
	if err := os.WriteFile(path, made.YAML(), 0o600); err != nil {
		t.Fatal(err)
	}
	inv, err := inventory.Load(t.Context(), inventory.Options{Sources: []string{path}})
	if err != nil {
		t.Fatalf("%v in\n%s", err, made.YAML())
	}
	return inv
}

func TestRoles(t *testing.T) {
	for _, c := range []struct {
		addresses string
		planes    int
		want      string // control planes | etcd | workers
	}{
		{"a", 0, "a | a | a"},
		{"a b", 0, "a | a | a b"},
		{"a b c", 0, "a b c | a b c | a b c"},
		{"a b c d e", 0, "a b c | a b c | d e"},
		{"a b c", 1, "a | a | b c"},
		{"a b c d", 2, "a b | a | c d"},
		{"a b c d e f g", 7, "a b c d e f g | a b c d e | a b c d e f g"},
		{"192.0.2.1-192.0.2.2 node1=192.0.2.9", 1, "node2 | node2 | node3 node1"},
	} {
		inv := load(t, c.addresses, Options{ControlPlanes: c.planes})
		var groups []string
		for _, group := range []string{"kube_control_plane", "etcd", "kube_node"} {
			groups = append(groups, strings.Join(inv.Members(group), " "))
		}
		if got := strings.Join(groups, " | "); got != c.want {
			t.Errorf("%s with %d control planes: got %s, want %s", c.addresses, c.planes, got, c.want)
		}
	}
}

func TestValuesStayValues(t *testing.T) {
	inv := load(t, "no=0123@[2001:db8::1]:2222 1:2:3:4:5:6:7:8 My_Alias me@corp@db.example.com", Options{User: "on", KeyFile: "/keys/a: #{{ b }}"})
	got := map[string]string{}
	for _, host := range inv.Hosts() {
		var values []string
		for _, name := range []string{"ansible_user", "ansible_host", "ansible_port", "ansible_ssh_private_key_file"} {
			v, _, err := inv.Scope(host, nil).Lookup(name)
			if _, text := v.Data.(string); err != nil || !text && v.Data != nil && name != "ansible_port" {
				t.Errorf("%s of %s is %#v, %v", name, host, v.Data, err)
			}
			values = append(values, v.Text)
		}
		got[host] = strings.Join(values, "|")
	}
	want := map[string]string{
		"no":             "0123|2001:db8::1|2222|/keys/a: #{{ b }}",
		"node1":          "on|1:2:3:4:5:6:7:8||/keys/a: #{{ b }}",
		"node2":          "on|My_Alias||/keys/a: #{{ b }}",
		"db.example.com": "me@corp|||/keys/a: #{{ b }}",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestRefusals(t *testing.T) {
	for addresses, want := range map[string]string{
		"":                         "at least one host",
		"192.0.2.256":              "neither an IP address nor a rising range",
		"192.0.2.9-192.0.2.1":      "rising range",
		"10.0.0.0-10.255.0.0":      "more than 1024",
		"192.0.2.0/24":             "neither an IP address nor a host name",
		"a,b":                      "separate hosts with spaces",
		"a:0":                      "not a port",
		"a a:22":                   "a is given twice",
		"x=a x=b":                  "two hosts are named x",
		"Big=a":                    "cannot name a Kubernetes node",
		"x=192.0.2.1-192.0.2.2":    "one name cannot stand for 2 hosts",
		"192.0.2.1 root@192.0.2.1": "given twice",
	} {
		if _, err := New(strings.Fields(addresses), Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", addresses, err, want)
		}
	}
}
