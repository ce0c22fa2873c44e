package vars

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

//go:generate go test -run TestVariablesPage -update .

var update = flag.Bool("update", false, "rewrite docs/variables.md")

const introduction = "# Variables\n" + `
<!-- Generated from the variables' declarations by "go generate ./internal/vars". -->

spray reads Kubespray's variables from the inventory, ~group_vars~, ~host_vars~ and ~-e~. ~spray check~ says of each
variable that is set whether it is honoured, [harmless](#harmless), [unsupported](#unsupported) or unknown. A variable
that another's template uses counts as honoured.

- **Scope.** A cluster-wide variable is read on the control planes, which must agree; ~etcd_version~ is read on the etcd
  members first. A per-host variable may differ by group or host.
- **Values.** Text converts to the type, so ~-e drain_nodes=no~ works. A list may be text with commas. A duration without
  a unit is in seconds. Null or empty text means unset. Where no default is given for a flag or field, it is left out.
- **A running cluster** keeps its version, name, domain, DNS address, ranges, node prefix, network plugin, kube-proxy mode
  and API port while their variables are unset.
- **Directories.** spray empties containerd's two directories, etcd's data directory, the manifests' directory,
  ~/var/lib/kubelet~ and ~/var/lib/spray~. It refuses an inventory in which one of them holds ~bin_dir~, the configuration,
  the certificates, the backups, the local volumes, the audit log or the system's own files.
- **Settings that stop a component** are refused too: an admission plugin or authorization mode without its file, a file
  that the API server's container lacks, cipher suites without HTTP/2's, lease or sync periods in the wrong order, and a port
  that is taken.
- **Groups.** ~kube_control_plane~ (~kube-master~), ~kube_node~ (~kube-node~) and ~etcd~ give hosts their roles.
  ~k8s_cluster~ (~k8s-cluster~) holds the first two whether or not it is declared. ~group_vars~ apply under both spellings.
- **Defaults in templates.** A template can name each of Kubespray's defaults, and ~kube_service_subnets~, ~main_ip~ and
  ~fallback_ips~. Where a default is given below, it sees that one. Checksums, ~downloads~ and a few more of Kubespray's own
  tables and commands are empty.
- **Facts in templates.** A template can name ~ansible_architecture~, ~ansible_distribution~ with its versions, ~ansible_os_family~,
  ~ansible_pkg_mgr~, ~ansible_hostname~, ~ansible_fqdn~, ~ansible_kernel~, ~ansible_memtotal_mb~, ~ansible_processor_vcpus~,
  ~ansible_selinux~, ~ansible_dns~, ~ansible_default_ipv4~, ~ansible_all_ipv4_addresses~, ~ansible_INTERFACE.ipv4~ and their IPv6 twins, also through
  ~ansible_facts~. Versions, node names and SSH settings are needed even of a host that does not answer, so they cannot use facts.
- **Versions in templates.** A template sees ~kube_version~ and the other versions as they are in use: at each hop of an
  upgrade, that hop's. They have or lack the ~v~ as in the inventory's files, whichever spelling ~-e~ has.
`

