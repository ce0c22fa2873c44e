package kubelet

import (
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
)

// explain gives the kubelet's two files the effects of their change. A setting that only moves from one to the other has none.
func explain(files steps.Files, h *spec.Host, written Snapshot) {
	effects := func([]byte) []string {
		want := Wanted(h)
		changes := settings.Changes(name, written.named(), want.named())
		if written.InForce != nil && want.InForce.Shrinks(written.InForce) {
			changes = append(changes, name+": has less room for pods, so its node is drained first")
		}
		return changes
	}
	for i, f := range files {
		if f.Path == configFile(h.Paths) || f.Path == envFile(h.Paths) {
			files[i].Effects = effects
		}
	}
}

// named returns the fields in force, and the flags that have no field.
func (s Snapshot) named() settings.Map {
	m := settings.From(s.InForce)
	for flag, value := range settings.FromFlags(s.Flags) {
		if info, _ := release.KubeletFlag(flag); info.Field == "" {
			m[flag] = value
		}
	}
	return m
}
