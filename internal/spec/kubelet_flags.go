package spec

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/shellwords"
)

// kubeletFlag is a flag of the operator's.
type kubeletFlag struct {
	name, value string
	bare        bool // it has no value, not even an empty one
	by          *declaration
}

func (f kubeletFlag) String() string {
	if f.bare {
		return "--" + f.name
	}
	return "--" + f.name + "=" + f.value
}

// commandLine takes one text or a list, with "--name=value", "--name value" and quotes as a unit file has them.
var commandLine = kind[[]kubeletFlag]{"a list of flags", func(v value) ([]kubeletFlag, error) {
	if v = v.unfolded(); v.isText() {
		whole, _ := v.scalar()
		v = valueOf(strings.Split(whole, "\n"))
	}
	lines, err := listOf("a list of flags", text).parse(v)
	if err != nil {
		return nil, err
	}
	var flags []kubeletFlag
	for _, line := range lines {
		words, err := shellwords.Split(line)
		if err != nil {
			return nil, &misfit{cause: fmt.Sprintf("has %q: %v", line, err), fix: "correct its quotes", quotes: valueOf(line)}
		}
		for _, word := range words {
			written, given, hasValue := strings.Cut(word, "=")
			name, err := flagName.parse(valueOf(written))
			switch last := len(flags) - 1; {
			case err == nil && (strings.HasPrefix(word, "--") || written == "-v"):
				flags = append(flags, kubeletFlag{name: name, value: given, bare: !hasValue})
			case last >= 0 && flags[last].bare:
				flags[last].value, flags[last].bare = word, false
			default:
				return nil, &misfit{cause: fmt.Sprintf("has %q, which is no flag", word), fix: "write --name=value", quotes: valueOf(word)}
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

func (h hostReader) customFlags() []kubeletFlag {
	var flags []kubeletFlag
	for _, v := range []*variable[[]kubeletFlag]{kubeletFlags, kubeletWorkerFlags} {
		if v == kubeletWorkerFlags && !h.Worker {
			continue
		}
		for _, f := range v.get(h.reader) {
			repeats := f.name == "node-ip" && (f.value == addressText(h.IP) || !h.IP.IsValid()) || f.name == "hostname-override" && f.value == h.NodeName
			if fix, managed := managedFlags[f.name]; !managed {
				f.by = v.declaration
				flags = append(flags, f)
			} else if !repeats {
				h.refuse(fmt.Sprintf("sets --%s, which spray manages", f.name), fix, v.declaration)
			}
			if f.name == "root-dir" && path.Clean(f.value) != "/var/lib/kubelet" {
				h.warn("sets --root-dir, but reset cleans only /var/lib/kubelet", "mount the other disk there instead", v.declaration)
			}
		}
	}
	return flags
}

func (h hostReader) kubeletFlags(s *shared, versioned []release.Flag, custom []kubeletFlag) []string {
	slice := "system.slice"
	if h.Kubelet.Slice != "" && !h.Runtime.Foreign() {
		slice = h.Kubelet.Slice
	}
	own := append([]release.Flag{
		{Name: "v", Value: strconv.Itoa(kubeletVerbosity.get(h.reader))},
		{Name: "node-ip", Value: addressText(h.IP)},
		{Name: "hostname-override", Value: h.NodeName},
		{Name: "config", Value: path.Join(h.Paths.Config, "kubelet-config.yaml")},
		{Name: "kubeconfig", Value: path.Join(h.Paths.Config, "kubelet.conf")},
		{Name: "runtime-cgroups", Value: runtimeCgroups.or(h.reader, path.Join("/", slice, h.Runtime.Name+".service"))},
	}, versioned...)
	if s.externalCloud {
		own = append(own, release.Flag{Name: "cloud-provider", Value: "external"})
	}
	if cloud := s.ControlPlane.Cloud; cloud.config != nil {
		own = append(own, release.Flag{Name: "cloud-provider", Value: cloud.Provider}, release.Flag{Name: "cloud-config", Value: path.Join(h.Paths.Config, cloudConfigName)})
	}
	var flags []string
	for _, f := range own {
		if !slices.ContainsFunc(custom, func(c kubeletFlag) bool { return c.name == f.Name }) {
			flags = append(flags, f.String())
		}
	}
	for _, f := range custom {
		flags = append(flags, f.String())
	}
	return flags
}
