package runtime

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/bundle"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/spec"
)

// Pull returns the step that pulls those of the images that h lacks, all at once.
// It goes through the CRI, so that mirrors and logins apply as they do for the kubelet. A host with a supply is sent them instead.
func Pull(h *spec.Host, images ...string) engine.Step {
	switch {
	case h.Downloads.SkipImages:
		return steps.Group{}
	case h.IsSentImages():
		return Of(h).Import(h, images...)
	}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		present, err := ListImages(ctx, host, h)
		if err != nil {
			return nil, err
		}
		var missing []string
		for _, image := range images {
			if name := bundle.Canonical(image); !present[name] {
				missing, present[name] = append(missing, image), true
			}
		}
		if len(missing) == 0 {
			return nil, nil
		}
		if h.Downloads.Supply != nil {
			engine.Warn(ctx, "spray sends no images to "+h.Runtime.Name+", so the host pulls them; without a registry, load them there first")
		}
		return []engine.Change{{Summary: "pull " + strings.Join(missing, ", "), Apply: func(ctx context.Context, host engine.Target) error {
			return errors.Join(parallel.Map(0, missing, func(image string) error { return pull(ctx, host, h, image) })...)
		}}}, nil
	})
}

var imageQueries singleflight.Group

// queryImages returns crictl's list of images. crictl is slow to start, so the steps that ask while a query is under way share the next one.
// The answer of the first could miss an image that they have just pulled.
func queryImages(ctx context.Context, host engine.Observer, h *spec.Host) (string, error) {
	socket := engine.Sh("[ -S %s ] || { echo it has no socket >&2; exit 1; }\n", strings.TrimPrefix(h.Runtime.Socket(), "unix://"))
	for fresh := false; ; fresh = true {
		answers := imageQueries.DoChan(fmt.Sprintf("%p", h), func() (any, error) {
			fresh = true
			return host.Query(context.WithoutCancel(ctx), engine.Command{Script: socket.Script + Crictl(h, "20s") + " images --output json"})
		})
		select {
		case answer := <-answers:
			if fresh {
				return answer.Val.(string), answer.Err
			}
		case <-ctx.Done():
			return "", ctx.Err()
		}
	}
}

// ListImages returns the tags and digests of the images that h's runtime has.
func ListImages(ctx context.Context, host engine.Observer, h *spec.Host) (map[string]bool, error) {
	if h.Runtime.Dockershim() {
		return dockerImages(ctx, host)
	}
	out, err := queryImages(ctx, host, h)
	if failed := new(engine.ExitError); errors.As(err, &failed) {
		return nil, fmt.Errorf("%w: the runtime does not answer: %s", engine.ErrPending, CrictlReason(failed))
	} else if err != nil {
		return nil, err
	}
	var list struct {
		Images []struct{ RepoTags, RepoDigests []string }
	}
	if err := json.Unmarshal([]byte(out), &list); err != nil {
		return nil, fmt.Errorf("read crictl's list of images: %w", err)
	}
	present := map[string]bool{}
	for _, image := range list.Images {
		for _, name := range slices.Concat(image.RepoTags, image.RepoDigests) {
			present[name] = true
		}
	}
	return present, nil
}

var (
	transient = regexp.MustCompile(`: (408|429|50[0-4]) |toomanyrequests|timeout|timed out|connection reset|\bEOF\b|` +
		`stream error|GOAWAY|server misbehaving|[Tt]emporary failure|no progress|unexpected commit`)
	retryDelays = []time.Duration{300 * time.Millisecond, 2 * time.Second, 8 * time.Second}
)

// pull has the runtime pull an image, with its own mirrors and logins.
func pull(ctx context.Context, host engine.Target, h *spec.Host, image string) error {
	cmd := engine.Command{Script: Crictl(h, "30s") + " pull " + engine.Quote(image)}
	if h.Runtime.Dockershim() {
		cmd = engine.Sh("docker pull %s", image)
	}
	for attempt := 0; ; attempt++ {
		_, err := host.Run(ctx, cmd)
		failed := new(engine.ExitError)
		if !errors.As(err, &failed) {
			return err
		}
		reason := CrictlReason(failed)
		if attempt == len(retryDelays) || !transient.MatchString(reason) {
			return fmt.Errorf("pull %s: %s; %s", image, reason, pullAdvice(image, reason))
		}
		select {
		case <-time.After(retryDelays[attempt]):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

func rateAdvice(image string) string {
	const once = "set download_run_once: true to pull each image once"
	if _, fromHub := spec.HubPath(bundle.Canonical(image)); fromHub {
		return "Docker Hub's pull limit for this address is used up; log in with containerd_registry_auth, set docker_image_repo to a mirror such as " + spec.HubCache + ", or " + once
	}
	return "the registry's pull limit for this address is used up; wait, log in with containerd_registry_auth, or " + once
}

func pullAdvice(image, reason string) string {
	says := func(parts ...string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(reason, part) })
	}
	switch {
	case says(": 429 ", "toomanyrequests", "Too Many Requests"):
		return rateAdvice(image)
	case says("x509", "HTTP response to HTTPS"):
		return "give the registry's scheme or CA in containerd_registries_mirrors"
	case says("401 Unauthorized", "403 Forbidden", "denied", "no basic auth"):
		return "check the image's name, and the login in containerd_registry_auth"
	case says("not found"):
		return "check the image's repository and version"
	case says("no space left"):
		return "free some disk space"
	}
	return "check that the host can reach the registry, or set a proxy or a mirror"
}

var (
	logMessage = regexp.MustCompile(`msg=("(?:[^"\\]|\\.)*")`)
	rpcPrefix  = regexp.MustCompile(`^.*?rpc error: code = \w+ desc = (failed to pull and unpack image "[^"]*": )?`)
)

// CrictlReason takes the cause out of crictl's log, whose last line has it.
func CrictlReason(failed *engine.ExitError) string {
	text := failed.Error()
	line := text[strings.LastIndexByte(text, '\n')+1:]
	if m := logMessage.FindStringSubmatch(line); m != nil {
		if message, err := strconv.Unquote(m[1]); err == nil {
			line = message
		}
	}
	return rpcPrefix.ReplaceAllString(line, "")
}

// dockerImages is ListImages for a Docker without a CRI of its own.
func dockerImages(ctx context.Context, host engine.Observer) (map[string]bool, error) {
	out, err := host.Query(ctx, engine.Command{Script: `timeout 60 docker images --digests --format '{{.Repository}}:{{.Tag}} {{.Repository}}@{{.Digest}}'`})
	present := map[string]bool{}
	for _, name := range strings.Fields(out) {
		present[bundle.Canonical(name)] = true
	}
	return present, err
}

// Crictl returns the start of a crictl command line that depends on no configuration file.
func Crictl(h *spec.Host, timeout string) string {
	return engine.QuoteAll([]string{path.Join(h.Paths.Bin, "crictl"),
		"--runtime-endpoint", h.Runtime.Socket(), "--image-endpoint", h.Runtime.Socket(), "--timeout", timeout})
}
