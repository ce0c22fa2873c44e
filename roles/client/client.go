// Package client gives the operator's machine a kubeconfig and kubectl.
package client

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/localfile"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/controlplane"
)

var (
	localKubeconfig = vars.Declare(spec.RolloutVars, vars.Boolean, "kubeconfig_localhost", "false", "Write `admin.conf` into `artifacts_dir`.")
	localKubectl    = vars.Declare(spec.RolloutVars, vars.Boolean, "kubectl_localhost", "false",
		"Copy a control plane's `kubectl` into `artifacts_dir`. With `kubeconfig_localhost`, also write `kubectl.sh`, which uses both.")
	localSSHHost = vars.Declare(spec.RolloutVars, vars.Boolean, "kubeconfig_localhost_ansible_host", "false",
		"Point the local `admin.conf` at a control plane's SSH address, unless the API has a load balancer.")
	artifactsDir = vars.Declare(spec.RolloutVars, vars.Text, "artifacts_dir", "",
		"The directory on this machine for `admin.conf` and `kubectl`. The default is `artifacts` beside the inventory.")
)

// Settings says what is written on the operator's machine.
type Settings struct {
	Kubeconfig   bool // write ArtifactsDir/admin.conf
	Kubectl      bool // copy a control plane's kubectl there
	UseSSHHost   bool // point admin.conf at a control plane's SSH address
	ArtifactsDir string
}

// Of returns c's settings for the operator's machine.
func Of(c *spec.Cluster) *Settings { return spec.Part[Settings](c) }

// Role gives the operator's machine a kubeconfig and kubectl.
type Role struct{}

// Configure reads its variables.
func (Role) Configure(r *spec.Reader, c *spec.Cluster) {
	spec.SetPart(c, Settings{
		Kubeconfig:   localKubeconfig.Get(r),
		Kubectl:      localKubectl.Get(r),
		UseSSHHost:   localSSHHost.Get(r),
		ArtifactsDir: r.Source.LocalPath(artifactsDir.Or(r, "artifacts")),
	})
}

// Install writes what the inventory asks for into the artifacts directory.
func (Role) Install(g *graph.Builder) {
	if Of(g.Cluster).Kubeconfig {
		g.AddOnce(graph.KubeconfigCopied, copyKubeconfig(g)).Tags("client").AfterAll(graph.AccessGranted).AfterSettled(graph.PlaneConfigured)
	}
	if Of(g.Cluster).Kubectl {
		g.AddOnce("client/kubectl", copyKubectl(g)...).Tags("client").AfterAnyAPIServer().AfterSettled(graph.ToolsReady)
	}
}

// Renew writes the kubeconfig again, after the control planes.
func (Role) Renew(g *graph.Builder) {
	if Of(g.Cluster).Kubeconfig && g.Limit == nil {
		g.AddOnce(graph.KubeconfigCopied, copyKubeconfig(g)).AfterSettled(graph.DownPlaneRenewed, graph.PlaneRenewed)
	}
}

// Kubeconfig returns the administrator's kubeconfig. It points at the load balancer, or else at the first control plane that is ready.
func Kubeconfig(ctx context.Context, g *graph.Builder) (pki.Kubeconfig, error) {
	planes := g.ControlPlanes()
	if len(planes) == 0 {
		return pki.Kubeconfig{}, errors.New("no control plane can be reached")
	}
	h := prefer(planes, func(h *spec.Host) bool { return g.API.Ready(ctx, h.Name, g.Cluster.Release) == nil })
	address := h.AccessIP.String()
	if Of(g.Cluster).UseSSHHost {
		address = cmp.Or(h.SSH.Address, h.Name)
	}
	server := net.JoinHostPort(address, strconv.Itoa(g.Cluster.API.Port))
	if _, port, err := net.SplitHostPort(g.Cluster.API.LoadBalancer); err == nil {
		// Its name may be known only to the hosts.
		server = g.Cluster.API.LoadBalancer
		if g.Cluster.API.LoadBalancerAddress.IsValid() {
			server = net.JoinHostPort(g.Cluster.API.LoadBalancerAddress.String(), port)
		}
	}
	return controlplane.For(g).OperatorConfig(ctx, g.Survey.Host(h.Name).Target, h, server)
}

// prefer returns the first host that matches, or else the first of all.
func prefer(hosts []*spec.Host, match func(*spec.Host) bool) *spec.Host {
	return hosts[max(0, slices.IndexFunc(hosts, match))]
}

// copyKubeconfig returns the step that writes admin.conf on the operator's machine.
func copyKubeconfig(g *graph.Builder) engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		config, err := Kubeconfig(ctx, g)
		if err != nil {
			return nil, err
		}
		want, err := config.Marshal()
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
		h := prefer(g.ControlPlanes(), func(h *spec.Host) bool { return h.Facts.Arch == runtime.GOARCH })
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
		_, err := w.Write(content)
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
