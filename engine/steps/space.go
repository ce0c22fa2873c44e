package steps

import (
	"context"
	"strconv"
	"strings"

	"github.com/spray/spray/engine"
)

// FreeMB returns the free space on the file system that dir is on, or would be on.
func FreeMB(ctx context.Context, host engine.Observer, dir string) (int, error) {
	out, err := host.Query(ctx, engine.Sh(`d=%s; while [ ! -d "$d" ]; do d=$(dirname "$d"); done; echo $(( $(stat -f -c '%%a * %%S' "$d") / 1048576 ))`, dir))
	if err != nil {
		return 0, err
	}
	return strconv.Atoi(strings.TrimSpace(out))
}
