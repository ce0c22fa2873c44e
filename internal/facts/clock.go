package facts

import (
	"context"
	"time"

	"github.com/spray/spray/engine"
)

// Clock measures Facts.ClockOffset and Facts.ClockError anew.
func Clock(ctx context.Context, host engine.Observer) (offset, uncertainty time.Duration, err error) {
	_, offset, uncertainty, err = timed(ctx, host, `now=$(date +%s.%N); echo "start:$now"; echo "end:$now"`)
	return offset, uncertainty, err
}
