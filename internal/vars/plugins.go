package vars

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/internal/prose"
)

// PluginNames says what becomes of a network plugin's variables that are not declared. Each list has words, as in Refused.
type PluginNames struct {
	Plugin, All string
	// Usual has the values that ask for nothing, where those are not just false, empty or Kubespray's default.
	Usual string
	// Fatal lists those that bear on security, data or topology. Encrypting lists those, declared or not, that promise encrypted traffic.
	Fatal, Encrypting string
	Fix               string
	// KubesprayDefault says that Kubespray builds this plugin while the inventory names none.
	KubesprayDefault bool
}

var plugins []PluginNames

// DeclarePlugin registers a network plugin's variables.
func DeclarePlugin(names PluginNames) { plugins = append(plugins, names) }

// pluginOf returns the plugin that a variable is for, or the zero value.
func pluginOf(name string) PluginNames {
	for _, names := range plugins {
		if MatchesAny(name, names.All) {
			return names
		}
	}
	return PluginNames{}
}

// asksOfPlugin returns where a plugin's variable asks for something, on the first host on which it does.
func (r *Reader) asksOfPlugin(name string) (_ Setting, asks bool) {
	usual, _ := listed(name, pluginOf(name).Usual)
	if d := Declared[name]; d != nil {
		if on, isBool := ParseBool(d.Fallback); isBool {
			usual = If(on, "on ", "off ")
		}
		usual += " " + d.Fallback
	}
	f, _ := featureOf(name)
	for s := range r.EveryHost {
		if found := s.Named(name); found.Set() && !found.isUsual(cmp.Or(strings.TrimSpace(usual), "off"), s) && (f == nil || f.turnedOn(s) != "") {
			return found, true
		}
	}
	return Setting{}, false
}

// CheckUndeclared reports each variable that asks of the plugin what spray does not pass on.
func (r *Reader) CheckUndeclared(names PluginNames) {
	for _, name := range slices.Sorted(maps.Keys(r.Origins)) {
		if Declared[name] != nil || !MatchesAny(name, names.All) || harmless(name) != "" || r.feeds[name] {
			continue
		}
		found, asks := r.asksOfPlugin(name)
		if !asks {
			continue
		}
		p := Problem{Origin: found.Origin, Variable: name, Cause: "spray does not pass it on to " + names.Plugin, Fix: names.Fix}
		fatal := MatchesAny(name, names.Fatal)
		if fatal {
			p.Cause += ", and refuses to install or change that without it"
		}
		// Before the survey the plugin may yet turn out to be another's, whose settings are not spray's matter.
		if If(fatal && !r.Static, r.Problems, r.Warnings).Add(p); fatal && r.Static {
			r.IfNew.Add(p)
		}
		r.noteUnmet(p)
	}
}

// CheckUnchosen reports what the inventory asks of another plugin while it names none: Kubespray would choose Calico, and spray chooses flannel.
func (r *Reader) CheckUnchosen() {
	var lesser []string
	for _, name := range slices.Sorted(maps.Keys(r.Origins)) {
		names := pluginOf(name)
		plugin, encrypts := names.Plugin, MatchesAny(name, names.Encrypting)
		if !names.KubesprayDefault && !encrypts || harmless(name) != "" {
			continue
		}
		found, asks := r.asksOfPlugin(name)
		if !asks {
			continue
		}
		p := Problem{Origin: found.Origin, Variable: name, Cause: "is for " + plugin + ", but without kube_network_plugin spray builds flannel",
			Fix: "set kube_network_plugin: " + plugin}
		switch {
		case !encrypts && !MatchesAny(name, names.Fatal):
			lesser = append(lesser, name)
		case r.Static:
			r.IfNew.Add(p)
		default:
			r.Problems.Add(p)
		}
		r.noteUnmet(p)
	}
	if len(lesser) > 0 {
		r.Warnings.Add(Problem{Cause: "without kube_network_plugin a new cluster gets flannel, which does not read " + prose.Some(lesser, 3), Fix: "name the plugin"})
	}
}
