package controlplane

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"path"
	"slices"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/certfile"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
)

const (
	adminUser = "kubernetes-admin"
	// rootConfig makes kubectl work for root on a control plane.
	rootConfig = "/root/.kube/config"
)

// kubeconfig returns the file with the certificate that it has, if that is fit.
func (r Steps) kubeconfig(ctx context.Context, host engine.Observer, file, server string, request pki.Request) (steps.File, error) {
	live, err := host.Read(ctx, file)
	if err != nil {
		return steps.File{}, err
	}
	client, err := r.Keys.Cluster.Keep(pki.Client(live[file].Content), request)
	if err != nil {
		return steps.File{}, fmt.Errorf("%s: %w", file, err)
	}
	content, err := pki.Kubeconfig{
		Cluster: r.Cluster.Name, Server: "https://" + server, User: request.CommonName, CA: r.Keys.Cluster.Cert, Client: client,
	}.Marshal()
	return certfile.KubeconfigFile(file, content), err
}

func (r Steps) adminConfig(ctx context.Context, host engine.Observer, h *spec.Host) (steps.File, error) {
	return r.kubeconfig(ctx, host, path.Join(h.Paths.Config, "admin.conf"), spec.Endpoint(r.Cluster), r.request(adminUser, r.Cluster.Release.AdminGroup))
}

func (r Steps) adminConfigs(h *spec.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		admin, err := r.adminConfig(ctx, host, h)
		if err != nil {
			return nil, err
		}
		live, err := host.Read(ctx, rootConfig, admin.Path)
		if err != nil {
			return nil, err
		}
		var files steps.Files
		// Root's own kubeconfig is kept up only while it is a copy: it may have become the operator's.
		if own, exists := live[rootConfig]; !exists || own.Link == "" && bytes.Equal(own.Content, live[admin.Path].Content) {
			files = append(files, certfile.KubeconfigFile(rootConfig, admin.Content))
		}
		files = append(files, admin)
		if r.Cluster.Release.SuperAdminConf {
			super, err := r.kubeconfig(ctx, host, path.Join(h.Paths.Config, "super-admin.conf"), layout.Loopback(r.Cluster.API.Port),
				r.request("kubernetes-super-admin", "system:masters"))
			if err != nil {
				return nil, err
			}
			files = append(files, super)
		}
		return files.Plan(ctx, host)
	})
}

// OperatorConfig returns a kubeconfig for use from elsewhere, with the certificate of h's admin.conf.
func (r Steps) OperatorConfig(ctx context.Context, host engine.Observer, h *spec.Host, server string) ([]byte, error) {
	admin, err := r.adminConfig(ctx, host, h)
	if err != nil {
		return nil, err
	}
	config := pki.Kubeconfig{
		Cluster: r.Cluster.Name, Server: "https://" + server, User: adminUser + "-" + r.Cluster.Name,
		CA: r.Keys.Cluster.Cert, Client: pki.Client(admin.Content),
	}
	if name, _, _ := net.SplitHostPort(server); !slices.Contains(servingNames(r.Cluster), name) {
		config.ServerName = "kubernetes"
	}
	return config.Marshal()
}
