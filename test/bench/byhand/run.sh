#!/usr/bin/env bash
# kubeadm's manual as a plain SSH script: run.sh install, or run.sh upgrade.
#
# Whatever can run on several hosts at once does, connections are kept open, images are pulled ahead, and the
# API's endpoint is the first control plane, which spares it a balancer. The caller sets:
#   CPS WORKERS          the hosts' addresses
#   KEY MIRROR REGISTRY  the login's key; the URLs of the downloads and the images
#   ARCH KUBE ETCD CONTAINERD RUNC CNI CRICTL COREDNS FLANNEL ROUTER    what to install, or to upgrade to
set -euo pipefail
here=$(dirname "$0")
read -ra cps <<<"$CPS"
read -ra workers <<<"$WORKERS"
export FIRST=${cps[0]}

sockets=$(mktemp -d)
options=(-F none -i "$KEY" -l lab -o BatchMode=yes -o StrictHostKeyChecking=accept-new -o LogLevel=error
	-o "UserKnownHostsFile=$sockets/known" -o ControlMaster=auto -o "ControlPath=$sockets/%h" -o ControlPersist=10m)
hang_up() {
	for host in "${cps[@]}" "${workers[@]}"; do ssh "${options[@]}" -O exit "$host" 2>/dev/null || :; done
	rm -r "$sockets"
}
trap hang_up EXIT

# on HOST FUNCTION ARGUMENT... runs a function of host.sh there, as root.
on() {
	local host=$1 began=$SECONDS
	shift
	{
		declare -p FIRST MIRROR REGISTRY ARCH KUBE ETCD CONTAINERD RUNC CNI CRICTL COREDNS FLANNEL ROUTER
		cat "$here/host.sh"
		echo "$* </dev/null"
	} | ssh "${options[@]}" "$host" sudo bash -euo pipefail
	echo "### $host: $* took $((SECONDS - began)) s, and ended at $SECONDS s"
}

started=()
# start FUNCTION HOST... runs it on all of them at once, until finish.
start() {
	local host
	for host in "${@:2}"; do
		on "$host" "$1" &
		started+=($!)
	done
}
finish() {
	for job in "${started[@]}"; do wait "$job"; done
	started=()
}

install() {
	start prepare_control_plane "${cps[@]}"
	start prepare_worker "${workers[@]}"
	finish
	on "$FIRST" init
	start add_network "$FIRST"
	start join_worker "${workers[@]}"
	# etcd takes one new member at a time.
	for host in "${cps[@]:1}"; do on "$host" join_control_plane; done
	finish
}

# replace_kubelet HOST
replace_kubelet() {
	on "$FIRST" drain "$1"
	on "$1" restart_kubelet
	on "$FIRST" uncordon "$1"
}

upgrade() {
	start fetch_for_control_plane "${cps[@]}"
	start fetch_for_worker "${workers[@]}"
	finish
	on "$FIRST" upgrade_first
	replace_kubelet "$FIRST"
	for host in "${cps[@]:1}" "${workers[@]}"; do
		on "$host" upgrade_other
		replace_kubelet "$host"
	done
}

case ${1-} in
install) install ;;
upgrade) upgrade ;;
*) echo "usage: $0 install|upgrade" >&2 && exit 2 ;;
esac
on "$FIRST" await_cluster
start await_dns "${cps[@]}" "${workers[@]}"
finish
