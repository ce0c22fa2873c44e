package staticpod

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/health"
)

// Up to 1.13 the directory of a pod's logs is named by the pod's UID alone, which for a static pod has 32 digits.
// It is told from the others by its container's directory.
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

// Log returns the end of the log of a static pod whose container has the pod's name.
// For one that has written none, it returns the kubelet's last complaints of it, if any.
func Log(ctx context.Context, host engine.Observer, pod string) string {
	log := (&process{pod: pod, container: pod}).Log(ctx, host)
	if strings.HasPrefix(log, noLog) {
		log, _ = host.Query(ctx, engine.Sh("journalctl --unit kubelet --lines 3000 --no-pager --output cat | grep '^E' | grep -F -e %s | tail -n 3", pod)) // it is only a hint
	}
	return log
}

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

// Watched returns a static pod as `spray status` checks it.
func Watched(e *health.Exam, name, manifest string, probe func(context.Context) error) health.StaticPod {
	return health.StaticPod{Name: name, Manifest: manifest, Probe: probe, Log: func(ctx context.Context) string { return Log(ctx, e.Has.Target, name) }}
}

// Listens returns the probe that something listens on the host's port.
func Listens(host engine.Observer, port int) func(context.Context) error {
	return func(ctx context.Context) error {
		if !Listening(ctx, host, port) {
			return health.ErrNotListening
		}
		return nil
	}
}
