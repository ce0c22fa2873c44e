package spec

import (
	"fmt"
	"slices"

	"github.com/spray/spray/internal/vars"
)

// CheckVolumes refuses a directory of users' volumes that lies in one that a reset empties on some node.
func (r *Reader) CheckVolumes(dir string, by vars.Var) {
	emptied := slices.Clone(alwaysEmptied)
	for _, h := range r.Nodes() {
		emptied = append(emptied, place{dir: h.Paths.ContainerdRoot, by: containerdRoot}, place{dir: h.Paths.ContainerdState, by: containerdState},
			place{dir: h.Paths.EtcdData, by: EtcdDataDir}, place{dir: h.Paths.Manifests, by: manifestDir})
	}
	if i := slices.IndexFunc(emptied, func(outer place) bool { return outer.dir != "" && vars.Inside(canonical(dir), canonical(outer.dir)) }); i >= 0 {
		r.Refuse(fmt.Sprintf("%s holds %s, which would be deleted with it", emptied[i], dir), "keep them apart", by)
	}
}
