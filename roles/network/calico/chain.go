package calico

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var (
	hostLocal = vars.Declare(spec.PluginVars, vars.Boolean, "calico_ipam_host_local", "false",
		"Have Calico give pods addresses from their Node's range, in place of its own blocks. It is fixed once the plugin runs.")
	cniLog = vars.Declare(spec.PluginVars, vars.Matching("an absolute path, or false for none", `/.*|(?i:false)`), "calico_cni_log_file_path", "",
		"The log file of Calico's CNI program.")
	podForwarding = vars.Declare(spec.PluginVars, vars.Boolean, "calico_allow_ip_forwarding", "false", "Let Calico's pods forward packets.")
	cniFeatures   = vars.Declare(spec.PluginVars, vars.MapOf("a map of name to true or false", vars.Word, vars.Boolean), "calico_feature_control", "",
		"The optional features of Calico's CNI program, such as `floating_ips`.")
)

// readCNI returns the fields of Calico's CNI configuration that differ from the published ones.
func readCNI(r *spec.Reader, s *Settings) map[string]vars.Value {
	fields := map[string]vars.Value{}
	switch hasIPv4, hasIPv6 := s.Pool.Range.IsValid(), s.Pool6.Range.IsValid(); {
	case s.HostLocal:
		var ranges [][]map[string]string
		for _, pool := range s.pools() {
			ranges = append(ranges, []map[string]string{{"subnet": "usePodCidr" + vars.If(pool.Range.Addr().Is6(), "IPv6", "")}})
		}
		fields["ipam"] = vars.ValueOf(map[string]vars.Value{"type": vars.ValueOf("host-local"), "ranges": vars.ValueOf(ranges)})
	case hasIPv6:
		fields["ipam"] = vars.ValueOf(map[string]string{"type": "calico-ipam", "assign_ipv4": fmt.Sprint(hasIPv4), "assign_ipv6": "true"})
	}
	if file, set := cniLog.Lookup(r); set {
		fields["log_file_path"] = vars.ValueOf(vars.If(strings.HasPrefix(file, "/"), file, ""))
	}
	if podForwarding.Get(r) {
		fields["container_settings"] = vars.ValueOf(map[string]bool{"allow_ip_forwarding": true})
	}
	if features := cniFeatures.Get(r); features != nil {
		fields["feature_control"] = vars.ValueOf(features)
	}
	return fields
}

var (
	chainName  = regexp.MustCompile(`"name":\s*"[^"]*"`)
	calicoType = regexp.MustCompile(`"type":\s*"calico",`)
)

// editChain sets the name of the CNI network and fields of Calico's own plugin, and adds the bandwidth plugin.
// The text is not JSON until Calico fills it in.
func editChain(chain, name string, fields map[string]vars.Value) (string, error) {
	at, end := chainName.FindStringIndex(chain), strings.LastIndexByte(chain, ']')
	if at == nil || end < at[1] || len(fields) > 0 && !calicoType.MatchString(chain) {
		return "", errors.New("its cni_network_config is no list of plugins; use a version that spray knows")
	}
	if !strings.Contains(chain, `"bandwidth"`) {
		chain = strings.TrimRight(chain[:end], " \n") + ",\n" + `    {"type": "bandwidth", "capabilities": {"bandwidth": true}}` + "\n  " + chain[end:]
	}
	chain = chain[:at[0]] + fmt.Sprintf(`"name": %q`, name) + chain[at[1]:]
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		field := fmt.Sprintf("%q: %s", key, fields[key].JSON)
		if old := regexp.MustCompile(`"` + key + `":\s*("[^"]*"|\{[^{}]*\})`).FindStringIndex(chain); old != nil {
			chain = chain[:old[0]] + field + chain[old[1]:]
		} else {
			after := calicoType.FindStringIndex(chain)[1]
			chain = chain[:after] + "\n      " + field + "," + chain[after:]
		}
	}
	return chain, nil
}
