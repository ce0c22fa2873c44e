package etcd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

const (
	metricsName     = "etcd-metrics"
	metricsPortName = "http-metrics"
)

var metricsLabels = vars.Declare(spec.NetworkVars, vars.Labels, "etcd_metrics_service_labels", "",
	"The labels of the Service `etcd-metrics` in `kube-system`, through which Prometheus finds each etcd member's `etcd_metrics_port`. While this is unset there is none.")

// metricsService holds the settings of the Service that leads to the members' metrics.
type metricsService struct {
	// Port is 0 while there is to be no Service.
	Port int
	// Ports has that of each surveyed member, by host.
	Ports  map[string]int
	Labels map[string]string
	// Unknown says that the variable cannot be read, so that the Service stays as it is.
	Unknown bool
}

func readMetricsService(r *spec.Reader, members []spec.HostReader) metricsService {
	labels, wanted := metricsLabels.Lookup(r)
	s := metricsService{Labels: labels, Ports: map[string]int{}, Unknown: r.Doubts(metricsLabels) || len(members) == 0}
	if !wanted {
		return s
	}
	for _, h := range members {
		s.Ports[h.Name] = etcdMetricsAt.Get(h)
		s.Port, s.Unknown = cmp.Or(s.Port, s.Ports[h.Name]), s.Unknown || h.Doubts(etcdMetricsAt)
	}
	if s.Port == 0 && !s.Unknown {
		r.Warn("has no effect, since no etcd host has etcd_metrics_port", "set that too", metricsLabels)
	}
	return s
}

// MetricsManifest returns the Service and its Endpoints.
func MetricsManifest(c *spec.Cluster) ([]byte, error) {
	s := spec.Part[metricsService](c)
	meta := metav1.ObjectMeta{
		Name: metricsName, Namespace: metav1.NamespaceSystem, Labels: s.Labels, Annotations: map[string]string{layout.InputsMark: metricsLabels.Name},
	}
	type port struct {
		Name     string `json:"name"`
		Port     int    `json:"port"`
		Protocol string `json:"protocol"`
	}
	type address struct {
		IP        string                  `json:"ip"`
		TargetRef *corev1.ObjectReference `json:"targetRef,omitempty"`
	}
	type subset struct {
		Addresses []address `json:"addresses"`
		Ports     []port    `json:"ports"`
	}
	var subsets []subset
	for _, h := range c.EtcdHosts() {
		// A member that is down stays, since that is what the metrics are to show.
		number := vars.If(h.Facts == nil, s.Port, s.Ports[h.Name])
		if number == 0 || !advertised(h).IsValid() {
			continue
		}
		i := slices.IndexFunc(subsets, func(s subset) bool { return s.Ports[0].Port == number })
		if i < 0 {
			i, subsets = len(subsets), append(subsets, subset{Ports: []port{{metricsPortName, number, "TCP"}}})
		}
		node := vars.If(h.IsNode(), &corev1.ObjectReference{Kind: "Node", Name: h.NodeName}, nil)
		subsets[i].Addresses = append(subsets[i].Addresses, address{advertised(h).String(), node})
	}
	// The API's own types would also write their empty fields.
	type object struct {
		metav1.TypeMeta
		Metadata metav1.ObjectMeta `json:"metadata"`
		Spec     map[string][]port `json:"spec,omitempty"`
		Subsets  []subset          `json:"subsets,omitempty"`
	}
	service, errService := json.Marshal(object{metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, meta, map[string][]port{"ports": {{metricsPortName, s.Port, "TCP"}}}, nil})
	endpoints, errEndpoints := json.Marshal(object{metav1.TypeMeta{APIVersion: "v1", Kind: "Endpoints"}, meta, nil, subsets})
	return slices.Concat(service, []byte("\n"), endpoints), errors.Join(errService, errEndpoints)
}

// addMetricsService adds the node that keeps the Service, or deletes spray's own once it is no longer wanted.
func addMetricsService(g *graph.Builder) {
	s := spec.Part[metricsService](g.Cluster)
	step := engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		manifest, err := MetricsManifest(g.Cluster)
		switch {
		case err != nil || s.Unknown:
			return nil, err
		case s.Port != 0:
			return g.API.Objects(manifest).Plan(ctx, host)
		case g.Survey.Founding != nil:
			return nil, nil
		}
		live, err := g.API.CoreV1().Services(metav1.NamespaceSystem).Get(ctx, metricsName, metav1.GetOptions{})
		if err != nil || live.Annotations[layout.InputsMark] == "" {
			return nil, kube.Pending(kube.IgnoreNotFound(err))
		}
		return g.API.Absent(manifest).Plan(ctx, host)
	})
	g.AddOnce("etcd/metrics", step).Tags("etcd_metrics").AfterAPI().Serves(vars.If(s.Port != 0, graph.Resize, graph.Converge))
}
