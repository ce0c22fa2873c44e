# Makes a member's data in a directory of its own, beside the data that is in use. rebuild.go sets
# bin, tool, data, work, member and peer above this text, and calls one function below it.
set -e
umask 077
pid=

# Neither the operator's environment nor an ETCDCTL_ variable may reach the programs.
ctl() { env -i ETCDCTL_API=3 "$bin/etcdctl" --endpoints unix://client:0 "$@"; }
utl() { env -i ETCDCTL_API=3 "$bin/$tool" snapshot "$@"; }
number() { sed -n 's/.*"'"$1"'":\([0-9]*\).*/\1/p'; }

# quietly shows a command's log only if it fails.
quietly() { "$@" >log 2>&1 || { tail -n 5 log | cut -c 1-600 >&2; return 1; }; }

stop() {
	[ -z "$pid" ] || { kill "$pid" 2>/dev/null || :; wait "$pid" 2>/dev/null || :; }
	pid=
}
trap 'status=$?; stop; [ $status = 0 ] || rm -rf "$work"' EXIT
trap 'exit 1' TERM

# alone DIR FLAG... runs etcd without a network, so that it can meet no peer and no client.
alone() {
	rm -f client:0 peer:0
	unshare --net env -i ETCD_UNSUPPORTED_ARCH=arm64 "$bin/etcd" --name "$member" --data-dir "$@" --quota-backend-bytes -1 \
		--listen-client-urls unix://client:0 --advertise-client-urls unix://client:0 --listen-peer-urls unix://peer:0 \
		--heartbeat-interval 20 --election-timeout 200 >log 2>&1 &
	pid=$!
	deadline=$(($(date +%s) + 900))
	# Listing the alarms takes a leader, and so all of the log.
	until [ -S client:0 ] && ctl --dial-timeout 2s --command-timeout 2s alarm list >alarms 2>/dev/null; do
		if ! kill -0 "$pid" 2>/dev/null || [ "$(date +%s)" -gt "$deadline" ]; then
			stop
			sed '/^goroutine [0-9]/,$d' log | grep . | tail -n 2 | cut -c 1-400 >why
			return 1
		fi
		sleep 0.1
	done
}

start_new() {
	alone new || {
		echo "etcd does not start from this data:" >&2
		cat why >&2
		exit 1
	}
}

# salvage NAME saves all that the directory NAME has committed as NAME.db, and prints its state and revision.
salvage() {
	from=$data/$1
	mkdir -p "$work"
	cd "$work"
	rm -rf copy "$1.db"
	mkdir copy
	# etcd holds this lock for as long as it runs.
	flock -n -E 75 "$from/snap/db" cp -aHT "$from" copy/member || {
		[ $? != 75 ] || echo "etcd is still using $from" >&2
		exit 1
	}
	# The database lags behind the log, and only etcd can replay that.
	echo "it has no log" >why
	if ls copy/member/wal/*.wal >/dev/null 2>&1 && alone copy --force-new-cluster; then
		ctl endpoint status -w json >status
		quietly ctl --command-timeout 30m snapshot save "$1.db"
		stop
		rm -rf copy
		state=whole
		! grep -q "^memberID:$(number member_id <status) alarm:CORRUPT" alarms || state=corrupt
		if quietly utl status "$1.db" 2>why; then
			echo "$state $(number revision <status)"
			return
		fi
	fi
	rm -rf copy
	cp "$from/snap/db" "$1.db"
	if utl status -w json "$1.db" >status 2>/dev/null; then
		echo "unreplayed $(number revision <status)"
	else
		rm -f "$1.db"
		echo "unreadable 0"
	fi
	cat why
}

# build FILE TOKEN TARGET FLAG... makes new/member, a cluster of one, and proves that etcd starts from it.
build() {
	file=$1 token=$2 target=$3
	shift 3
	cd "$work"
	utl status -w json "$file" >status
	if utl restore --help 2>&1 | grep -q -e --bump-revision; then
		bump=$((target - $(number revision <status)))
		[ "$bump" -gt 0 ] || bump=1000000000
		set -- "$@" --bump-revision "$bump" --mark-compacted
		echo bumped
	fi
	rm -rf new
	quietly utl restore "$file" --data-dir new --name "$member" --initial-advertise-peer-urls "$peer" \
		--initial-cluster "$member=$peer" --initial-cluster-token "$token" "$@"
	start_new
	# They name members that are gone, but would still refuse every write.
	[ ! -s alarms ] || quietly ctl alarm disarm
	stop
	rm -f ./*.db
}

# verify FILE proves that etcd starts from a snapshot, and prints how many keys it serves. spray has checked the hash.
verify() {
	cd "$work"
	quietly utl restore "$1" --skip-hash-check --data-dir new --name "$member" --initial-advertise-peer-urls "$peer" --initial-cluster "$member=$peer"
	start_new
	ctl --command-timeout 10m get '' --from-key --keys-only --limit 1 -w json >status
	stop
	echo "$(($(number count <status) + 0))"
	rm -rf "$work"
}
