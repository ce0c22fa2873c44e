package etcd

import (
	"context"
	"strings"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/spec"
)

func TestV2KeysAreThoseOfTheNewestSnapshot(t *testing.T) {
	host, m := stepstest.New(t), spec.Machine{Paths: spec.Paths{EtcdData: "/var/lib/etcd"}}
	want := func(keys string) {
		t.Helper()
		host.Converge(engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
			got, err := V2Keys(ctx, host, m)
			if strings.Join(got, " ") != keys {
				t.Errorf("got %q, want %q", got, keys)
			}
			return nil, err
		}))
	}
	const own = `{"Path":"/0/members"},{"Path":"/1"}`
	want("")
	host.Write(map[string]string{"/var/lib/etcd/member/snap/02-0a.snap": own + `{"Path":"/1/calico"},{"Path":"/1/calico/v1"},{"Path":"/1/coreos.com"}`})
	want("/calico /coreos.com")
	host.Write(map[string]string{"/var/lib/etcd/member/snap/02-0b.snap": own})
	want("")
}
