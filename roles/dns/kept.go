package dns

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
)

// keep returns the edit that keeps those settings of Kubespray's objects that the inventory does not set.
func keep(c *spec.Cluster, pods Pods, more ...kube.KeptField) kube.Edit {
	workload := slices.DeleteFunc(kube.KeptOfWorkloads(), func(f kube.KeptField) bool {
		return f.Path == "pod.nodeSelector" && pods.NodeSelector != nil || f.Path == "pod.affinity" && pods.Affinity != nil
	})
	fields := slices.Concat(workload, []kube.KeptField{kube.KeptEntries("data"), keptCorefile(c, "Corefile"), keptResources(pods)}, more)
	return func(want, live *unstructured.Unstructured) error {
		return kube.KeepFields(want, live, live.GetLabels()[kube.KubesprayLabel] != "", fields...)
	}
}

// keptResources returns the field that keeps the requests and limits that the inventory does not set.
// Those that it sets are recorded with their defaults, to which they so return once it no longer does.
func keptResources(pods Pods) kube.KeptField {
	with := func(resources any, quantity func(Amount) string) map[string]any {
		all := map[string]any{}
		if given, ok := resources.(map[string]any); ok {
			all = runtime.DeepCopyJSON(given)
		}
		for _, a := range pods.Amounts {
			if a.Set && quantity(a) == "" {
				unstructured.RemoveNestedField(all, a.List, a.Resource)
			} else if a.Set {
				_ = unstructured.SetNestedField(all, quantity(a), a.List, a.Resource) // the API has checked that both lists are maps
			}
		}
		return all
	}
	standard := func(a Amount) string { return a.Standard }
	return kube.KeptField{
		Path: "container.resources",
		Reduce: func(running, wanted any) any {
			if kept := with(running, standard); !reflect.DeepEqual(kept, with(wanted, standard)) {
				return kept
			}
			return nil
		},
		Combine: func(kept, _ any) any { return with(kept, func(a Amount) string { return a.Value }) },
	}
}

// keptCorefile returns the field that keeps what was added to the Corefile under that key of a ConfigMap.
func keptCorefile(c *spec.Cluster, key string) kube.KeptField {
	return kube.KeptField{
		Path: "data." + key,
		Reduce: func(running, wanted any) any {
			return settings.FormatBlocks(additions(parse(running), parse(wanted), Of(c)))
		},
		Combine: func(kept, wanted any) any {
			return settings.FormatBlocks(withAdditions(parse(wanted), parse(kept), Of(c)))
		},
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

// identity returns what tells a plugin from the others of its block: its name, and for forward also its zone.
func identity(plugin settings.Directive) string {
	if plugin.Name() == "forward" && len(plugin.Words) > 1 && plugin.Words[1] != "." {
		return "forward " + plugin.Words[1]
	}
	return plugin.Name()
}

func like(plugin settings.Directive) func(settings.Directive) bool {
	return func(other settings.Directive) bool { return identity(other) == identity(plugin) }
}

// additions returns the zones and plugins of running that own lacks.
// Unless the inventory names upstream servers, those to which running forwards all other names count too.
func additions(running, own []settings.Directive, d *Settings) (added []settings.Directive) {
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
			switch name := identity(plugin); {
			case name == "forward" && root && len(d.Upstreams) == 0:
				return slices.Contains(plugin.Words, "/etc/resolv.conf")
			case name == "rewrite" && root && len(d.Options.Rewrites) == 0: // another variable's rule replaces none of the operator's
				return slices.ContainsFunc(own[i].Block, func(other settings.Directive) bool { return reflect.DeepEqual(other, plugin) })
			}
			return slices.Contains(ownPlugins, identity(plugin)) || slices.ContainsFunc(own[i].Block, like(plugin))
		})
		if j := slices.IndexFunc(server.Block, like(forwardAll)); j >= 0 && len(d.Options.Forward) > 0 {
			server.Block[j].Block = nil
		}
		if len(server.Block) > 0 {
			added = append(added, server)
		}
	}
	return added
}

var forwardAll = settings.Directive{Words: []string{"forward", "."}}

// withAdditions lays the result of additions over own.
func withAdditions(own, added []settings.Directive, d *Settings) []settings.Directive {
	all := slices.Clone(own)
	for _, server := range added {
		i := serving(own, server)
		if i < 0 {
			all = append(all, server)
			continue
		}
		for _, plugin := range server.Block {
			block := all[i].Block
			switch last := slices.IndexFunc(block, like(forwardAll)); {
			case plugin.Name() != "forward" || last < 0:
				all[i].Block = append(block, plugin)
			case identity(plugin) != "forward": // the first that matches a name gets it
				all[i].Block = slices.Insert(block, last, plugin)
			default:
				if len(d.Options.Forward) > 0 {
					plugin.Block = block[last].Block
				}
				all[i].Block = append(slices.Delete(block, last, last+1), plugin)
			}
		}
	}
	return all
}
