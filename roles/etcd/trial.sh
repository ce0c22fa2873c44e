# Starts etcd on a copy of a member's data. trial.go sets data and trials above this text.
# Below it, it sets etcd, etcdctl, version and line for each start, and calls the functions.
set -e
umask 077
rm -rf "$trials"
mkdir "$trials"
work=$(mktemp -d "$trials/XXXXXX")
cd "$work"
pid=
heir=

stop() {
	[ -z "$pid" ] || { kill "$pid" 2>/dev/null || :; wait "$pid" 2>/dev/null || :; }
	pid=
	rm -f pid
}
clean_up() {
	stop
	# Else the heir would remove $trials under the next trial.
	[ -z "$heir" ] || { kill "$heir"; wait "$heir"; } 2>/dev/null || :
	cd /
	rm -rf "$work"
	rmdir "$trials" 2>/dev/null || :
}
trap clean_up EXIT
trap 'exit 1' TERM HUP INT

# A shell that is killed runs no trap. The lock is then free, and this heir cleans up in its place.
exec 8<.
flock 8
setsid flock "$work" sh -c '[ ! -s "$1/pid" ] || kill -9 "$(cat "$1/pid")"; rm -rf "$1"; rmdir "${1%/*}"' sh "$work" </dev/null >/dev/null 2>&1 8<&- &
heir=$!

ctl() { env -i ETCDCTL_API=3 "$etcdctl" --endpoints unix://client:0 --dial-timeout 2s --command-timeout 2s "$@" 8<&-; }

# copy LOG_DIR FLAG... takes the raft snapshots, the database and the log, in that order: each may be newer than the
# one before it, but not older. A running member holds the lock on its database, and only it can give a whole copy.
# The flags are for etcdctl to reach it. Without them, the member must be stopped.
copy() {
	log_dir=$1
	shift
	mkdir -p copy/member/snap copy/member/wal
	for f in "$data"/member/snap/*.snap "$data"/member/snap/*.snap.db; do cp "$f" copy/member/snap/ 2>/dev/null || [ ! -e "$f" ]; done
	db=$data/member/snap/db
	if [ $# = 0 ]; then
		[ ! -e "$db" ] || flock -w 15 "$db" cp "$db" copy/member/snap/db || { echo "etcd is using $db" >&2; exit 1; }
	elif ! flock -n "$db" cp "$db" copy/member/snap/db; then
		env -i ETCDCTL_API=3 "$etcdctl" "$@" --command-timeout 30m snapshot save copy/member/snap/db >log 2>&1 8<&- || { tail -n 2 log >&2; exit 1; }
		truncate -s /4096 copy/member/snap/db # the snapshot ends with its hash
	fi
	for f in "$log_dir"/*.wal; do cp "$f" copy/member/wal/ || [ ! -e "$f" ]; done
}

# await COMMAND... repeats the command until it succeeds, and fails with etcd's last words if that ends first.
await() {
	deadline=$(($(date +%s) + 900))
	until "$@" >/dev/null 2>&1; do
		if ! kill -0 "$pid" 2>/dev/null || [ "$(date +%s)" -gt "$deadline" ]; then
			! kill -0 "$pid" 2>/dev/null || { echo "etcd $version is not ready after 15 minutes on a copy of the member's data" >&2; exit 1; }
			wait "$pid" || [ $? != 137 ] || { echo "etcd $version was killed on the copy of the member's data; the host may lack the memory for it" >&2; exit 1; }
			pid=
			echo "etcd $version does not start on a copy of the member's data:" >&2
			sed '/^goroutine [0-9]/,$d; s/,"stacktrace":.*/}/' log | grep . | grep -v '^{"level":"info"' | tail -n 3 | cut -c 1-500 >&2
			exit 65
		fi
		sleep 0.1
	done
}

# Listing the alarms goes through the log, so etcd has replayed all of that when it answers.
serves() { [ -S client:0 ] && ctl alarm list; }

# start NAME=VALUE... runs etcd without a network, so that it meets no peer, and no client can reach it.
# If memory runs short, the kernel ends this etcd first.
start() {
	rm -f client:0 peer:0
	(
		echo 1000 >/proc/self/oom_score_adj
		exec unshare --net env -i "$@" "$etcd"
	) >log 2>&1 8<&- &
	pid=$!
	echo "$pid" >pid
	await serves
}

newest() { for f in copy/member/snap/*.snap; do :; done; echo "$f"; }
snapshot_after() { serves && [ "$(newest)" != "$1" ]; }

# take_snapshot waits for a second raft snapshot: the first may be of a part of the log, or not be in the log yet.
take_snapshot() {
	await snapshot_after "$(newest)"
	await snapshot_after "$(newest)"
}

# agree waits until the data says that the cluster is at this line, as it will before the next one starts.
agree() { await grep -qazF "clusterVersion$line.0" copy/member/snap/db; }

