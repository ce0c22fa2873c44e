package staticpod

import (
	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
)

// replaceable is a pod's process that can be replaced with the API down, as after a boot with expired certificates.
//
// A kubelet that has not reached the API since it started deletes no pod, and so never starts one that
// takes another's name. Started again, it knows only the new one; but it leaves the old one running.
type replaceable struct {
	steps.Process
	pod, container, manifest string
}

// Restart implements steps.Process.
func (r replaceable) Restart() engine.Command {
	free := engine.Sh(`
( set +e; manifest=%s; markers=%s; uids=
for d in `, r.manifest, MarkerPattern).Script + logDirs(r.pod, r.container) + `; do
	` + readUID + `
	[ ! -d "$d" ] || [ "$(stat -c %Y "$d")" -ge "$(stat -c %Z "$manifest")" ] || uids="$uids $uid"
done
[ -n "$uids" ] || exit
journalctl --unit kubelet --since -30s --output cat | grep -e 'Unable to register node' -e 'Successfully registered node' | tail -n 1 | grep -q Unable || exit
wanted=$(grep -o "$markers" "$manifest")
systemctl stop kubelet
for signal in TERM 0 0 0 0 0 0 0 0 0 KILL; do
	found=
	for uid in $uids; do for m in $(grep -ls "/pods/$uid/etc-hosts " /proc/[0-9]*/mountinfo); do
		p=${m%/*}; [ -d "$p/root${wanted:-/.spray}" ] || { found=1; kill -s $signal "${p#/proc/}"; }
	done; done
	[ -n "$found" ] || break
	sleep 1
done
systemctl start kubelet
) 2>/dev/null || :`
	return engine.Command{Script: r.Process.Restart().Script + free}
}
