//go:build e2e && long

package e2e

import (
	"context"
	"errors"
	"testing"
)

// TestLab checks what other tests rely on the lab for.
func TestLab(t *testing.T) {
	l := newLab(t, shape{name: "itself", controlPlanes: 1, workers: 1})
	t.Run("mirror", func(t *testing.T) {
		url := l.publish(t, "github.com/a/b/releases/download/v1/c.yaml", "own")
		l.do(t, "mirror", "stop")
		for _, closed := range []string{url, "http://mirror.lab:5000/v2/"} {
			equal(t, "curl's status for "+closed, l.sh(t, "cp1", "curl -s "+closed+" || echo $?"), "7")
		}
		l.do(t, "mirror", "start")
		l.do(t, "mirror", "start")
		equal(t, "the file", l.sh(t, "cp1", "curl -fsSL "+url), "own")
	})
	t.Run("power", func(t *testing.T) {
		const bootID = "cat /proc/sys/kernel/random/boot_id"
		// Either may end its own caller.
		_, _ = l.try("worker1", "systemctl poweroff")
		for range 2 {
			before := l.sh(t, "cp1", bootID)
			_, _ = l.try("cp1", "systemctl reboot")
			eventually(t, "a new boot", func(context.Context) error {
				now, err := l.try("cp1", "systemctl is-active -q ssh; "+bootID)
				if now == before {
					return errors.New("the boot ID is the same")
				}
				return err
			})
		}
		if _, err := l.try("worker1", "true"); err == nil {
			t.Error("a host that powered off runs")
		}
	})
}
