// Package staticpod runs a static pod as a steps.Service.
package staticpod

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/drift"
	"github.com/spray/spray/internal/layout"
)

// markerPrefix begins the name of an empty directory in the pod's container, which ends in a digest
// of the manifest and the pod's files. So the kubelet replaces the pod when a file changes, and
// /proc shows what is really running, with any runtime and with the API down. A variable would
// not do: nginx overwrites its environment.
const markerPrefix = "/.spray-v1-"

// Pod is a static pod on the host's network. Only its first container is watched.
type Pod struct {
	Manifest *corev1.Pod
	Path     string
	// Files are what it reads when it starts.
	Files steps.Files
	// Hooked are the operator's files for it. They, and any other that its flags name, are its steps.Inputs.
	Hooked steps.Files
	// Port is one that it listens on, on the loopback address.
	Port    int
	Healthy func(ctx context.Context, host engine.Observer) error
	Timeout time.Duration
	// HeldByWatches says that the old process may stop listening, and then wait for connections that never end.
	HeldByWatches bool
	// Programs, OneWay and MayGoBack are as in steps.Service.
	Programs  []steps.Download
	OneWay    bool
	MayGoBack func(ctx context.Context, host engine.Observer) error
}

// Plan implements engine.Step.
func (p Pod) Plan(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
	pod := p.Manifest.DeepCopy()
	plain, err := yaml.Marshal(pod)
	if err != nil {
		return nil, err
	}
	const volume = "spray-inputs"
	inputs, container := p.inputs(), &pod.Spec.Containers[0]
	marker, changed, err := p.marker(ctx, host, markerPrefix+layout.Digest(host.Name(), string(plain), p.Files.Fingerprint()), inputs)
	if err != nil {
		return nil, err
	}
	container.VolumeMounts = append(container.VolumeMounts, corev1.VolumeMount{Name: volume, MountPath: marker, ReadOnly: true})
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	manifest, err := yaml.Marshal(pod)
	if err != nil {
		return nil, err
	}
	var waits []engine.Change
	var renewed bool
	var asking sync.WaitGroup
	if len(changed) == 0 {
		asking.Go(func() { waits, renewed = p.renewed(ctx, host, manifest) })
	}
	file := p.manifestFile(manifest)
	effects := file.Effects
	file.Effects = func(old []byte) []string { return append(effects(old), drift.Reasons(pod.Name, changed)...) }
	changes, err := steps.Service{
		Name:    pod.Name,
		Process: replaceable{&process{pod: pod.Name, container: container.Name, port: p.Port, marker: marker}, pod.Name, container.Name, p.Path},
		Files:   append(slices.Clone(p.Files), file),
		Inputs:  inputs,
		Stop:    p.stop,
		Healthy: p.Healthy,
		Timeout: p.Timeout,

		Programs: p.Programs, OneWay: p.OneWay, MayGoBack: p.MayGoBack,
	}.Plan(ctx, host)
	if asking.Wait(); renewed {
		return waits, nil
	}
	return changes, err
}

// stop lets the old pod end before the new manifest appears. A kubelet that sees
// both at once puts the new pod off for 10 to 15 s, however quickly the old one ends.
func (p Pod) stop(ctx context.Context, host engine.Target, writes []string) error {
	if !slices.Contains(writes, p.Path) {
		return nil
	}
	if _, err := host.Run(ctx, engine.Sh("rm -f %s", p.Path)); err != nil {
		return err
	}
	// The kubelet deletes a pod's directory once it is done with it; but for one that ends at once, that
	// can come before the kubelet has seen its volumes go, and let go of its name. Nothing shows that moment.
	const unmounting = 1500 * time.Millisecond
	removed := time.Now()
	gone := engine.Command{Script: `for d in ` + logDirs(p.Manifest.Name, p.Manifest.Spec.Containers[0].Name) + `; do ` + readUID + `
[ ! -d "$d" ] || [ ! -d "` + layout.KubeletDir + `/pods/$uid" ] || { echo it is stopping; exit 1; }; done`}
	// With no API to talk to, a kubelet can be slow about that; then it sorts the two pods out itself.
	// A broken link fails the write that follows.
	patience, killed := 7*time.Second, false
	_ = engine.Await(ctx, "the old "+p.Manifest.Name+" to end", patience+3*time.Second, func(ctx context.Context) error {
		_, err := host.Query(ctx, gone)
		if err != nil && p.HeldByWatches && !killed && time.Since(removed) > lingering && !Listening(ctx, host, p.Port) {
			killed = true
			_, _ = host.Run(ctx, p.kill()) // the kubelet ends it later
		}
		if err != nil && !killed && time.Since(removed) > patience {
			return nil
		}
		if err == nil && time.Since(removed) < unmounting {
			err = errors.New("it is stopping")
		}
		return err
	})
	return ctx.Err()
}

// lingering is how long a process that no longer listens has for its last requests. Another installer's
// pod would wait for 30 s, and its node's kubelet would miss so many heartbeats that the node is NotReady.
const lingering = 5 * time.Second

// kill returns the command that ends the processes of a pod that is being stopped.
func (p Pod) kill() engine.Command {
	return engine.Command{Script: `for d in ` + logDirs(p.Manifest.Name, p.Manifest.Spec.Containers[0].Name) + `; do ` + readUID + `
[ -d "$d" ] && [ ${#uid} -eq 32 ] || continue
for f in $(grep -lsF "pod$uid" /proc/[0-9]*/cgroup); do f=${f%/*}; [ "$(cat "$f/comm")" = pause ] || kill -9 "${f##*/}"; done; done; :`}
}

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

// Restart has nothing to do when the manifest has changed: the kubelet sees that. But a process
// that carries the marker already, as after a hand edit, cannot be told from a new one until it ends.
func (p *process) Restart() engine.Command {
	p.ended = p.marked
	script := ":"
	for _, dir := range p.ended {
		script += engine.Sh("\n[ ! -d %s ] || kill %s || :", dir+"/root"+p.marker, path.Base(dir)).Script
	}
	return engine.Command{Script: script}
}

// Listening reports whether something accepts connections on the host's loopback port.
func Listening(ctx context.Context, host engine.Observer, port int) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	conn, err := host.Dial(ctx, layout.Loopback(port))
	if err == nil {
		_ = conn.Close() // it was only a knock
	}
	return err == nil
}

// Stopped returns the step that takes a pod's manifest away and lets the pod end in its own time.
func Stopped(name, manifest string, port int) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		found, err := host.Stat(ctx, manifest)
		if err != nil || len(found) == 0 {
			return nil, err
		}
		return []engine.Change{{Summary: "stop " + name, Apply: func(ctx context.Context, host engine.Target) error {
			if _, err := host.Run(ctx, engine.Sh("rm -f %s", manifest)); err != nil {
				return err
			}
			err := engine.Await(ctx, name+" to stop", 40*time.Second, func(ctx context.Context) error {
				if Listening(ctx, host, port) {
					return errors.New("it is still listening")
				}
				return nil
			})
			if err != nil && ctx.Err() == nil {
				engine.Warn(ctx, fmt.Sprintf("%s did not stop by itself: %v", name, err))
				return nil
			}
			return err
		}}}, nil
	})
}
