package roles

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/inventory"
	"github.com/spray/spray/roles/dns"
)

// threeAndTwo is the usual cluster. A surveyed host's address is 10.0.0.N, N being its place in name order.
const threeAndTwo = `[kube_control_plane]
cp1
cp2
cp3
[etcd:children]
kube_control_plane
[kube_node]
w1
w2
`

// files is an inventory directory. Without hosts.ini it gets threeAndTwo; the key -e holds extra variables.
type files map[string]string

func groupVars(yaml string) files { return files{"group_vars/all.yml": yaml} }

func load(t testing.TB, content files) *inventory.Inventory {
	t.Helper()
	all := files{"hosts.ini": threeAndTwo}
	maps.Copy(all, content)
	options := inventory.Options{Sources: []string{filepath.Join(testkit.Tree(t, all), "hosts.ini")}}
	if extra, ok := content["-e"]; ok {
		options.ExtraVars = []string{extra}
	}
	inv, err := inventory.Load(t.Context(), options)
	if err != nil {
		t.Fatal(err)
	}
	return inv
}

func open(t testing.TB, content files) *spec.Source {
	t.Helper()
	s, err := Open(load(t, content), spec.CommandLine{})
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func machineFacts(addresses ...string) *facts.Facts {
	f := &facts.Facts{
		Hostname: "localhost", Machine: "x86_64", Arch: "amd64", Glibc: "2.39", Systemd: true, CgroupV2: true,
		OS:        facts.OS{ID: "ubuntu", Version: "24.04", Family: "Debian"},
		Resolvers: []netip.Addr{netip.MustParseAddr("192.0.2.53")},
		Resolver:  facts.Resolver{Servers: []netip.Addr{netip.MustParseAddr("192.0.2.53")}},
	}
	for i, a := range addresses {
		f.Addresses = append(f.Addresses, facts.Address{Prefix: netip.PrefixFrom(netip.MustParseAddr(a), 16), Interface: fmt.Sprint("eth", i), MTU: 1500})
	}
	f.DefaultRoute = f.Addresses[0]
	return f
}

func survey(s *spec.Source) spec.Observed {
	o := spec.Observed{Facts: map[string]*facts.Facts{}}
	for i, m := range s.Machines() {
		o.Facts[m.Name] = machineFacts(fmt.Sprintf("10.0.%d.%d", (i+1)/256, (i+1)%256))
	}
	return o
}

func attempt(s *spec.Source, changes ...func(*spec.Observed)) (*spec.Cluster, error) {
	o := survey(s)
	for _, change := range changes {
		change(&o)
	}
	return s.Build(o)
}

func build(t testing.TB, content files, changes ...func(*spec.Observed)) *spec.Cluster {
	t.Helper()
	c, err := attempt(open(t, content), changes...)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func components(t testing.TB, kubernetes string) release.Components {
	t.Helper()
	v, err := release.ParseKubernetes(kubernetes)
	if err != nil {
		t.Fatal(err)
	}
	rel, err := release.For(v)
	if err != nil {
		t.Fatal(err)
	}
	return rel.Components
}

func running(t testing.TB, kubernetes string) func(*spec.Observed) {
	return func(o *spec.Observed) { o.Components = components(t, kubernetes) }
}

func same[T any](t testing.TB, got, want T) {
	t.Helper()
	// An add-on's functions have no equality, and a fault refers to its whole source.
	ignored := cmp.Options{cmpopts.IgnoreFields(addon.Addon{}, "Adjust", "Awaits"), cmpopts.IgnoreUnexported(release.Release{}, spec.Cluster{}, spec.Faults{})}
	own := cmp.AllowUnexported(dns.Settings{}, spec.Cloud{}, vars.Value{})
	if diff := cmp.Diff(want, got, cmpopts.EquateComparable(netip.Addr{}, netip.Prefix{}), cmpopts.EquateEmpty(), own, ignored); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func says(t testing.TB, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// refused expects exactly one problem.
func refused(t testing.TB, err error, parts ...string) {
	t.Helper()
	e, ok := errors.AsType[*vars.Error](err)
	if !ok || len(e.Problems) != 1 {
		t.Fatalf("want one problem, got: %v", err)
	}
	says(t, e.Error(), parts...)
}

// fields compares the named top-level fields of a YAML document; null stands for an absent one.
func fields(t testing.TB, document []byte, want string) {
	t.Helper()
	var all, wanted map[string]any
	if err := errors.Join(yaml.UnmarshalStrict(document, &all), yaml.Unmarshal([]byte(want), &wanted)); err != nil {
		t.Fatal(err)
	}
	got := map[string]any{}
	for name := range wanted {
		got[name] = all[name]
	}
	same(t, got, wanted)
}
