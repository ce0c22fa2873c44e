package dns

import (
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Options are the parts of the Corefiles that the inventory chooses.
type Options struct {
	// Hosts is a hosts file, and Forward has options for the upstream servers. The cache takes these two as well.
	Hosts   string
	Forward map[string]string

	Additional, Rewrites, Errors, Kubernetes, Cache Fragment
	OldDomains, ExtraDomains, ExternalZones         []string
	Reverse, PodNames                               bool
}

// Fragment is a part of a Corefile's block.
type Fragment []settings.Directive

// Lines returns its text.
func (f Fragment) Lines() []string {
	return strings.FieldsFunc(settings.FormatBlocks(f), func(r rune) bool { return r == '\n' })
}

var fragment = vars.Kind[Fragment]{Name: "lines of a Corefile", Parse: func(v vars.Value) (Fragment, error) {
	text, isText := v.Scalar()
	if !isText {
		return nil, vars.Unfit(v, "lines of a Corefile")
	}
	directives, err := settings.ParseFragment(text)
	if err != nil {
		return nil, &vars.ValueError{Cause: err.Error(), Fix: "give whole directives, as they stand inside a server block"}
	}
	return directives, nil
}}

const domainPattern = `[\w-]+(\.[\w-]+)*\.?`

var (
	isDomain = regexp.MustCompile("^" + domainPattern + "$").MatchString
	// domains takes a list, or a Corefile's form with spaces.
	domains = vars.Kind[[]string]{Name: "a list of domains", Parse: func(v vars.Value) ([]string, error) {
		if text, _ := v.Scalar(); v.Unfolded().IsText() {
			v = vars.ValueOf(strings.Fields(strings.ReplaceAll(text, ",", " ")))
		}
		return vars.ListOf("a list of domains", vars.Matching("a domain such as example.com", domainPattern+`(/\d+)?`)).Parse(v)
	}}
	forwardOptions = vars.MapOf("a map of option to arguments", vars.Matching("an option such as policy", `[a-z_]+`),
		vars.Matching("arguments without quotes or braces", `[^"#{}]*`))
)

var (
	etcHosts = vars.Declare(spec.NetworkVars, vars.Verbatim, "dns_etchosts", "", "Lines as in `/etc/hosts`, from which CoreDNS and its cache answer.")
	forward  = vars.Declare(spec.NetworkVars, forwardOptions, "dns_upstream_forward_extra_opts", "",
		"Options of the `forward` plugin with which CoreDNS and its cache ask the upstream servers, such as `{policy: sequential}`. false takes one away.")
	additional = vars.Declare(spec.NetworkVars, fragment, "coredns_additional_configs", "", "More plugins for the main server block of CoreDNS.")
	rewrites   = vars.Declare(spec.NetworkVars, fragment, "coredns_rewrite_block", "", "`rewrite` rules for the main server block of CoreDNS.")
	errorLog   = vars.Declare(spec.NetworkVars, fragment, "coredns_additional_error_config", "", "Options of CoreDNS's `errors` plugin, such as `consolidate`.")
	cacheBlock = vars.Declare(spec.NetworkVars, fragment, "coredns_default_zone_cache_block", "cache 30", "The `cache` plugin in the main server block of CoreDNS.")
	oldDomains = vars.Declare(spec.NetworkVars, domains, "old_dns_domains", "", "Earlier values of `dns_domain`, under which CoreDNS still answers for Services. Needs CoreDNS 1.8.4.")

	kubernetesOptions = vars.Declare(spec.NetworkVars, vars.ListOf("a list of lines", fragment), "coredns_kubernetes_extra_opts", "",
		"More options of CoreDNS's `kubernetes` plugin, such as `ttl 10`.")
	extraDomains = vars.Declare(spec.NetworkVars, domains, "coredns_kubernetes_extra_domains", "", "Domains besides `dns_domain` under which CoreDNS answers for Services and pods.")
	reverse      = vars.Declare(spec.NetworkVars, vars.Boolean, "enable_coredns_reverse_dns_lookups", "true", "Has CoreDNS give the names of the addresses of Services and pods.")
	podNames     = vars.Declare(spec.NetworkVars, vars.Boolean, "enable_coredns_k8s_endpoint_pod_names", "false",
		"Has CoreDNS name a Service's endpoints after their pods, and not after their addresses.")
	externalOn = vars.Declare(spec.NetworkVars, vars.Boolean, "enable_coredns_k8s_external", "false",
		"Has CoreDNS give the external addresses of Services, as `SERVICE.NAMESPACE` under `coredns_k8s_external_zone`.")
	externalZones = vars.Declare(spec.NetworkVars, domains, "coredns_k8s_external_zone", "k8s_external.local", "The zone of `enable_coredns_k8s_external`.")

	cacheAdditional = vars.Declare(spec.NetworkVars, fragment, "nodelocaldns_additional_configs", "",
		"More plugins for the server block in which the DNS cache handles names outside the cluster.")
)

// These are the names that CoreDNS 1.14 knows, and those of earlier versions. Another image may know more.
var (
	knownPlugins = strings.Fields(`acl any auto autopath azure bind bufsize cache cancel chaos clouddns debug dns64 dnssec dnstap erratic errors etcd
		federation file forward geoip grpc grpc_server header health hosts https https3 import k8s_external kubernetes loadbalance local log loop metadata
		minimal multisocket nomad nsid on pprof prometheus proxy proxyproto quic ready reload rewrite root route53 secondary shed sign template
		timeouts tls trace transfer tsig view whoami`)
	knownForwardOptions = strings.Fields(`doh_method except expire failfast_all_unhealthy_upstreams failover force_tcp health_check max_age max_concurrent
		max_connect_attempts max_fails max_idle_conns next next_on_nodata policy prefer_udp read_timeout resolver source_address tls tls_servername`)
)

// readSharedOptions returns the options that both CoreDNS and its cache take.
func readSharedOptions(r *spec.Reader) Options {
	o := Options{Hosts: strings.TrimSpace(etcHosts.Get(r)), Forward: forward.Get(r)}
	for line := range strings.Lines(o.Hosts) {
		line, _, _ = strings.Cut(line, "#")
		if words := strings.Fields(line); len(words) > 0 {
			if _, err := netip.ParseAddr(words[0]); err != nil || len(words) == 1 {
				r.Warn("CoreDNS skips its line that begins with "+words[0], "write an address, and then its names", etcHosts)
			}
		}
	}
	if o.Hosts != "" {
		o.Hosts += "\n"
	}
	for name, value := range o.Forward {
		if !slices.Contains(knownForwardOptions, name) {
			r.Warn("has "+name+", and CoreDNS does not start with an option that it lacks", vars.Nearest(name, knownForwardOptions, "check the name"), forward)
		} else if name == "policy" && !slices.Contains([]string{"random", "round_robin", "sequential"}, value) {
			r.Refuse("has an unknown policy", "give random, round_robin or sequential", forward)
		}
	}
	return o
}

// readOptions adds the options that only CoreDNS takes.
func readOptions(r *spec.Reader, c *spec.Cluster, o *Options) {
	o.Additional, o.Rewrites, o.Errors, o.Cache = additional.Get(r), rewrites.Get(r), errorLog.Get(r), cacheBlock.Get(r)
	o.Kubernetes, o.ExtraDomains = slices.Concat(kubernetesOptions.Get(r)...), extraDomains.Get(r)
	o.OldDomains = slices.DeleteFunc(oldDomains.Get(r), func(old string) bool { return zoneName(old) == c.DNS.Domain })
	o.Reverse, o.PodNames = reverse.Get(r), podNames.Get(r)
	if externalOn.Get(r) {
		o.ExternalZones = externalZones.Get(r)
	}
	checkPlugins(r, o.singlePlugins("kubernetes", "ready"), cacheBlock, rewrites, additional)

	for _, old := range o.OldDomains {
		if strings.HasSuffix(c.DNS.Domain, zoneName(old)) {
			r.Refuse("has "+old+", in which the cluster's domain ends, so today's names would be rewritten too", "list it in coredns_kubernetes_extra_domains instead", oldDomains)
		}
	}
	if has := release.CoreDNSTraits(c.Release.CoreDNS); r.KnowsVersion() {
		if len(o.OldDomains) > 0 && !has.AutoAnswer {
			r.Refuse("needs CoreDNS 1.8.4", "list them in coredns_kubernetes_extra_domains instead", oldDomains)
		}
		if len(o.ExternalZones) > 0 && !has.External {
			r.Refuse("needs CoreDNS 1.3", "set false, or raise coredns_version", externalOn)
		}
	}
}

// singlePlugins returns more, and those of the plugins in each server block that a block may have only once.
func (o Options) singlePlugins(more ...string) []string {
	if o.Hosts != "" {
		more = append(more, "hosts")
	}
	return append(more, "errors", "prometheus", "loop")
}

// checkPlugins reports those plugins in the variables that would keep a server from starting. single are those that its block has already.
func checkPlugins(r *spec.Reader, single []string, variables ...*vars.Variable[Fragment]) {
	for _, v := range variables {
		for _, plugin := range v.Get(r) {
			switch name := plugin.Name(); {
			case slices.Contains(single, name):
				r.Refuse("has "+name+", which its server block has already and may have only once", "use the variable for that plugin", v)
			case !slices.Contains(knownPlugins, name):
				r.Warn("has "+name+", and CoreDNS does not start with a plugin that its image lacks", vars.Nearest(name, knownPlugins, "check the name"), v)
			case name == "cache" || name == "hosts":
				single = append(single, name)
			}
		}
	}
}

// forwardLines returns the lines of the forward plugin: own, with the inventory's laid over them.
func (o Options) forwardLines(own ...string) []string {
	lines := slices.DeleteFunc(own, func(line string) bool {
		_, given := o.Forward[strings.Fields(line)[0]]
		return given
	})
	for _, name := range slices.Sorted(maps.Keys(o.Forward)) {
		switch value := o.Forward[name]; strings.ToLower(value) {
		case "false":
		case "", "true":
			lines = append(lines, name)
		default:
			lines = append(lines, name+" "+value)
		}
	}
	return lines
}

// ownZones returns the domains, besides the cluster's, for which the options have CoreDNS give answers of its own.
func (o Options) ownZones() []string {
	zones := slices.Concat(o.OldDomains, o.ExtraDomains, o.ExternalZones)
	for _, rule := range slices.Concat(o.Rewrites, o.Additional) {
		words := slices.DeleteFunc(slices.Clone(rule.Words[1:]), func(word string) bool { return word == "stop" || word == "continue" })
		if len(rule.Block) > 0 {
			words = append(words, rule.Block[0].Words...)
		}
		if rule.Name() != "rewrite" || len(words) < 3 || words[0] != "name" {
			continue
		}
		if len(words) == 3 {
			zones = append(zones, words[1])
		} else if words[1] == "exact" || words[1] == "suffix" {
			zones = append(zones, strings.TrimPrefix(words[2], "."))
		}
	}
	return slices.DeleteFunc(zones, func(zone string) bool { return !isDomain(zone) })
}
