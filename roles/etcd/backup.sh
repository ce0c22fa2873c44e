set -e
mkdir -p "$dir"
umask 077
work=$dir/.spray-etcd-$host${file:+-now}.new
rm -rf "$work"
mkdir "$work"
trap 'rm -rf "$work"' EXIT
trap 'exit 1' TERM
cd "$work"

# A member that has no quorum would displace good backups with stale ones. A read also passes a NOSPACE alarm.
ctl get health >/dev/null

# make_room leaves 15% of the disk free, below which a kubelet evicts pods, or else 5 GB. It may delete all scheduled backups but the newest.
make_room() (
	free() { echo $(($(stat -f -c '%a * %S' .) / 1048576)); }
	reserve=$(($(stat -f -c '%b * %S' .) / 1048576 * 15 / 100))
	[ "$reserve" -le 5120 ] || reserve=5120
	need=$(($(stat -c %s "$database") * 2 / 1048576 + reserve))
	set -- "$dir/spray-etcd-$host"-????????T??????Z.tar.gz*
	spare=0 last=0
	for old; do
		[ -z "$file" ] && [ -e "$old" ] || continue
		spare=$((spare + last)) last=$(($(stat -c %s "$old") / 1048576))
	done
	if [ $(($(free) + spare)) -lt "$need" ]; then
		echo "$dir has $(free) MB free, and a backup needs $need MB; make room, or set etcd_backup_prefix" >&2
		exit 1
	fi
	while [ $# -gt 1 ] && [ "$(free)" -lt "$need" ]; do
		rm -f "$1"
		echo "deleted $1 to make room"
		shift
	done
)
make_room

echo "$format" >"$mark"
ctl --command-timeout 30m snapshot save "$snapshot" >/dev/null
tool=etcdctl
[ ! -x "$bin/etcdutl" ] || tool=etcdutl
ETCDCTL_API=3 "$bin/$tool" snapshot status "$snapshot" >/dev/null

# After the snapshot, so that no object in it is newer than the keys.
names=$mark
for record in "$encryption" "$defaults" "$retired"; do
	[ ! -e "$record" ] || set -- "$@" "${record##*/}" "$record"
done
while [ $# -gt 0 ]; do
	cat "$2" >"$1"
	names="$names $1"
	shift 2
done
sha256sum $names "$snapshot" >"$sums"
tar -czf archive $names "$snapshot" "$sums"
sync archive
tar -dzf archive

if [ -n "$recipients" ]; then
	rm "$snapshot"
	printf '%s\n' "$recipients" >recipients
	age -R recipients -o sealed archive
	sync sealed
	mv sealed archive
fi

scheduled=$dir/spray-etcd-$host-$(date -u +%Y%m%dT%H%M%SZ).tar.gz${recipients:+.age}
mv -T archive "${file:-$scheduled}"
sync "$dir"
echo "wrote ${file:-$scheduled}"
[ -z "$file" ] || exit 0

# Someone may have changed the key on the control planes alone. The older backups then stay.
key=$(ctl get /registry/secrets/ --prefix --limit 1 --print-value-only | head -n 1 | LC_ALL=C sed -n 's/^k8s:enc:[a-z]*:v[0-9]*:\([^:]*\):.*/\1/p')
if [ -n "$key" ] && [ -e "$encryption" ] && ! grep -qF -e "$key" "$encryption"; then
	echo "Secrets are encrypted with the key $key, which $encryption lacks; run: spray cluster" >&2
	exit 1
fi

# The new one stays even if the clock has gone back.
set -- "$dir/spray-etcd-$host"-????????T??????Z.tar.gz*
excess=$(($# - kept))
for old; do
	if [ "$excess" -gt 0 ] && [ "$old" != "$scheduled" ]; then
		rm -f "$old"
		excess=$((excess - 1))
	fi
done

[ -e "$upload" ] || exit 0
# Each etcd CA has a subfolder, so that a cluster never deletes the backups of another whose hosts have the same names.
if ! sh "$upload" "$scheduled" "$(sha256sum <etcd-ca.crt | cut -c 1-8)" 2>why; then
	tail -n 1 why | tee "$failed" >&2
	exit 1
fi
rm -f "$failed"
