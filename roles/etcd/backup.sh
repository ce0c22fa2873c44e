mkdir -p "$dir"
umask 077
work=$dir/.spray-etcd-$host.new
rm -rf "$work"
mkdir "$work"
trap 'rm -rf "$work"' EXIT
trap 'exit 1' TERM
cd "$work"

# A member that has no quorum would displace good backups with stale ones. A read also passes a NOSPACE alarm.
ctl get health >/dev/null
echo "$format" >"$mark"
ctl --command-timeout 30m snapshot save "$snapshot" >/dev/null
tool=etcdctl
[ ! -x "$bin/etcdutl" ] || tool=etcdutl
ETCDCTL_API=3 "$bin/$tool" snapshot status "$snapshot" >/dev/null

# After the snapshot, so that no object in it is newer than the keys.
names=$mark
[ ! -e "$encryption" ] || set -- "$@" "${encryption##*/}" "$encryption"
while [ $# -gt 0 ]; do
	cat "$2" >"$1"
	names="$names $1"
	shift 2
done
sha256sum $names "$snapshot" >"$sums"
tar -czf archive $names "$snapshot" "$sums"
sync archive
tar -dzf archive

file=$dir/spray-etcd-$host-$(date -u +%Y%m%dT%H%M%SZ).tar.gz
mv -T archive "$file"
sync "$dir"
echo "wrote $file"

# The new one stays even if the clock has gone back.
set -- "$dir/spray-etcd-$host"-????????T??????Z.tar.gz
excess=$(($# - kept))
for old; do
	if [ "$excess" -gt 0 ] && [ "$old" != "$file" ]; then
		rm -f "$old"
		excess=$((excess - 1))
	fi
done
