package spec

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/inventory"
)

// CommandLineOrigin is the file of a variable that is given with -e.
const CommandLineOrigin = "-e"

// versions is what the inventory says of versions.
type versions struct {
	Pins release.Components
	// standard is what a new cluster gets: the pins, and what suits them.
	standard   release.Components
	kubeOrigin inventory.Origin
	// Stock is what a bundle holds, or nil.
	Stock release.Stock
	// AnyPatch says that kube_version names only a minor.
	AnyPatch bool
	// tagged says that kube_version has a v, so that templates expect one in the versions that are unset.
	tagged bool
	// prefixes has "v" or "" for each version that the inventory sets, as its templates expect it.
	prefixes map[string]string
}

func prefixOf(written string) string {
	return vars.If(strings.HasPrefix(strings.ToLower(written), "v"), "v", "")
}

// noteSpelling records whether a pinned version is written with a v. It ignores -e, for which no template was written.
func (v *versions) noteSpelling(d inventory.Definition) {
	isPin := slices.ContainsFunc(pins, func(p Pin) bool { return p.Name == d.Name })
	if isPin && d.Literal != "" && d.Origin.File != CommandLineOrigin {
		v.prefixes[d.Name] = prefixOf(d.Literal)
	}
}

// inUse returns the versions that templates see in place of those that the inventory sets.
// So a template follows each hop of an upgrade, and a host that is behind.
func (v *versions) inUse(c release.Components) map[string]any {
	values := map[string]any{"kubeadm_version": v.prefixes[kubePin.Name] + c.Kubernetes.Bare()}
	for _, pin := range pins {
		if prefix, set := v.prefixes[pin.Name]; set {
			values[pin.Name] = prefix + pin.Field(&c).Bare()
		}
	}
	return values
}

// Pins returns the versions that the inventory fixes. The others are zero.
func (s *Source) Pins() release.Components { return s.Versions.Pins }

// Follow makes the versions that the inventory leaves open follow the stock.
func (s *Source) Follow(stock release.Stock) {
	v := &s.Versions
	if v.Stock = stock; v.AnyPatch {
		v.Pins.Kubernetes = stock.Patch(v.Pins.Kubernetes)
	}
	rel, _ := stock.For(cmp.Or(v.Pins.Kubernetes, stock.Default())) // both are supported
	rel, _ = rel.Pin(release.Pins(v.Pins))
	v.standard = rel.Components
}

// KubeVersionOrigin returns where kube_version is set, and whether that is -e. The origin is zero if it is unset.
func (s *Source) KubeVersionOrigin() (origin inventory.Origin, commandLine bool) {
	return s.Versions.kubeOrigin, s.Versions.kubeOrigin.File == CommandLineOrigin
}

// readVersions reads the pinned versions. It runs before the rest of the static pass, since any template may name one.
func (p *Reader) readVersions() {
	v := &p.Source.Versions
	rel, _ := release.For(release.Default())
	p.Seen.Components = rel.Components
	r := p.readerOf(Machine.IsControlPlane)
	if v.Pins.Kubernetes = r.pin(kubePin); !v.Pins.Kubernetes.IsZero() {
		rel, _ = release.For(v.Pins.Kubernetes) // its kind has checked it
		v.tagged = v.prefixes[kubePin.Name] != ""
		written, _ := r.Setting(kubePin).Value.Scalar()
		v.AnyPatch = strings.Count(written, ".") == 1
		v.kubeOrigin, _ = r.Scopes[0].Vars.Origin(kubePin.Name)
	}

	p.Seen.Components = rel.Components
	clear(p.environments)
	r = p.readerOf(Machine.IsControlPlane)
	// etcd hosts of their own and the control planes see different groups.
	members := p.readerOf(Machine.IsEtcdMember)
	for _, pin := range pins[1:] {
		from := r
		if pin.Variable == etcdPin.Variable && members.IsSet(pin) {
			from = members
		}
		pinned := from.pin(pin)
		*pin.Field(&v.Pins) = pinned
		var alone release.Components
		*pin.Field(&alone) = pinned
		from.checkPin(rel, alone, pin)
	}
	v.Pins.Pause, v.Pins.Nginx = pauseTag.Get(r), nginxTag.Get(r)
	r.checkPin(rel, release.Components{Pause: v.Pins.Pause}, pauseTag)
	rel, _ = rel.Pin(release.Pins(v.Pins))
	v.standard, p.Seen.Components = rel.Components, rel.Components
}

