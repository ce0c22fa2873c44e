package playbooks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"strconv"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/spec"
)

// query surveys the core hosts of a running cluster, and takes no lock.
func (s *Session) query(ctx context.Context) (*run, error) {
	r := s.newRun()
	if err := r.open(ctx, r.machines(isCore)); err != nil {
		return nil, err
	}
	if r.live.API == nil {
		return nil, r.requireCluster()
	}
	return r, nil
}

// Kubeconfig returns an administrator's kubeconfig.
func Kubeconfig(ctx context.Context, s *Session) ([]byte, error) {
	r, err := s.query(ctx)
	if err != nil {
		return nil, err
	}
	c, err := r.steadySpec(nil)
	if err != nil {
		return nil, err
	}
	b, err := r.newBuilder(c)
	if err != nil {
		return nil, err
	}
	return b.kubeconfig(ctx)
}

// kubeconfig points at the balancer, or else at the first control plane that is ready.
func (b *builder) kubeconfig(ctx context.Context) ([]byte, error) {
	planes := surveyed(b.c.ControlPlanes())
	if len(planes) == 0 {
		return nil, errors.New("no control plane can be reached")
	}
	h := planes[0]
	for _, other := range planes {
		if b.api.Ready(ctx, other.Name, b.c.Release) == nil {
			h = other
			break
		}
	}
	address := h.AccessIP.String()
	if b.c.Local.UseSSHHost {
		address = cmp.Or(h.SSH.Address, h.Name)
	}
	server := net.JoinHostPort(address, strconv.Itoa(b.c.API.Port))
	if _, port, err := net.SplitHostPort(b.c.API.Balancer); err == nil {
		// Its name may be known only to the hosts.
		server = b.c.API.Balancer
		if b.c.API.BalancerAddress.IsValid() {
			server = net.JoinHostPort(b.c.API.BalancerAddress.String(), port)
		}
	}
	return b.clusterPlane().OperatorConfig(ctx, b.survey.Host(h.Name).Target, h, server)
}

// KubeletConfig returns the configuration that a host's kubelet is running with, as YAML.
func KubeletConfig(ctx context.Context, s *Session, host string) ([]byte, error) {
	known := s.machines(func(m spec.Machine) bool { return m.IsNode() && (m.Name == host || m.NodeName == host) })
	if len(known) == 0 {
		return nil, UsageError{fmt.Errorf("the inventory has no node %s", host)}
	}
	r, err := s.query(ctx)
	if err != nil {
		return nil, err
	}
	body, err := r.live.API.Kubelet(ctx, known[0].NodeName, "configz")
	if err != nil {
		return nil, fmt.Errorf("ask the kubelet of %s: %w", host, err)
	}
	var answer struct {
		Config map[string]json.RawMessage `json:"kubeletconfig"`
	}
	if err := json.Unmarshal(body, &answer); err != nil || answer.Config == nil {
		return nil, errors.Join(fmt.Errorf("the kubelet of %s gave no configuration", host), err)
	}
	answer.Config["apiVersion"], answer.Config["kind"] = json.RawMessage(`"kubelet.config.k8s.io/v1beta1"`), json.RawMessage(`"KubeletConfiguration"`)
	return yaml.Marshal(answer.Config)
}
