package playbooks

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/roles/certs"
	"github.com/spray/spray/roles/client"
)

// CheckCerts reports on every certificate, in the hosts' files and as served. It needs neither the API nor etcd.
func CheckCerts(ctx context.Context, s *run.Session) (*certs.Report, error) {
	r := s.NewRun()
	if err := r.Visit(ctx, r.Machines(func(m spec.Machine) bool { return r.Selects(m.Name) })); err != nil {
		return nil, err
	}
	parts := parallel.Map(r.Forks, r.Survey.Hosts(), func(h *survey.Host) certs.Report { return certs.CheckHost(ctx, h) })

	report := &certs.Report{Certificates: []certs.Certificate{}, Problems: []string{}, Warnings: []string{}}
	if err := r.Identify(); err != nil {
		report.Problems = append(report.Problems, err.Error())
	}
	for _, part := range parts {
		report.Certificates = append(report.Certificates, part.Certificates...)
		report.Problems, report.Warnings = append(report.Problems, part.Problems...), append(report.Warnings, part.Warnings...)
	}
	if len(report.Certificates)+len(report.Problems) == 0 {
		return nil, errors.New("the hosts have no certificates; `spray cluster` installs a cluster")
	}
	report.Healthy = len(report.Problems) == 0
	return report, ctx.Err()
}

// Access says whose credential a kubeconfig has.
type Access = client.Access

// Kubeconfig returns a kubeconfig, and the CAs that the cluster had before its rotations. It tells the operator whose credential that has.
func Kubeconfig(ctx context.Context, s *run.Session, access Access) (file, retired []byte, _ error) {
	access.TTL = cmp.Or(access.TTL, client.DefaultTTL)
	if err := access.Check(); err != nil {
		return nil, nil, spec.Usage(err)
	}
	r, err := s.Query(ctx)
	if err != nil {
		return nil, nil, err
	}
	c, err := r.SteadySpec(nil)
	if err != nil {
		return nil, nil, err
	}
	g, err := r.NewGraph(c)
	if err != nil {
		return nil, nil, err
	}
	config, err := client.Kubeconfig(ctx, g)
	if err != nil {
		return nil, nil, err
	}
	whose, err := access.Grant(g, &config)
	if err != nil {
		return nil, nil, err
	}
	r.Info(whose)
	file, err = config.Marshal()
	return file, r.Survey.Retired, err
}

// KubeletConfig returns the configuration that a host's kubelet is running with, as YAML.
func KubeletConfig(ctx context.Context, s *run.Session, host string) ([]byte, error) {
	known := s.Machines(func(m spec.Machine) bool { return m.IsNode() && (m.Name == host || m.NodeName == host) })
	if len(known) == 0 {
		return nil, spec.Usage(fmt.Errorf("the inventory has no node %s", host))
	}
	r, err := s.Query(ctx)
	if err != nil {
		return nil, err
	}
	body, err := r.Live.API.Kubelet(ctx, known[0].NodeName, "configz")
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
