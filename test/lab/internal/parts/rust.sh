# Gives Debian 13 the tools of Ubuntu 26.04: sudo-rs, and the Rust coreutils but for cp, mv and rm.
cp /usr/bin/ln /tmp/ln
/tmp/ln -sf /usr/lib/cargo/bin/sudo /usr/bin/sudo
for program in /usr/lib/cargo/bin/coreutils/*; do
	case ${program##*/} in cp | mv | rm) continue ;; esac
	[ ! -e "/usr/bin/${program##*/}" ] || /tmp/ln -sf "$program" "/usr/bin/${program##*/}"
done
rm /tmp/ln
