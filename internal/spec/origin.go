package spec

import (
	"path/filepath"

	"github.com/spray/spray/internal/localfile"
)

// Path returns the absolute path of the inventory file that lists the first control plane. It tells clusters of one name apart.
func (s *Source) Path() string {
	for _, m := range s.machines {
		if file := s.Inv.HostOrigin(m.Name).File; m.ControlPlane && file != "" {
			if absolute, err := filepath.Abs(file); err == nil {
				return absolute
			}
		}
	}
	return s.Dir
}

// LocalPath resolves a path on the operator's machine against the inventory's directory.
func (s *Source) LocalPath(name string) string {
	if name = localfile.ExpandHome(name); filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(s.Dir, name)
}
