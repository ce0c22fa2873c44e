//go:build e2e && long

package e2e

import (
	"os"
	"path/filepath"
	"sync"
	"testing"
)

// beside starts a test that has these machines to itself, with an inventory of its own. Its variables begin as the lab's.
// t.Parallel would allow only one such test for each core, although they mostly wait.
func (l *lab) beside(running *sync.WaitGroup, name string, hosts []string, test func(*testing.T, *lab)) {
	running.Go(func() {
		l.owner.Run(name, func(t *testing.T) {
			part := *l
			part.owner, part.only, part.client, part.dir = t, hosts, nil, filepath.Join(l.dir, "clusters", name)
			part.workers, part.etcd = len(withRole(hosts, "worker")), len(withRole(hosts, "etcd"))
			must(t, os.RemoveAll(part.dir))
			must(t, os.CopyFS(filepath.Join(part.dir, "group_vars"), os.DirFS(filepath.Join(l.dir, "group_vars"))))
			part.enlist(t, hosts...)
			test(t, &part)
			if !t.Failed() {
				l.do(t, append([]string{"stop"}, hosts...)...) // an idle cluster costs the others time
			}
		})
	})
}

// installAfresh installs the inventory's cluster, whatever a failure has left on its machines.
func (l *lab) installAfresh(t *testing.T) {
	t.Helper()
	for _, host := range l.hosts() {
		if _, err := l.try(host, "test ! -e /var/lib/spray"); err != nil {
			l.wipe(t, host)
		}
	}
	l.client = nil
	must(t, os.RemoveAll(l.file(backupFile))) // spray does not overwrite another cluster's
	l.spray(t, exitDone, "cluster")
}

// wiping is held during `lab wipe`, which rewrites the one file of host keys.
var wiping sync.Mutex

func (l *lab) wipe(t *testing.T, host string) {
	t.Helper()
	wiping.Lock()
	defer wiping.Unlock()
	l.do(t, "wipe", host)
}
