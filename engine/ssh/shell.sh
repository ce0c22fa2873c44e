# The root shell. shell.go sets mark, suffix, owner, run, lock, tick and grace
# above this text, and frames.go writes the requests and reads the replies.
#
# serve reads requests and holds the lock. Each command runs in the background
# and announces its end on a pipe to reply, the only writer of the output.
# Command N keeps its script, input, output, errors and pid in N.s, N.i, N.o,
# N.e and N.p; N.c says that it is cancelled.
#
# Background jobs close descriptors with exec: a plain redirection would make
# the shell keep a copy, and with it the lock. That is descriptor 9. Descriptor
# 8 is a second lock, which lasts until the holder's last command has ended.

nl='
'

# signal SIGNAL SESSION also reaches children with a process group of their own.
signal() (
	sig=$1 session=$2
	kill -s "$sig" -- "-$session" || kill -s "$sig" "$session"
	stats=$(cat /proc/[0-9]*/stat)
	set -f
	IFS=$nl
	for stat in $stats; do
		case $stat in *" $session "*)
			IFS=' '
			set -- ${stat##*) }
			[ "$4" = "$session" ] && kill -s "$sig" "${stat%% *}"
			;;
		esac
	done
)

terminate() {
	(
		trap '' HUP TERM
		exec </dev/null >/dev/null 8>&- 9>&-
		cd /
		signal TERM "$1"
		sleep 2
		signal KILL "$1"
	) &
}

start() {
	(
		# A failed fork or redirection ends this subshell, and still needs a reply.
		status=unstarted written=
		trap 'echo "$id $status $written"' EXIT
		exec 9>&-
		umask 022
		cd /
		unset OLDPWD
		at=$dir/$id
		exec 3>>"$at.o"
		setsid /bin/sh "$at.s" <"$at.i" >&3 2>>"$at.e" 3>&- 8>&- &
		pid=$!
		if ! echo "$pid" >"$at.p" || [ -e "$at.c" ] || [ -e "$dir/end" ]; then
			terminate "$pid"
		fi
		wait "$pid"
		status=$?
		true >"$at.p"
		read -r rest written </proc/self/fdinfo/3
	) &
}

# watch ends the shell after six ticks without a request. URG is the sign of
# life because it needs no disk space, and is harmless before the trap is set.
watch() {
	(
		trap 'missed=0' URG
		exec </dev/null >/dev/null
		cd /
		missed=0
		while [ "$missed" -le 6 ]; do
			sleep "$tick"
			[ -d "/proc/$self" ] || exit
			missed=$((missed + 1))
		done
		kill -s KILL "$self"
	) &
	watcher=$!
}

# The lock file has the holder's text, then its pid and owner token.
acquire() {
	true >"$id.o"
	command exec 9>>"$lock" || return 2
	if flock -n 9; then
		locked=1
		printf '%b\n%s\n' "$a" "$self $owner" >"$lock"
		return 0
	fi
	exec 9>&-
	{ IFS= read -r holder && IFS=' ' read -r pid token; } <"$lock" || return 1
	[ "/proc/$pid/fd/9" -ef "$lock" ] || return 1
	# This run's earlier shell may not know yet that its link is dead.
	[ "$token" = "$owner" ] && kill -s KILL "$pid"
	printf %s "$holder" >"$id.o"
	return 1
}

# outwait fails while a command of the lock's last holder still runs.
outwait() {
	command exec 8>>"$lock.work" || return 2
	flock -n 8 || return 3
}

serve() {
	read -r self rest </proc/self/stat
	watch
	locked= failed=
	while IFS='|' read -r op id a b; do
		kill -s URG "$watcher"
		case $op in
		append)
			dd bs="$b" count=1 iflag=fullblock >>"$id.$a" 8>&- 9>&- || failed="$failed $id "
			# Never take the rest of a payload for requests.
			read -r rest && [ "$rest" = "$mark" ] || break
			;;
		run)
			case $failed in *" $id "*)
				echo "$id unstarted"
				continue
				;;
			esac
			if printf %b "$a" >>"$id.s" && printf %b "$b" >>"$id.i" && echo >"$id.p"; then
				start
			else
				echo "$id unstarted"
			fi
			;;
		cancel)
			true >"$id.c"
			read -r pid <"$id.p" && [ "$pid" ] && terminate "$pid"
			;;
		forget) echo "$id 0" ;;
		lock)
			true >"$id.e"
			{ [ "$locked" ] && true >"$id.o" || acquire; } && outwait
			echo "$id $?"
			;;
		beat) jobs >/dev/null ;;
		*) break ;;
		esac
		[ -d "$dir" ] || break
	done
	kill "$watcher"
	[ "$locked" ] && true >"$lock" && flock -u 9
}

# finish gives the commands that still run some time, and then ends them.
finish() {
	trap '' HUP TERM
	true >end
	running=
	for file in *.p; do
		[ -s "$file" ] && read -r pid <"$file" && running="$running${pid:+ $pid}"
	done
	cd /
	rm -rf "$dir" || rm -rf "$dir"
	for pid in $running; do
		(
			exec </dev/null >/dev/null
			while kill -0 "$pid"; do
				[ $((grace -= 1)) -lt 0 ] && terminate "$pid" && break
				sleep 1
			done
		) &
	done
	echo "0 bye"
}

# slurp reads a short output without starting cat. It fails on what read
# cannot carry, such as NUL; the shortest tar archive is too long for it.
slurp() {
	[ "${written:-0}" -gt 0 ] && [ "$written" -lt 1024 ] || return
	data=
	{
		while IFS= read -r line; do data=$data$line$nl; done
		read -r rest size </proc/self/fdinfo/4
	} 4<"$file" <&4 || return
	data=$data$line
	[ "${#data}" = "$size" ]
}

# A reply is five fields, each ended by the mark: noise, heading, output,
# errors, verdict. Files are emptied at once, which costs no process, and
# removed in batches.
reply() {
	count=0 spent=
	while read -r id status written; do
		verdict= text="$mark$nl$id $status$mark$nl"
		for file in "$id.o" "$id.e"; do
			if [ "$file" = "$id.o" ] && slurp; then
				text=$text$data
			elif [ -s "$file" ]; then
				printf %s "$text"
				text=
				cat "$file" || verdict=lost
			fi
			[ -e "$file" ] || verdict=lost
			text=$text$mark$nl
		done
		# Anyone may broadcast to a terminal; the sizes show it.
		[ -t 1 ] && [ -z "$verdict" ] && verdict=$(stat -c %s "$id.o" "$id.e")
		for file in "$id.s" "$id.i" "$id.o" "$id.e"; do
			[ -s "$file" ] && true >"$file"
		done
		printf %s "$text$verdict$mark$nl"
		[ "$status" = bye ] && break
		spent="$spent $id.s $id.i $id.o $id.e $id.p $id.c"
		if [ $((count += 1)) -ge 64 ]; then
			rm -f $spent
			count=0 spent=
		fi
	done
}

for tool in setsid flock dd; do
	command -v "$tool" >/dev/null || {
		echo "$tool is missing; install coreutils and util-linux"
		exit 1
	}
done
for dir in "$run"/spray-ssh.*; do
	pid=${dir##*/spray-ssh.}
	[ -d "$dir" ] && [ ! -d "/proc/${pid%.*}" ] && rm -rf "$dir"
done
umask 077
dir=$run/spray-ssh.$$.$suffix
mkdir "$dir" && cd "$dir" || exit 1
exec 2>/dev/null
echo spray ready
{
	trap : HUP TERM
	(serve)
	finish
} | reply
