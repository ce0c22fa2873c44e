package runtime

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
)

// findPods sets $pids to the pods' processes and their shims. It asks only /proc, so containerd's state
// does not matter. The anchor and the namespace test spare a cluster that runs inside a Docker container.
const findPods = findHelpers + `for f in $(grep -lsE '^[0-9]+:[^:]*:/kubepods(\.slice)?(/|$)' /proc/[0-9]*/cgroup); do add "${f%/*}"; done
` + findShims

const findHelpers = `pids= shims=
add() {
	case "$pids " in *" ${1#/proc/} "*) return ;; esac
	read -r stat 2>/dev/null < "$1/stat" || return 0
	case ${stat##*) } in Z*) ;; *) pids="$pids ${1#/proc/}" ;; esac
}
`

// findShims adds to $pids the shims of containerd's pods, and their children.
const findShims = `for f in $(grep -ls '^containerd-shim' /proc/[0-9]*/comm); do
	p=${f%/*}
	if [ "$p/ns/pid" -ef /proc/self/ns/pid ] && grep -qszxF k8s.io "$p/cmdline"; then add "$p"; shims="$shims|${p#/proc/}"; fi
done
if [ -n "$shims" ]; then
	for f in $(grep -lsE "^PPid:.(${shims#|})\$" /proc/[0-9]*/status); do add "${f%/*}"; done
fi
`

// findNamespaces sets the arguments to the network namespaces of pods that have ended.
// One that still has a process belongs to another user of CNI.
const findNamespaces = `set --
for ns in /run/netns/cni-*; do
	[ -e "$ns" ] || continue
	for p in /proc/[0-9]*; do [ "$p/ns/net" -ef "$ns" ] && continue 2; done
	set -- "$@" "$ns"
done
`

// StopPods returns the steps that end every Kubernetes container and shim at once,
// and remove the pods' network namespaces. The kubelet must have been stopped.
func StopPods() []engine.Step {
	return []engine.Step{
		engine.StepFunc(planKill),
		steps.Command{
			Summary: "remove the pods' network namespaces",
			Unless:  engine.Command{Script: findNamespaces + `[ $# = 0 ]`},
			// A connection that was open keeps its namespace for minutes, and with it the host's end of the link.
			Run: engine.Command{Script: findNamespaces + `for ns; do nsenter --net="$ns" ip link delete eth0 2>/dev/null; done
[ $# = 0 ] || { umount -l "$@" 2>/dev/null; rm -f "$@"; }`},
		},
	}
}

func planKill(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	pids, err := host.Query(ctx, engine.Command{Script: findPods + `echo $pids`})
	if err != nil || strings.TrimSpace(pids) == "" {
		return nil, err
	}
	return []engine.Change{{Summary: "kill all pods", Apply: killPods}}, nil
}

func killPods(ctx context.Context, host engine.Target) error {
	return engine.Await(ctx, "the pods to end", time.Minute, func(ctx context.Context) error {
		pids, err := host.Run(ctx, engine.Command{Script: findPods + `[ -z "$pids" ] || kill -9 $pids 2>/dev/null; echo $pids`})
		if pids = strings.TrimSpace(pids); err == nil && pids != "" {
			return fmt.Errorf("the processes %s are still there; one that hangs on a dead volume ends only with a reboot", pids)
		}
		return err
	})
}

// RemovePodCgroups removes the cgroups of pods that have ended.
var RemovePodCgroups = steps.Command{
	Summary: "remove the pods' cgroups",
	Unless:  engine.Command{Script: findCgroups + `[ $# = 0 ]`},
	Run:     engine.Command{Script: removeCgroups},
}

// findCgroups sets the arguments to the pods' cgroups, in v2 and in each v1 hierarchy, children first.
const findCgroups = `below() { for d in "$1"/*/; do [ ! -d "$d" ] || below "${d%/}"; done; printf '%s\n' "$1"; }
set -- $(for top in /sys/fs/cgroup/kubepods* /sys/fs/cgroup/*/kubepods /sys/fs/cgroup/*/kubepods.slice; do
	if [ -d "$top" ] && [ ! -L "${top%/*}" ]; then below "$top"; fi
done)
`

const removeCgroups = `systemctl stop kubepods.slice 2>/dev/null
systemctl reset-failed 'cri-containerd-*.scope' 'kubepods*.slice' 2>/dev/null
` + findCgroups + `[ $# = 0 ] || rmdir "$@" 2>/dev/null
` + findCgroups + `[ $# = 0 ] || rmdir "$@"`
