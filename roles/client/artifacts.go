package client

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/localfile"
	"github.com/spray/spray/internal/spec"
)

// copyKubeconfig returns the step that keeps a copy on the operator's machine.
func copyKubeconfig(g *graph.Builder) engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		want, err := Kubeconfig(ctx, g)
		if err != nil {
			return nil, err
		}
		return localFile(g, "admin.conf", 0o600, want)
	})
}

const kubectlWrapper = `#!/bin/sh
here=$(dirname "$0")
exec "$here/kubectl" --kubeconfig "$here/admin.conf" "$@"
`

// copyKubectl returns the steps that keep a copy of a control plane's kubectl, which was verified there.
func copyKubectl(g *graph.Builder) []engine.Step {
	program := engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		planes := spec.Surveyed(g.Cluster.ControlPlanes())
		h := planes[0]
		for _, other := range planes {
			if other.Facts.Arch == runtime.GOARCH {
				h = other
				break
			}
		}
		host, remote := g.Survey.Host(h.Name).Target, path.Join(h.Paths.Bin, "kubectl")
		out, err := host.Query(ctx, engine.Sh("[ ! -e %s ] || sha256sum < %s", remote, remote))
		sum, _, found := strings.Cut(out, " ")
		if err != nil {
			return nil, fmt.Errorf("%s: %w", h.Name, err)
		} else if !found {
			return nil, fmt.Errorf("%w: %s has no kubectl", engine.ErrPending, h.Name)
		}
		changes, err := localCopy(g, "kubectl", 0o755, sum, func(ctx context.Context, w io.Writer) error { return host.Download(ctx, remote, w) })
		if len(changes) > 0 && (runtime.GOOS != "linux" || runtime.GOARCH != h.Facts.Arch) {
			engine.Warn(ctx, fmt.Sprintf("the copy of kubectl is for linux/%s, and this machine is %s/%s", h.Facts.Arch, runtime.GOOS, runtime.GOARCH))
		}
		return changes, err
	})
	if !Of(g.Cluster).Kubeconfig {
		return graph.Do(program)
	}
	return graph.Do(program, engine.StepFunc(func(context.Context, engine.Observer) ([]engine.Change, error) {
		return localFile(g, "kubectl.sh", 0o755, []byte(kubectlWrapper))
	}))
}

func localFile(g *graph.Builder, name string, mode fs.FileMode, content []byte) ([]engine.Change, error) {
	sum := sha256.Sum256(content)
	return localCopy(g, name, mode, hex.EncodeToString(sum[:]), func(_ context.Context, w io.Writer) error {
		_, err := bytes.NewReader(content).WriteTo(w)
		return err
	})
}

// localCopy plans a file in the artifacts directory, unless that has the SHA-256 sum already.
func localCopy(g *graph.Builder, name string, mode fs.FileMode, sum string, fill func(context.Context, io.Writer) error) ([]engine.Change, error) {
	file := filepath.Join(Of(g.Cluster).ArtifactsDir, name)
	if has, err := localSum(file); has == sum || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return []engine.Change{{Summary: "write " + file + " on this machine", Apply: func(ctx context.Context, _ engine.Target) error {
		if err := os.MkdirAll(filepath.Dir(file), 0o750); err != nil {
			return err
		}
		return localfile.Write(file, mode, func(f *os.File) error {
			written := sha256.New()
			err := fill(ctx, io.MultiWriter(f, written))
			if err == nil && hex.EncodeToString(written.Sum(nil)) != sum {
				err = fmt.Errorf("%s changed while it was being copied; run again", name)
			}
			return err
		})
	}}}, nil
}

func localSum(file string) (string, error) {
	f, err := os.Open(file)
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	_, err = io.Copy(sum, f)
	return hex.EncodeToString(sum.Sum(nil)), errors.Join(err, f.Close())
}
