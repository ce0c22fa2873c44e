package runtime

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
)

// slowRuntime takes a second to list one image, whose name is the number of the query.
type slowRuntime struct {
	engine.Observer
	queries atomic.Int32
}

func (r *slowRuntime) Query(context.Context, engine.Command) (string, error) {
	n := r.queries.Add(1)
	time.Sleep(time.Second)
	return fmt.Sprintf(`{"images": [{"repoTags": ["%d"]}]}`, n), nil
}

func TestStepsShareOnlyAListOfImagesThatIsNewerThanTheirQuestion(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		host, h := &slowRuntime{}, &spec.Host{}
		var wg sync.WaitGroup
		for delay, want := range map[time.Duration]string{0: "1", time.Millisecond: "2", time.Second / 2: "2", 3 * time.Second / 2: "3"} {
			wg.Go(func() {
				time.Sleep(delay)
				testkit.Same(t, testkit.Must(ListImages(t.Context(), host, h)), map[string]bool{want: true})
			})
		}
		wg.Wait()
	})
}
