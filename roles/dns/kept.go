package dns

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
)

var keptResources = kube.KeptField{Path: "container.resources"}

// keep returns the edit that keeps those settings of Kubespray's objects that the inventory does not set.
func keep(c *spec.Cluster, more ...kube.KeptField) kube.Edit {
	corefile := kube.KeptField{
		Path: "data.Corefile",
		Reduce: func(running, wanted any) any {
			return settings.FormatBlocks(additions(parse(running), parse(wanted), len(Of(c).Upstreams) == 0))
		},
		Combine: func(kept, wanted any) any { return settings.FormatBlocks(withAdditions(parse(wanted), parse(kept))) },
	}
	fields := slices.Concat(kube.KeptOfWorkloads(), []kube.KeptField{kube.KeptEntries("data"), corefile}, more)
	return func(want, live *unstructured.Unstructured) error {
		return kube.KeepFields(want, live, live.GetLabels()[kube.KubesprayLabel] != "", fields...)
	}
}

func parse(corefile any) []settings.Directive {
	text, _ := corefile.(string)
	return settings.ParseBlocks(text)
}

// ownPlugins are those that spray writes, or leaves out, to suit the version.
var ownPlugins = []string{"errors", "health", "ready", "kubernetes", "prometheus", "forward", "cache", "loop", "reload", "loadbalance", "bind"}

// serving returns the index of the block that serves a zone of server's, or -1.
func serving(corefile []settings.Directive, server settings.Directive) int {
	return slices.IndexFunc(corefile, func(other settings.Directive) bool {
		return slices.ContainsFunc(settings.Zones(other), func(zone string) bool { return slices.Contains(settings.Zones(server), zone) })
	})
}

func named(name string) func(settings.Directive) bool {
	return func(d settings.Directive) bool { return d.Name() == name }
}

// additions returns the zones and plugins of running that own lacks.
// With upstreams, the servers to which running forwards all other names count too.
func additions(running, own []settings.Directive, upstreams bool) (added []settings.Directive) {
	for _, server := range running {
		for i, plugin := range server.Block {
			if plugin.Name() == "proxy" { // forward replaced it in CoreDNS 1.5, with other options
				server.Block[i] = settings.Directive{Words: append([]string{"forward"}, plugin.Words[1:]...)}
			}
		}
		i := serving(own, server)
		if i < 0 {
			added = append(added, server)
			continue
		}
		root := slices.Contains(settings.Zones(server), ".")
		server.Block = slices.DeleteFunc(server.Block, func(plugin settings.Directive) bool {
			if plugin.Name() == "forward" && root && upstreams {
				return slices.Contains(plugin.Words, "/etc/resolv.conf")
			}
			return slices.Contains(ownPlugins, plugin.Name()) || slices.ContainsFunc(own[i].Block, named(plugin.Name()))
		})
		if len(server.Block) > 0 {
			added = append(added, server)
		}
	}
	return added
}

// withAdditions lays the result of additions over own.
func withAdditions(own, added []settings.Directive) []settings.Directive {
	all := slices.Clone(own)
	for _, server := range added {
		i := serving(own, server)
		if i < 0 {
			all = append(all, server)
			continue
		}
		all[i].Block = append(slices.DeleteFunc(all[i].Block, func(plugin settings.Directive) bool {
			return slices.ContainsFunc(server.Block, named(plugin.Name()))
		}), server.Block...)
	}
	return all
}
