package lab

import (
	"context"
	"log"
	"slices"
	"time"

	"github.com/spray/spray/test/lab/internal/sys"
)

const rebootMark = ".lab-reboot"

// shutdownHook is the last thing that systemd runs. A container just ends, whichever way it was shut down.
const shutdownHook = `#!/bin/sh
if [ "$1" = reboot ]; then : >/` + rebootMark + `; fi
`

func (l *Lab) rebootRequest(h host) string { return l.hostPath(h, "disk", "upper", rebootMark) }

// finishReboots boots each host that has ended with the wish to come back.
func (l *Lab) finishReboots(ctx context.Context, s state) error {
	due := func(h host) bool { return sys.Exists(l.rebootRequest(h)) && !l.systemd(h).alive() }
	for {
		time.Sleep(200 * time.Millisecond)
		hosts, err := l.allHosts()
		if err != nil {
			return err
		}
		err = l.onHosts(ctx, slices.DeleteFunc(hosts, func(h host) bool { return !due(h) }), func(h host) error {
			// Someone may have cut its power while this waited for the lock.
			if !due(h) {
				return nil
			}
			return l.boot(ctx, h, s)
		})
		if err != nil {
			log.Print(err)
		}
	}
}
