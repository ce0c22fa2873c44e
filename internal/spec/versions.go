package spec

import (
	"fmt"
	"regexp"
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
		written, _ := r.setting(kubePin.declaration).value.scalar()
		v.tagged = strings.HasPrefix(strings.ToLower(written), "v")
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
	return p.get(r)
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

// withVersionsInUse corrects a URL or tag whose template took a version from the inventory, where that
// is a bare minor or an upgrade has moved on from it. The v stays as the template's author expected it.
func (s *scope) withVersionsInUse(name string, v value) value {
	text, _ := v.scalar()
	if !v.isText() {
		return v
	}
	for _, pin := range pins {
		if !s.pass.source.uses[name][pin.name] {
			continue
		}
		inUse, found := pin.field(&s.components).Bare(), s.named(pin.name)
		written, _ := found.value.scalar()
		// The publishers' paths need a v. A version that the inventory's files do not spell has to fit the template.
		needsV := pin.tagged && (!found.set() || found.origin == commandLineOrigin)
		replace := func(addV bool) string {
			return numberPattern.ReplaceAllStringFunc(text, func(match string) string {
				if number := strings.TrimLeft(match, "vV"); number == inUse || number == strings.TrimLeft(written, "vV") {
					return choose(addV || number != match, "v", "") + inUse
				}
				return match
			})
		}
		text = replace(false)
		if needsV && (strings.Contains(text, "/release/"+inUse+"/") || strings.Contains(text, "/releases/download/"+inUse+"/")) {
			text = replace(true)
		}
	}
	return valueOf(text)
}

// staleChecksum says why a's single checksum is not for the version v, or returns "".
func (h hostReader) staleChecksum(a artifact, v release.Version) string {
	known := h.source.versions
	pinned, standard := *a.pin.field(&known.pins), *a.pin.field(&known.standard)
	sum, version := h.setting(a.checksum.declaration), h.setting(a.pin.declaration)
	follows := h.source.uses[sum.name][a.pin.name]
	switch {
	case follows && !version.set():
		return ""
	case !pinned.IsZero() && pinned != v,
		pinned.IsZero() && standard != v && !known.pins.Kubernetes.IsZero() && known.pins.Kubernetes != h.Release.Kubernetes:
		return fmt.Sprintf("is for %s, so it is not used for %s", standard.Bare(), v.Bare())
	case !follows && version.origin == commandLineOrigin && sum.origin != commandLineOrigin && len(h.source.origins[a.pin.name]) > 1:
		return fmt.Sprintf("is for the %s that -e overrides, so it is not used", a.pin.name)
	}
	return ""
}

// checkTemplateVersions warns where a template decides by a version that is no longer the one in use.
func (r *reader) checkTemplateVersions() {
	pinned, inUse := r.source.versions.pins.Kubernetes, r.seen.Components.Kubernetes
	if pinned.IsZero() || pinned.SameLine(inUse) {
		return
	}
	for _, d := range declarations {
		if r.source.uses[d.name][kubePin.name] && d.section != downloadVars && d.section != versionVars {
			r.record(r.warnings, Problem{Origin: r.source.origins[d.name][0], Variable: d.name,
				Cause: fmt.Sprintf("its template sees kube_version as %s, while %s is in use", pinned, inUse), Fix: "update kube_version after the upgrade, and run spray cluster"})
		}
	}
}