func variablesPage() string {
	var b strings.Builder
	b.WriteString(strings.ReplaceAll(introduction, "~", "`"))
	row := func(cells ...string) { b.WriteString("| " + strings.Join(cells, " | ") + " |\n") }
	table := func(heads ...string) {
		row(heads...)
		b.WriteString(strings.Repeat("|---", len(heads)) + "|\n")
	}
	code := func(words ...string) string {
		if len(words) == 0 || words[0] == "" {
			return ""
		}
		return "`" + strings.Join(words, "`, `") + "`"
	}
	for _, s := range sections {
		fmt.Fprintf(&b, "\n## %s\n\n%s\n\n", s.title, If(s.PerHost, "Per host.", "Cluster-wide."))
		table("Variable", "Type", "Default", "Meaning")
		for _, d := range Declarations {
			if d.Section != s {
				continue
			}
			name := code(d.Name)
			if old := slices.DeleteFunc(slices.Clone(d.Spellings), func(n string) bool { return n == d.Name }); len(old) > 0 {
				name += " (" + code(old...) + ")"
			}
			row(name, d.kind, code(d.Fallback), d.Help)
		}
	}

	b.WriteString("\n## Unsupported\n\nA value other than Kubespray's default, those listed, or a variable's own in parentheses, asks for something that spray does not do.\n" +
		"That is an error where it bears on security, data or topology, and otherwise a warning.\n\n")
	accepted := func(usual string) string {
		var all []string
		for value := range strings.FieldsSeq(usual) {
			if other, refers := strings.CutPrefix(value, "="); refers {
				all = append(all, "the same as "+code(strings.TrimPrefix(other, "main_")))
			} else if meaning, ok := map[string]string{"off": "false or empty", "on": "true", "*": "any value"}[value]; ok {
				all = append(all, meaning)
			} else {
				all = append(all, code(value))
			}
		}
		return strings.Join(all, ", ")
	}
	names := func(list string) string {
		var all []string
		for name, usual := range entries(list) {
			name, byDefault := strings.CutSuffix(name, "!")
			all = append(all, code(name)+If(usual != "", " ("+accepted(usual)+")", "")+If(byDefault, " (also while it is unset)", ""))
		}
		return strings.Join(all, ", ")
	}
	table("Variables", "Accepted", "Otherwise", "Why", "What to do")
	for _, u := range unsupportedSets {
		row(names(u.names), accepted(u.usual), If(u.fatal, "error", "warning"), u.cause, u.fix)
	}

	encrypting := ""
	for _, of := range plugins {
		encrypting += " " + of.Encrypting
	}
	b.WriteString("\n### Network plugins\n\nA variable of the chosen plugin that is not honoured is accepted if it is false, empty, Kubespray's default or as listed here. " +
		"Another value warns. Those that\nbear on security, data or topology fail `spray check` and stop a run, unless the cluster runs a plugin that spray leaves alone.\n\n" +
		"While `kube_network_plugin` is unset, Kubespray builds Calico and spray builds flannel. Calico's variables then warn. Those in its last\ncolumn, and " +
		names(encrypting) + ", fail `spray check`, and stop a run whose plugin is flannel.\n\n")
	table("Plugin", "Its variables", "Accepted", "Stop a run")
	for _, of := range plugins {
		row(of.Plugin, names(of.All), names(of.Usual), names(of.Fatal))
	}

	b.WriteString("\n## Harmless\n\nA variable is harmless if Kubespray would build the same cluster without it. A `*` matches any text, in a name that is not listed above.\n\n")
	table("Variables", "Why")
	for _, h := range harmlessVars {
		row(names(h.names), h.why)
	}
	b.WriteString("\nThese are harmless while their feature is off, or with Kubespray's default or the value in parentheses. Otherwise they warn.\n\n")
	table("Variables", "The feature is on with", "What to do")
	for _, f := range features {
		row(names(f.names), names(f.switches), cmp.Or(f.fix, "as for that variable"))
	}
	return b.String()
}

func TestVariablesPage(t *testing.T) {
	const name = "../../docs/variables.md"
	want := variablesPage()
	if *update {
		if err := os.WriteFile(name, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if got, err := os.ReadFile(name); err != nil || string(got) != want {
		t.Errorf("%s is stale (%v): run go generate ./internal/vars", name, err)
	}
}

func TestEachNameHasOneMeaning(t *testing.T) {
	for _, d := range Declarations {
		if !slices.Contains(sections, d.Section) || d.Help == "" {
			t.Errorf("%s is not documented", d.Name)
		}
	}
	seen := map[string]bool{}
	var lists []string
	for _, u := range unsupportedSets {
		lists = append(lists, u.names)
	}
	for _, h := range harmlessVars {
		lists = append(lists, h.names)
	}
	for _, f := range features {
		lists = append(lists, f.names)
	}
	for name := range entries(strings.Join(lists, " ")) {
		if Declared[name] != nil || seen[name] {
			t.Errorf("%s is listed twice", name)
		}
		seen[name] = true
	}
}

func TestEachUnsupportedVariableHasAReasonAndAWayOut(t *testing.T) {
	check := func(names, fix string) {
		if fix == "" || fix == "remove it" {
			t.Errorf("the way out of %s is %q", names, fix)
		}
	}
	for _, u := range unsupportedSets {
		if check(u.names, u.fix); u.cause == "" {
			t.Errorf("%s has no reason", u.names)
		}
	}
	for _, p := range plugins {
		check(p.All, p.Fix)
	}
	for _, f := range features {
		for name := range entries(f.switches) {
			if _, refused := unsupportedByName[name]; f.fix == asItsSwitch && !refused {
				t.Errorf("the settings of %s have no way out", name)
			}
		}
	}
}
