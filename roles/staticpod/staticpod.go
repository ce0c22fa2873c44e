// Package staticpod runs a static pod as a steps.Service.
package staticpod

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/health"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
)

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

// Manifest returns a critical pod of kube-system on the host's network, which has the name of its one container.
func Manifest(labels map[string]string, c corev1.Container) *corev1.Pod {
	return &corev1.Pod{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"},
		ObjectMeta: metav1.ObjectMeta{Name: c.Name, Namespace: metav1.NamespaceSystem, Labels: labels},
		Spec:       corev1.PodSpec{HostNetwork: true, PriorityClassName: "system-node-critical", Containers: []corev1.Container{c}},
	}
}

// Mount mounts a path of the host in the pod's first container. kind may be nil.
func Mount(pod *corev1.Pod, mount corev1.VolumeMount, hostPath string, kind *corev1.HostPathType) {
	source := corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: hostPath, Type: kind}}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: mount.Name, VolumeSource: source})
	pod.Spec.Containers[0].VolumeMounts = append(pod.Spec.Containers[0].VolumeMounts, mount)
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
	changes, err := steps.Service{
		Name:    pod.Name,
		Process: replaceable{&process{pod: pod.Name, container: container.Name, port: p.Port, marker: marker}, p.Path},
		Files:   append(slices.Clone(p.Files), p.manifestFile(manifest, changed)),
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
	// The kubelet deletes a pod's directory once its volumes are unmounted. It lets go of the pod's name at its next
	// look at those, which it takes every 300 ms. Nothing shows that moment.
	const lettingGo = 600 * time.Millisecond
	// With no API to talk to, a kubelet can be slow about that; then it sorts the two pods out itself.
	// So it gets 7 s, and longer only while the process is shutting down, as etcd is for 10 s.
	const patience, afterShutdown, longest = 7 * time.Second, 4 * time.Second, 35 * time.Second
	removed, ended, killed := time.Now(), false, false
	giveUp := removed.Add(patience)
	gone := engine.Command{Script: `for d in ` + logDirs(p.Manifest.Name, p.Manifest.Spec.Containers[0].Name) + `; do ` + readUID + `
[ ! -d "$d" ] || [ ! -d "` + layout.KubeletDir + `/pods/$uid" ] || { echo it is stopping; exit 1; }; done`}
	// A broken link fails the write that follows.
	_ = engine.Await(ctx, "the old "+p.Manifest.Name+" to end", longest, func(ctx context.Context) error {
		_, err := host.Query(ctx, gone)
		if ended = err == nil; ended || time.Since(removed) < drainTimeout {
			return err
		}
		if !killed && !Listening(ctx, host, p.Port) {
			if killed = p.HeldByWatches; killed {
				_, _ = host.Run(ctx, p.eachProcess(`kill -9 "$pid"`)) // the kubelet ends it later
			}
			if runs, _ := host.Query(ctx, p.eachProcess(`echo "$pid"`)); runs != "" || killed {
				giveUp = time.Now().Add(afterShutdown)
			}
		}
		if time.Now().After(giveUp) {
			return nil
		}
		return err
	})
	if ended {
		select {
		case <-time.After(lettingGo):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// drainTimeout is how long a process that no longer listens has for its last requests. Another installer's
// pod would wait for 30 s, and its node's kubelet would miss so many heartbeats that the node is NotReady.
const drainTimeout = 5 * time.Second

// eachProcess returns the command that runs a script for each $pid of a pod that is being stopped.
func (p Pod) eachProcess(script string) engine.Command {
	return engine.Command{Script: `for d in ` + logDirs(p.Manifest.Name, p.Manifest.Spec.Containers[0].Name) + `; do ` + readUID + `
[ -d "$d" ] && [ ${#uid} -eq 32 ] || continue
for f in $(grep -lsF "pod$uid" /proc/[0-9]*/cgroup); do f=${f%/*}; pid=${f##*/}; [ "$(cat "$f/comm")" = pause ] || ` + script + `; done; done; :`}
}

// Watched returns a static pod as `spray status` checks it. Its container must have the pod's name.
// If that has written no log, the kubelet's last errors about it stand in.
func Watched(e *health.Exam, name, manifest string, probe func(context.Context) error) health.StaticPod {
	return health.StaticPod{Name: name, Manifest: manifest, Probe: probe, Log: func(ctx context.Context) string {
		log := (&process{pod: name, container: name}).Log(ctx, e.Has.Target)
		if strings.HasPrefix(log, noLog) {
			errs := engine.Sh("journalctl --unit kubelet --lines 3000 --no-pager --output cat | grep '^E' | grep -F -e %s | tail -n 3", name)
			log, _ = e.Has.Target.Query(ctx, errs) // it is only a hint
		}
		return log
	}}
}

// Listens returns a probe that fails unless something listens on the host's port.
func Listens(host engine.Observer, port int) func(context.Context) error {
	return func(ctx context.Context) error {
		if !Listening(ctx, host, port) {
			return health.ErrNotListening
		}
		return nil
	}
}

// Listening reports whether something accepts connections on the host's loopback port.
func Listening(ctx context.Context, host engine.Observer, port int) bool {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	conn, err := host.Dial(ctx, layout.Loopback(port))
	if err == nil {
		_ = conn.Close() // nothing was sent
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

// EndAll is a script that ends spray's static pods, etcd last, while the kubelet is stopped. It waits up to 6 s for the others, and 14 s for etcd.
//
// A kubelet of another minor version replaces them all, and starts the new ones while the old ones hold their ports.
// Those would crash, and then wait out a back-off of 10 s and more.
const EndAll = `( set +e; patience=30; for spared in etcd ''; do
	pids=
	for m in /proc/[0-9]*/root` + markerPrefix + `*; do
		p=${m%%/root/*}; [ -d "$m" ] && read -r program < "$p/comm" && [ "$program" != "$spared" ] && pids="$pids ${p#/proc/}"
	done
	kill $pids
	polls=0; for pid in $pids; do while [ -d "/proc/$pid/root/" ] && [ $((polls += 1)) -le $patience ]; do sleep 0.2; done; done
	patience=70
done ) 2>/dev/null || :
`

// AwaitAdoption returns the step that waits until a node's static pods are those that its kubelet wants.
//
// A static pod's identity is a hash that includes the kubelet's defaults. So a kubelet of another
// version may replace the pod some seconds after it starts, while the old one still looks healthy.
func AwaitAdoption(api *kube.API, node string, timeout time.Duration) engine.Step {
	return engine.Until("the new kubelet to take over the static pods", timeout, func(ctx context.Context, host engine.Observer) error {
		body, err := api.Kubelet(ctx, node, "pods")
		if err != nil {
			return fmt.Errorf("it does not list them yet: %w", err)
		}
		var pods corev1.PodList
		if err := json.Unmarshal(body, &pods); err != nil {
			return err
		}
		script, wanted := "", ""
		for _, pod := range pods.Items {
			if Is(pod.Annotations) {
				wanted += engine.Sh(" -e %s", string(pod.UID)).Script
				// The directory of a pod's logs comes with its sandbox.
				script += engine.Sh(`set -- /var/log/pods/*%s; [ -d "$1" ] || { echo %s; exit 1; }`+"\n", string(pod.UID), pod.Name+" is being replaced").Script
			}
		}
		if script == "" {
			return errors.New("it has not read their manifests yet")
		}
		// A pod that the kubelet no longer wants may outlast that. Its mounts tell whose a process is.
		script += `for m in /proc/[0-9]*/root` + markerPrefix + `*; do
	[ ! -d "$m" ] || grep -qsF` + wanted + ` "${m%/root/*}/mountinfo" || { echo an old one is still running; exit 1; }
done`
		_, err = host.Query(ctx, engine.Command{Script: script})
		return err
	})
}

// Is reports whether a pod, or its sandbox, has the annotations of a static pod.
func Is(annotations map[string]string) bool {
	return annotations["kubernetes.io/config.source"] == "file"
}
