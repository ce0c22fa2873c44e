package parts

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/spray/spray/test/lab/internal/sys"
)

// solver keeps runs of micromamba apart, since they share an index cache.
var solver sync.Mutex

func haveConda() bool {
	_, err := exec.LookPath("micromamba")
	return err == nil
}

// conda unpacks conda-forge packages and returns the directory of their commands.
func conda(ctx context.Context, j job, specs ...string) (string, error) {
	if !haveConda() {
		return "", errors.New("this version comes only from conda-forge: install micromamba, or choose Kubernetes 1.29 or newer")
	}
	solver.Lock()
	defer solver.Unlock()
	prefix := filepath.Join(j.scratch, "conda")
	cmd := sys.Command(ctx, "micromamba", append([]string{"create", "--yes", "--quiet", "--no-deps", "--prefix", prefix, "--channel", "conda-forge"}, specs...)...)
	// The packages hold twice what the lab keeps, so they go with the scratch directory.
	cmd.Env = append(os.Environ(), "CONDA_PKGS_DIRS="+filepath.Join(j.scratch, "packages"))
	_, err := sys.Output(cmd)
	return filepath.Join(prefix, "bin"), err
}

// fromConda archives a package's command, under prefix, as the part's one file.
func fromConda(name, spec, file, prefix, command string) part {
	return part{name, func(ctx context.Context, j job) error {
		bin, err := conda(ctx, j, spec)
		if err != nil {
			return err
		}
		return writeArchive(filepath.Join(j.out, file), commands(bin, prefix, command))
	}}
}
