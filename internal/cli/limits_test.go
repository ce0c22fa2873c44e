package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/inventory"
	"github.com/spray/spray/roles"
)

func numbered(count int, format string) string {
	var text strings.Builder
	for i := range count {
		fmt.Fprintf(&text, format, i)
	}
	return text.String()
}

// manyHosts returns an inventory that is only for checking: its addresses lead nowhere.
func manyHosts(count int) string {
	var text strings.Builder
	text.WriteString("[kube_control_plane]\nn0\n[etcd]\nn0\n[kube_node]\n")
	for i := range count {
		fmt.Fprintf(&text, "n%d ip=10.1.%d.%d\n", i, i/250, 1+i%250)
	}
	return text.String()
}

const proxyForAll = `
http_proxy: http://proxy.invalid:3128
no_proxy: "{{ groups['all'] | map('extract', hostvars, 'ip') | join(',') }}"
`

// withVariables writes an inventory with one file of variables for all, and returns its path.
func withVariables(t testing.TB, hosts, variables string) string {
	dir := t.TempDir()
	if err := os.Mkdir(filepath.Join(dir, "group_vars"), 0o700); err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{"hosts": hosts, "group_vars/all.yml": variables} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return filepath.Join(dir, "hosts")
}

// Allocated bytes stand in for time, which would make the test flaky.
func TestNoProxyOverAllHostsCostsLinearly(t *testing.T) {
	cost := func(hosts int) uint64 {
		path := withVariables(t, manyHosts(hosts), proxyForAll)
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		inv, err := inventory.Load(t.Context(), inventory.Options{Sources: []string{path}})
		if err != nil {
			t.Fatal(err)
		}
		source, _ := roles.Open(inv, spec.CommandLine{})
		if err := source.Check(); err != nil {
			t.Fatal(err)
		}
		runtime.ReadMemStats(&after)
		return after.TotalAlloc - before.TotalAlloc
	}
	cost(1) // pays for what is set up once
	if few, many := cost(500), cost(5000); many > 12*few {
		t.Errorf("500 hosts allocate %d bytes, and 5000 allocate %d", few, many)
	}
}

// The template signals spray itself, and would then run into the limit on steps.
func TestOneSignalEndsATemplate(t *testing.T) {
	for signal, command := range map[string][]string{
		"TERM": {"check"}, "INT": {"cluster", "--dry-run"}, "s TERM": {"inventory", "--host", "cp1", "--rendered"},
	} {
		path := withVariables(t, closedInventory(t), `cluster_name: "{{ lookup('pipe', 'kill -`+signal+` $PPID; exec sleep 600', errors='ignore') }}`+
			`{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}"`)
		stdout, stderr := spray(t, exitInterrupted, append(command, "-i", path)...)
		if mustHave(t, stderr, "interrupted"); strings.Contains(stdout+stderr, "cluster_name") {
			t.Errorf("%s blames the inventory:\n%s%s", command, stdout, stderr)
		}
	}
}

const peakFileVariable = "SPRAY_TEST_PEAK_FILE"

// savePeakMemory leaves the command's peak for BenchmarkCheck. The one that a parent is told includes the parent's own.
func savePeakMemory() {
	if path := os.Getenv(peakFileVariable); path != "" {
		status, _ := os.ReadFile("/proc/self/status")
		_, peak, _ := strings.Cut(string(status), "VmHWM:")
		_ = os.WriteFile(path, []byte(peak), 0o600) // the benchmark fails without it
	}
}

// BenchmarkCheck runs the real command on inventories near the limits, and past them. It reports its CPU time and peak memory.
func BenchmarkCheck(b *testing.B) {
	if runtime.GOOS != "linux" {
		b.Skip("the peak is read from /proc")
	}
	one := manyHosts(1)
	aliases := "cilium_extra_values:\n  a0: &a0 [x,x,x,x,x,x,x,x,x,x]\n"
	for i := 1; i < 6; i++ {
		aliases += fmt.Sprintf("  a%d: &a%[1]d [%s]\n", i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 10))
	}
	const cilium = "kube_network_plugin: cilium\n"
	for _, c := range []struct {
		name             string
		status           int
		hosts, variables func() string
	}{
		{"no_proxy-500", 0, func() string { return manyHosts(500) }, func() string { return proxyForAll }},
		{"no_proxy-5000", 0, func() string { return manyHosts(5000) }, func() string { return proxyForAll }},
		{"most-hosts", 0, func() string { return manyHosts(10_000) }, func() string { return proxyForAll }},
		{"longest-list", 0, nil, func() string { return "list:\n" + numbered(990_000, "- item-of-some-length-%d\n") }},
		{"largest-map", 0, nil, func() string { return "map:\n" + numbered(495_000, "  key%d: value\n") }},
		{"most-maps", 0, nil, func() string { return "list:\n" + numbered(330_000, "- key: %d\n") }},
		{"most-definitions", 0, func() string { return manyHosts(5000) + "n[0:4999]" + numbered(48, " v%d=1") + "\n" }, func() string { return "" }},
		{"most-names", 0, nil, func() string { return numbered(249_000, "own_%d: 1\n") }},
		{"largest-variable", 0, nil, func() string { return cilium + "cilium_extra_values:\n" + numbered(49_000, "  key%d: value\n") }},
		{"too-long-list", exitUsage, nil, func() string { return "list:\n" + strings.Repeat("- a\n", 1_125_000) }},
		{"too-large-file", exitUsage, nil, func() string { return "list:\n" + strings.Repeat("- a\n", 11_250_000) }},
		{"too-many-aliases", exitUsage, nil, func() string { return cilium + aliases }},
	} {
		b.Run(c.name, func(b *testing.B) {
			hosts := one
			if c.hosts != nil {
				hosts = c.hosts()
			}
			path := withVariables(b, hosts, c.variables())
			var seconds, peak float64
			for b.Loop() {
				cmd := sprayCommand(b, "check", "-i", path)
				cmd.Env = append(cmd.Env, peakFileVariable+"="+path+".peak")
				if got := statusOf(cmd.Run()); got != c.status {
					b.Fatalf("exit status %d, want %d", got, c.status)
				}
				seconds += (cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()).Seconds()
				var kibibytes float64
				if _, err := fmt.Sscan(read(b, path+".peak"), &kibibytes); err != nil {
					b.Fatal(err)
				}
				peak = max(peak, 1024*kibibytes)
			}
			b.ReportMetric(seconds/float64(b.N), "CPU-s/op")
			b.ReportMetric(peak/1e6, "peak-MB")
		})
	}
}
