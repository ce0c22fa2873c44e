package staticpod

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
)

// process is a steps.Process that the kubelet runs.
type process struct {
	pod, container, marker string
	port                   int
	// marked are the /proc directories of the processes that had the marker at the last look,
	// and ended those that Restart has told to end.
	marked, ended []string
	// logDir is that of the pod's container, and ran has the numbers of its logs from firstLog on.
	logDir   string
	firstLog int
	ran      map[int]bool
}

// Status implements steps.Process.
func (p *process) Status(ctx context.Context, host engine.Observer) (steps.Status, error) {
	listening := make(chan bool, 1)
	go func() { listening <- Listening(ctx, host, p.port) }()
	// The log comes first: one that has text while no process is left is then that of a container that has died.
	out, err := host.Query(ctx, engine.Command{Script: `for f in ` + p.logs() + `; do [ -e "$newest" ] && [ ! "$f" -nt "$newest" ] || newest=$f; done; ` +
		`d=${newest%/*/*}; ` + readUID + `; [ ! -e "$newest" ] || [ ! -d "` + layout.KubeletDir + `/pods/$uid" ] || { echo "$newest" "${newest%/*}"/*.log; [ ! -s "$newest" ] || echo written; }; ` +
		`for p in /proc/[0-9]*; do [ ! -d "$p/root` + p.marker + `" ] || echo "$p"; done`})
	s := steps.Status{Running: <-listening}
	p.marked = nil
	written, logs := false, []string{}
	for _, word := range strings.Fields(out) {
		switch {
		case word == "written":
			written = true
		case strings.HasPrefix(word, "/proc/"):
			p.marked = append(p.marked, word)
			s.Current = s.Current || !slices.Contains(p.ended, word)
		default:
			logs = append(logs, word)
		}
	}
	if len(logs) > 0 {
		s.Restarts = p.restarts(logs[0], logs[1:])
	}
	if written && len(p.marked) == 0 { // the kubelet waits 10 s and more before the next
		s.Restarts++
	}
	return s, err
}

// restarts counts the containers that have run before the newest, from the first that was seen of the pod. Earlier ones
// say nothing: a controller manager ends whenever it loses its lease. The kubelet numbers the logs by its attempts,
// but one that is restarted between making a container and starting it skips a number.
func (p *process) restarts(newest string, logs []string) (count int) {
	number := func(log string) int {
		n, _ := strconv.Atoi(strings.TrimSuffix(path.Base(log), ".log"))
		return n
	}
	if path.Dir(newest) != p.logDir {
		p.logDir, p.firstLog, p.ran = path.Dir(newest), number(newest), map[int]bool{}
	}
	for _, log := range logs {
		p.ran[number(log)] = true
	}
	for n := range p.ran {
		if p.firstLog <= n && n < number(newest) {
			count++
		}
	}
	return count
}

// Restart returns the command that ends the processes which already carry the marker, as after a hand edit:
// they cannot be told from new ones until they end. The kubelet sees a changed manifest by itself.
func (p *process) Restart() engine.Command {
	p.ended = p.marked
	script := ":"
	for _, dir := range p.ended {
		script += engine.Sh("\n[ ! -d %s ] || kill %s || :", dir+"/root"+p.marker, path.Base(dir)).Script
	}
	return engine.Command{Script: script}
}

// replaceable is a pod's process that can be replaced with the API down, as after a boot with expired certificates.
//
// A kubelet that has not reached the API since it started deletes no pod, and so never starts one that
// takes another's name. Started again, it knows only the new one; but it leaves the old one running.
type replaceable struct {
	*process
	manifest string
}

// Restart also restarts a kubelet that cannot register its node, and ends the old pod's processes meanwhile.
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
	return engine.Command{Script: r.process.Restart().Script + free}
}

// uidOnlyDirs matches the log directories of static pods up to 1.13, which are named by the UID alone, of 32 digits.
// A pod's is told from the others by its container's directory.
var uidOnlyDirs = "/var/log/pods/" + strings.Repeat("?", 32)

// readUID is shell text that sets uid to that of the pod whose logs are in $d.
const readUID = `uid=${d%/*/..}; uid=${uid##*[_/]}`

func namedDirs(pod string) string { return "/var/log/pods/kube-system_" + engine.Quote(pod) + "-*" }

// logDirs returns shell patterns for the directories of a static pod's logs.
func logDirs(pod, container string) string {
	return namedDirs(pod) + " " + uidOnlyDirs + "/" + engine.Quote(container) + "/.."
}

// logs returns shell patterns for the container's logs.
func (p *process) logs() string {
	files := "/" + engine.Quote(p.container) + "/*.log"
	return namedDirs(p.pod) + files + " " + uidOnlyDirs + files
}

const noLog = "it has written no log; "

// Log returns the end of the container's newest log. It leaves out a dump of goroutines, which would bury the line that says why.
func (p *process) Log(ctx context.Context, host engine.Observer) string {
	out, err := host.Query(ctx, engine.Command{Script: `f=$(ls -t ` + p.logs() + ` 2>/dev/null | head -n 1)
[ -s "$f" ] && echo "$f" && sed -E '/^([^ ]+ [^ ]+ [^ ]+ |[{]"log":")goroutine [0-9]/,$d' "$f" | tail -n 12`})
	if err != nil {
		return noLog + steps.Unit("kubelet.service").Log(ctx, host)
	}
	file, lines, _ := strings.Cut(out, "\n")
	text := "the end of " + file + ":\n"
	for line := range strings.Lines(lines) {
		text += fmt.Sprintf("%.600s\n", strings.TrimSuffix(logText(line), "\n"))
	}
	return text
}

// logText returns what a container printed, from a line of Docker's log or of a CRI runtime's.
func logText(line string) string {
	var docker struct{ Log string }
	if json.Unmarshal([]byte(line), &docker) == nil {
		return docker.Log
	}
	fields := strings.SplitN(line, " ", 4) // the time, the stream and a tag come first
	return fields[len(fields)-1]
}
