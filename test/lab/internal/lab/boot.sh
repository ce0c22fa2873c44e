# A host's first process, until it becomes systemd. Hosts share the machine's kernel, so this takes
# away every setting that is not the host's own.
set -e
mkdir /run/lab

# shadow FILE CONTENT puts an ordinary file in the place of one of the kernel's.
shadow() {
	printf '%s\n' "$2" >"/run/lab/${1##*/}"
	mount --bind "/run/lab/${1##*/}" "$1"
}

mount --bind /proc/sys/net /proc/sys/net
mount --rbind /proc/sys /proc/sys
mount -o remount,bind,ro /proc/sys

# The kubelet insists on writing these.
for name in vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops \
	kernel/keys/root_maxkeys kernel/keys/root_maxbytes; do
	shadow "/proc/sys/$name" "$(cat "/proc/sys/$name")"
done
shadow /proc/sys/kernel/random/boot_id "$(cat /proc/sys/kernel/random/uuid)"
if [ -e /proc/swaps ]; then shadow /proc/swaps "$(head -n 1 /proc/swaps)"; fi
if [ -e /proc/sysrq-trigger ]; then shadow /proc/sysrq-trigger ""; fi

# With cgroup v1, systemd would mount the controllers that the machine has not, for the whole machine.
if [ ! -e /sys/fs/cgroup/cgroup.controllers ]; then mount -o remount,bind,ro /sys/fs/cgroup; fi

mount --make-rshared /
exec /sbin/init
