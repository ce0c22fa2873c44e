package controlplane

import (
	"path"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var (
	tracingOn = vars.Declare(spec.ControlVars, vars.Boolean, "kube_apiserver_tracing", "false",
		"Have the API server send traces to an OpenTelemetry collector. Needs Kubernetes 1.27, or 1.22 with the feature gate APIServerTracing.")
	tracingEndpoint = vars.Declare(spec.ControlVars, vars.Word, "kube_apiserver_tracing_endpoint", "[::]:4317", "The host and port of the collector to which the API server sends its traces.")
	tracingRate     = vars.Declare(spec.ControlVars, vars.Between("a number up to 1000000", 0, 1e6), "kube_apiserver_tracing_sampling_rate_per_million", "100",
		"How many of a million requests the API server traces.")
)

// readTracing gives the API server its TracingConfiguration.
func readTracing(r *spec.Reader, c *spec.Cluster, s *Component) {
	body := fields{"endpoint": vars.ValueOf(tracingEndpoint.Get(r)), "samplingRatePerMillion": vars.ValueOf(tracingRate.Get(r))}
	if !tracingOn.Get(r) {
		return
	}
	version := c.Release.Kubernetes
	if gates, by := r.Gates(apiServerGates); !version.AtLeast(1, 27) && !gates["APIServerTracing"] {
		r.Refuse("needs Kubernetes 1.27", "from 1.22, add APIServerTracing=true to "+by.Decl().Name, tracingOn, by)
	}
	api := "apiserver.config.k8s.io/" + vars.If(version.AtLeast(1, 34), "v1", vars.If(version.AtLeast(1, 27), "v1beta1", "v1alpha1"))
	file := path.Join(c.Paths.Config, "tracing", "apiserver-tracing.yaml")
	s.Args["tracing-config-file"], s.Files = file, append(s.Files, spec.File{Path: file, Content: document(r, api, "TracingConfiguration", body)})
	s.mount(r, "tracing", path.Dir(file))
}