func (r *Reader) pin(p Pin) release.Version {
	for _, s := range r.Scopes {
		if s.Find(p.Decl()).Waits {
			r.Refuse("needs a host's facts, but versions are settled before any host is contacted", "give a plain version", p)
		}
	}
	pinned, prefixes := p.Get(r), r.Source.Versions.prefixes
	if _, known := prefixes[p.Name]; !known && !pinned.IsZero() {
		written, _ := r.Setting(p).Value.Scalar()
		prefixes[p.Name] = prefixOf(written)
	}
	return pinned
}

func (r *Reader) checkPin(rel release.Release, alone release.Components, d vars.Var) {
	if !r.KnowsVersion() {
		return
	}
	rel, warnings := rel.Pin(release.Pins(alone))
	if err := rel.Workable(); err != nil {
		r.Refuse(err.Error(), "", d)
		return
	}
	for _, warning := range warnings {
		r.Warn(warning, "", d)
	}
}

var numberPattern = regexp.MustCompile(`[vV]*\d+(\.\d+)+`)

// fixVPrefix corrects the v in a URL or tag whose template takes a version that the inventory's files do not spell.
func (p *Reader) fixVPrefix(name string, v vars.Value, components release.Components) vars.Value {
	text, _ := v.Scalar()
	if !v.IsText() {
		return v
	}
	for _, pin := range pins {
		if !p.Uses[name][pin.Name] {
			continue
		}
		inUse := pin.Field(&components).Bare()
		// The publishers' paths need a v.
		needsV := pin.tagged && (strings.Contains(text, "/release/"+inUse+"/") || strings.Contains(text, "/releases/download/"+inUse+"/")) &&
			!slices.ContainsFunc(p.Origins[pin.Name], func(origin string) bool { return origin != CommandLineOrigin })
		text = numberPattern.ReplaceAllStringFunc(text, func(match string) string {
			if strings.TrimLeft(match, "vV") == inUse {
				return vars.If(needsV || match != inUse, "v", "") + inUse
			}
			return match
		})
	}
	return vars.ValueOf(text)
}

// staleChecksum says why a's single checksum is not for the version v, or returns "".
func (h HostReader) staleChecksum(a artifact, v release.Version) string {
	known := h.Source.Versions
	pinned, standard := *a.Pin.Field(&known.Pins), *a.Pin.Field(&known.standard)
	sum, version := h.Setting(a.checksum), h.Setting(a.Pin)
	switch {
	case h.Uses[sum.Name][a.Pin.Name]:
		return ""
	case !pinned.IsZero() && pinned != v,
		pinned.IsZero() && standard != v && !known.Pins.Kubernetes.IsZero() && known.Pins.Kubernetes != h.Release.Kubernetes:
		return fmt.Sprintf("is for %s, so it is not used for %s", standard.Bare(), v.Bare())
	case version.Origin == CommandLineOrigin && sum.Origin != CommandLineOrigin && len(h.Origins[a.Pin.Name]) > 1:
		return fmt.Sprintf("is for the %s that -e overrides, so it is not used", a.Pin.Name)
	}
	return ""
}

// checkTemplateVersions warns where a template takes the variable that kube_version is made from, which does not follow an upgrade.
func (r *Reader) checkTemplateVersions() {
	pinned, inUse, uses := r.Source.Versions.Pins.Kubernetes, r.Seen.Components.Kubernetes, r.Uses
	if pinned.IsZero() || pinned == inUse {
		return
	}
	for _, d := range vars.Declarations {
		if d.Section == VersionVars || uses[d.Name][kubePin.Name] {
			continue
		}
		for name := range uses[d.Name] {
			if !uses[kubePin.Name][name] {
				continue
			}
			if written, _ := r.Scopes[0].Named(name).Value.Scalar(); numberPattern.MatchString(written) {
				r.Add(r.Warnings, vars.Problem{Origin: r.Origins[d.Name][0], Variable: d.Name,
					Cause: fmt.Sprintf("its template takes %s from %s, while %s is in use", written, name, inUse), Fix: "name kube_version in its place"})
			}
		}
	}
}

// Gates returns a component's feature gates, and the variable that they come from.
func (r *Reader) Gates(own *vars.Variable[map[string]bool]) (map[string]bool, vars.Var) {
	if gates := own.Get(r); len(gates) > 0 {
		return gates, own
	}
	return commonGates.Get(r), commonGates
}
