package run

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/ssh"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/internal/ui"
	"github.com/spray/spray/inventory"
)

func TestAttempts(t *testing.T) {
	for name, c := range map[string]struct {
		failure           error
		changes, attempts int
	}{
		"another failure is final":      {errors.New("boom"), 1, 1},
		"a link that breaks at once":    {engine.ErrConnectionLost, 0, maxUnchangedAttempts},
		"a link that lets some through": {engine.ErrConnectionLost, 1, maxAttempts},
	} {
		t.Run(name, func(t *testing.T) {
			w, attempts := session(t), 0
			recap, err := w.Change(t.Context(), func(_ context.Context, r *Run) error {
				attempts++
				r.Recap.Merge(&engine.Recap{Hosts: map[string]engine.Counts{"w1": {Changed: c.changes}}})
				r.Recap.Fail("w1", "step", c.failure)
				return ErrStopped
			})
			testkit.Fails(t, err)
			testkit.Same(t, []int{attempts, recap.Changed, recap.Failed}, []int{c.attempts, c.changes * c.attempts, 1})
		})
	}
}

func TestOnlyAnExpectedLossOfALockIsSurvived(t *testing.T) {
	w, stopped := session(t).NewRun(), 0
	w.lockLost = func() { stopped++ }
	links := w.ExpectBreaks()
	links(spec.Machine{Worker: true}).Expect(true)
	links(spec.Machine{ControlPlane: true}).Expect(true)
	w.lockLost()
	testkit.Same(t, stopped, 0)
	w.lockLost()
	testkit.Same(t, stopped, 1)
}

func session(t *testing.T) *Session {
	hosts := filepath.Join(t.TempDir(), "hosts.ini")
	testkit.Fails(t, os.WriteFile(hosts, []byte("[kube_control_plane]\nw1\n[etcd]\nw1\n"), 0o600))
	source := testkit.Must(spec.Open(testkit.Must(inventory.Load(t.Context(), inventory.Options{Sources: []string{hosts}})), spec.CommandLine{}, nil))
	s := &Session{Request: survey.Request{Source: source}, Console: Console{Pool: ssh.NewPool(ssh.Options{}), UI: ui.New(io.Discard, io.Discard, ui.Options{})}}
	t.Cleanup(func() { testkit.Fails(t, s.UI.Close()) })
	return s
}
