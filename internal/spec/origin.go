package spec

import "path/filepath"

// Path returns the absolute path of the inventory file that lists the first control plane. It tells clusters of one name apart.
func (s *Source) Path() string {
	for _, m := range s.machines {
		if file := s.inv.HostOrigin(m.Name).File; m.ControlPlane && file != "" {
			if absolute, err := filepath.Abs(file); err == nil {
				return absolute
			}
		}
	}
	return s.dir
}
