package kubelet

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/shellwords"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// customFlag is a flag that the operator sets, or that is kept from an earlier installer.
type customFlag struct {
	name, value string
	bare        bool // it has no value, not even an empty one
	by          vars.Var
}

func (f customFlag) String() string {
	if f.bare {
		return "--" + f.name
	}
	return "--" + f.name + "=" + f.value
}

// commandLine takes one text or a list, with "--name=value", "--name value" and quotes as a unit file has them.
var commandLine = vars.Kind[[]customFlag]{Name: "a list of flags", Parse: func(v vars.Value) ([]customFlag, error) {
	if v = v.Unfolded(); v.IsText() {
		whole, _ := v.Scalar()
		v = vars.ValueOf(strings.Split(whole, "\n"))
	}
	lines, err := vars.ListOf("a list of flags", vars.Text).Parse(v)
	if err != nil {
		return nil, err
	}
	var flags []customFlag
	for _, line := range lines {
		words, err := shellwords.Split(line)
		if err != nil {
			return nil, &vars.ValueError{Cause: fmt.Sprintf("has %q: %v", line, err), Fix: "correct its quotes", Quotes: vars.ValueOf(line)}
		}
		for _, word := range words {
			written, given, hasValue := strings.Cut(word, "=")
			name, err := vars.FlagName.Parse(vars.ValueOf(written))
			switch last := len(flags) - 1; {
			case err == nil && (strings.HasPrefix(word, "--") || written == "-v"):
				flags = append(flags, customFlag{name: name, value: given, bare: !hasValue})
			case last >= 0 && flags[last].bare:
				flags[last].value, flags[last].bare = word, false
			default:
				return nil, &vars.ValueError{Cause: fmt.Sprintf("has %q, which is no flag", word), Fix: "write --name=value", Quotes: vars.ValueOf(word)}
			}
		}
	}
	return flags, nil
}}

// managedFlags are those that the rest of the host's set-up depends on, and what to do instead.
var managedFlags = map[string]string{
	"config":               "use kubelet_config_file or kubelet_config_extra_args",
	"kubeconfig":           "remove it",
	"bootstrap-kubeconfig": "remove it",
	"cert-dir":             "remove it",
	"hostname-override":    "use kube_override_hostname",
	"node-ip":              "use ip",
}

func (h reader) customFlags() (flags []customFlag) {
	for _, v := range []*vars.Variable[[]customFlag]{kubeletFlags, kubeletWorkerFlags} {
		if v == kubeletWorkerFlags && !h.Worker {
			continue
		}
		for _, f := range v.Get(h) {
			repeats := f.name == "node-ip" && (f.value == spec.AddressText(h.IP) || f.value == h.nodeIPs() || !h.IP.IsValid()) || f.name == "hostname-override" && f.value == h.NodeName
			if fix, managed := managedFlags[f.name]; !managed {
				f.by = v
				flags = append(flags, f)
			} else if !repeats {
				h.Refuse(fmt.Sprintf("sets --%s, which spray manages", f.name), fix, v)
			}
			if f.name == "root-dir" && path.Clean(f.value) != "/var/lib/kubelet" {
				h.Warn("sets --root-dir, but reset cleans only /var/lib/kubelet", "mount the other disk there instead", v)
			}
		}
	}
	return flags
}

// nodeIPs returns the value of --node-ip. Beside a cloud provider, a kubelet takes two addresses only from 1.29.
func (h reader) nodeIPs() string {
	if h.c.Cloud.Provider != "" && !h.Release.Kubernetes.AtLeast(1, 29) {
		return spec.AddressText(h.IP)
	}
	return strings.Join(spec.AddressTexts(h.IPs()), ",")
}

// allFlags returns spray's own flags, less those that a custom one replaces, and then the custom ones.
func (h reader) allFlags(versioned []release.Flag, custom []customFlag) []string {
	slice := "system.slice"
	if Of(h.Host).Slice != "" && !h.Runtime.Foreign() {
		slice = Of(h.Host).Slice
	}
	own := append([]release.Flag{
		{Name: "v", Value: strconv.Itoa(kubeletVerbosity.Get(h))},
		{Name: "node-ip", Value: h.nodeIPs()},
		{Name: "hostname-override", Value: h.NodeName},
		{Name: "config", Value: configFile(h.Paths)},
		{Name: "kubeconfig", Value: path.Join(h.Paths.Config, "kubelet.conf")},
		{Name: "runtime-cgroups", Value: h.runtimeCgroup(path.Join("/", slice, h.Runtime.Name+".service"))},
	}, versioned...)
	if h.c.Cloud.Provider == "external" {
		own = append(own, release.Flag{Name: "cloud-provider", Value: "external"})
	}
	own = append(own, h.c.Cloud.Args(h.Paths)...)
	var flags []string
	for _, f := range own {
		if !slices.ContainsFunc(custom, func(c customFlag) bool { return c.name == f.Name }) {
			flags = append(flags, f.String())
		}
	}
	for _, f := range custom {
		flags = append(flags, f.String())
	}
	return flags
}
