package spec

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/inventory"
)

const commandLineOrigin = "-e"

// versions is what the inventory says of versions.
type versions struct {
	pins release.Components
	// standard is what a new cluster gets: the pins, and what suits them.
	standard   release.Components
	kubeOrigin inventory.Origin
	// tagged says that kube_version has a v, so that templates expect one in the versions that are unset.
	tagged bool
	// prefixes has "v" or "" for each version that the inventory sets, as its templates expect it.
	prefixes map[string]string
}

func prefixOf(written string) string {
	return choose(strings.HasPrefix(strings.ToLower(written), "v"), "v", "")
}

// noteSpelling goes by the inventory's files: their templates were not written for what -e happens to say.
func (v *versions) noteSpelling(d inventory.Definition) {
	isPin := slices.ContainsFunc(pins, func(p pin) bool { return p.name == d.Name })
	if isPin && d.Literal != "" && d.Origin.File != commandLineOrigin {
		v.prefixes[d.Name] = prefixOf(d.Literal)
	}
}

// inUse returns the versions that templates see in place of those that the inventory sets.
// So a template follows each hop of an upgrade, and a host that is behind.
func (v *versions) inUse(c release.Components) map[string]any {
	values := map[string]any{"kubeadm_version": v.prefixes[kubePin.name] + c.Kubernetes.Bare()}
	for _, pin := range pins {
		if prefix, set := v.prefixes[pin.name]; set {
			values[pin.name] = prefix + pin.field(&c).Bare()
		}
	}
	return values
}

// Pins returns the versions that the inventory fixes. The others are zero.
func (s *Source) Pins() release.Components { return s.versions.pins }

// KubeVersionOrigin returns where kube_version is set, and whether that is -e. The origin is zero if it is unset.
func (s *Source) KubeVersionOrigin() (origin inventory.Origin, commandLine bool) {
	return s.versions.kubeOrigin, s.versions.kubeOrigin.File == commandLineOrigin
}

// readVersions runs before the rest of the static pass, since any template may name a version.
func (p *pass) readVersions() {
	v := &p.source.versions
	controlPlanes := func(m Machine) bool { return m.ControlPlane }
	rel, _ := release.For(release.Default())
	p.seen.Components = rel.Components
	r := p.readerOf(controlPlanes)
	if v.pins.Kubernetes = r.pin(kubePin); !v.pins.Kubernetes.IsZero() {
		rel, _ = release.For(v.pins.Kubernetes) // its kind has checked it
		v.tagged = v.prefixes[kubePin.name] != ""
		v.kubeOrigin, _ = r.scopes[0].vars.Origin(kubePin.name)
	}

	p.seen.Components = rel.Components
	clear(p.environments)
	r = p.readerOf(controlPlanes)
	// etcd hosts of their own and the control planes see different groups.
	members := p.readerOf(func(m Machine) bool { return m.EtcdMember })
	for _, pin := range pins[1:] {
		from := r
		if pin.variable == etcdPin.variable && members.isSet(pin.declaration) {
			from = members
		}
		pinned := from.pin(pin)
		*pin.field(&v.pins) = pinned
		var alone release.Components
		*pin.field(&alone) = pinned
		from.checkPin(rel, alone, pin.declaration)
	}
	v.pins.Pause, v.pins.Nginx = pauseTag.get(r), nginxTag.get(r)
	r.checkPin(rel, release.Components{Pause: v.pins.Pause}, pauseTag.declaration)
	rel, _ = rel.Pin(release.Pins(v.pins))
	v.standard, p.seen.Components = rel.Components, rel.Components
}

func (r *reader) pin(p pin) release.Version {
	for _, s := range r.scopes {
		if s.find(p.declaration).waits {
			r.refuse("needs a host's facts, but versions are settled before any host is contacted", "give a plain version", p.declaration)
		}
	}
	pinned, prefixes := p.get(r), r.source.versions.prefixes
	if _, known := prefixes[p.name]; !known && !pinned.IsZero() {
		written, _ := r.setting(p.declaration).value.scalar()
		prefixes[p.name] = prefixOf(written)
	}
	return pinned
}

func (r *reader) checkPin(rel release.Release, alone release.Components, d *declaration) {
	if !r.knowsVersion() {
		return
	}
	rel, warnings := rel.Pin(release.Pins(alone))
	if err := rel.Workable(); err != nil {
		r.refuse(err.Error(), "", d)
		return
	}
	for _, warning := range warnings {
		r.warn(warning, "", d)
	}
}

var numberPattern = regexp.MustCompile(`[vV]*\d+(\.\d+)+`)

// withFittingV corrects the v in a URL or tag whose template takes a version that the inventory's files do not spell.
func (s *scope) withFittingV(name string, v value) value {
	text, _ := v.scalar()
	if !v.isText() {
		return v
	}
	for _, pin := range pins {
		if !s.pass.source.uses[name][pin.name] {
			continue
		}
		inUse := pin.field(&s.components).Bare()
		// The publishers' paths need a v.
		needsV := pin.tagged && (strings.Contains(text, "/release/"+inUse+"/") || strings.Contains(text, "/releases/download/"+inUse+"/")) &&
			!slices.ContainsFunc(s.pass.source.origins[pin.name], func(origin string) bool { return origin != commandLineOrigin })
		text = numberPattern.ReplaceAllStringFunc(text, func(match string) string {
			if strings.TrimLeft(match, "vV") == inUse {
				return choose(needsV || match != inUse, "v", "") + inUse
			}
			return match
		})
	}
	return valueOf(text)
}

// staleChecksum says why a's single checksum is not for the version v, or returns "".
func (h hostReader) staleChecksum(a artifact, v release.Version) string {
	known := h.source.versions
	pinned, standard := *a.pin.field(&known.pins), *a.pin.field(&known.standard)
	sum, version := h.setting(a.checksum.declaration), h.setting(a.pin.declaration)
	switch {
	case h.source.uses[sum.name][a.pin.name]:
		return ""
	case !pinned.IsZero() && pinned != v,
		pinned.IsZero() && standard != v && !known.pins.Kubernetes.IsZero() && known.pins.Kubernetes != h.Release.Kubernetes:
		return fmt.Sprintf("is for %s, so it is not used for %s", standard.Bare(), v.Bare())
	case version.origin == commandLineOrigin && sum.origin != commandLineOrigin && len(h.source.origins[a.pin.name]) > 1:
		return fmt.Sprintf("is for the %s that -e overrides, so it is not used", a.pin.name)
	}
	return ""
}

// checkTemplateVersions warns where a template takes the variable that kube_version is made from, which does not follow an upgrade.
func (r *reader) checkTemplateVersions() {
	pinned, inUse, uses := r.source.versions.pins.Kubernetes, r.seen.Components.Kubernetes, r.source.uses
	if pinned.IsZero() || pinned == inUse {
		return
	}
	for _, d := range declarations {
		if d.section == versionVars || uses[d.name][kubePin.name] {
			continue
		}
		for name := range uses[d.name] {
			if !uses[kubePin.name][name] {
				continue
			}
			if written, _ := r.scopes[0].named(name).value.scalar(); numberPattern.MatchString(written) {
				r.record(r.warnings, Problem{Origin: r.source.origins[d.name][0], Variable: d.name,
					Cause: fmt.Sprintf("its template takes %s from %s, while %s is in use", written, name, inUse), Fix: "name kube_version in its place"})
			}
		}
	}
}
