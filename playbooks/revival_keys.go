package playbooks

import (
	"context"
	"fmt"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/etcd"
)

// asideKeys begins the path of a copy of the keys for encryption at rest. The ID of the data that they read follows it.
func asideKeys(p layout.Paths) string { return etcd.EncryptionFile(p) + ".aside-" }

// keepEncryption copies a control plane's keys for the data that is set aside under id, which is of no use without them.
func keepEncryption(m spec.Machine, id string) engine.Step {
	file, aside := etcd.EncryptionFile(m.Paths), asideKeys(m.Paths)+id
	return steps.Command{
		Summary: "keep the present encryption keys as " + aside,
		Unless:  engine.Sh("[ ! -e %s ] || [ -e %s ]", file, aside),
		Run:     engine.Sh(`set -e; umask 077; new=%s; cp %s "$new"; sync "$new"; mv -T "$new" %s`, file+".spray-new", file, aside),
	}
}

// placeEncryption gives a control plane those keys. It must follow keepEncryption.
func placeEncryption(m spec.Machine, keys []byte) []engine.Step {
	if !m.ControlPlane || keys == nil {
		return nil
	}
	return do(steps.File{Path: etcd.EncryptionFile(m.Paths), Content: keys, Secret: true})
}

// currentEncryption returns the keys of a control plane that keep holds for and that is not superseded, or nil.
func (r *run) currentEncryption(ctx context.Context, keep func(*survey.Host) bool) ([]byte, error) {
	for _, h := range r.survey.Reachable(func(h *survey.Host) bool { return h.ControlPlane && !h.Superseded() && keep(h) }) {
		file := etcd.EncryptionFile(h.Paths)
		files, err := h.Target.Read(ctx, file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", h.Name, err)
		}
		if keys := files[file].Content; len(keys) > 0 {
			return keys, nil
		}
	}
	return nil, nil
}

// encryptionOf returns the keys that all control planes must have to read a survivor, or nil if they have them.
func (v *revival) encryptionOf(ctx context.Context, s *etcd.Survivor) ([]byte, error) {
	switch {
	case v.aside != "":
		return v.encryptionAt(ctx, strings.TrimPrefix(v.aside, layout.AsidePrefix), s.Host.Name)
	case v.isLastResort(s):
		return nil, nil
	case len(v.record.Earlier) > 0: // one of them may have been a restore
		return v.encryptionAt(ctx, v.record.Earlier[0], s.Host.Name)
	case len(v.survey.Superseded()) > 0:
		return v.currentEncryption(ctx, func(*survey.Host) bool { return true })
	}
	return nil, nil
}

// encryptionAt returns the keys that were in use when the attempt of that ID began, or nil if they still are.
// They are the first that were set aside from then on, and of those the preferred host's.
func (v *revival) encryptionAt(ctx context.Context, id, preferred string) (keys []byte, _ error) {
	first := ""
	for _, h := range v.survey.Reachable(func(h *survey.Host) bool { return h.ControlPlane }) {
		listed, err := h.Target.Query(ctx, engine.Sh(`for f in %s*; do [ ! -f "$f" ] || echo "${f##*-}"; done`, asideKeys(h.Paths)))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", h.Name, err)
		}
		for _, when := range strings.Fields(listed) {
			if when < id || first != "" && (when > first || when == first && h.Name != preferred) {
				continue
			}
			files, err := h.Target.Read(ctx, asideKeys(h.Paths)+when)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", h.Name, err)
			}
			first, keys = when, files[asideKeys(h.Paths)+when].Content
		}
	}
	return keys, nil
}
