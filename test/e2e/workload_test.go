//go:build e2e

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	namespace  = metav1.NamespaceDefault
	probeImage = "docker.io/lab/probe:1"
)

// noProxy keeps the proxy of the machine that runs the tests out of the lab.
func noProxy(*http.Request) (*url.URL, error) { return nil, nil }

func unique(prefix string) string { return prefix + "-" + strconv.FormatInt(time.Now().UnixNano(), 36) }

func appLabels(name string) map[string]string { return map[string]string{"app": name} }

// server is a Deployment of HTTP servers, on that node or else spread over the nodes.
func server(name string, replicas int32, node string) *appsv1.Deployment {
	selector := &metav1.LabelSelector{MatchLabels: appLabels(name)}
	pod := corev1.PodSpec{
		TerminationGracePeriodSeconds: new(int64(15)),
		Containers: []corev1.Container{{
			Name: "probe", Image: probeImage,
			ReadinessProbe: &corev1.Probe{PeriodSeconds: 2, TimeoutSeconds: 5, ProbeHandler: corev1.ProbeHandler{
				HTTPGet: &corev1.HTTPGetAction{Path: "/", Port: intstr.FromInt32(8080)},
			}},
			// It serves on until every node's rules have dropped it.
			Lifecycle: &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"/probe", "sleep", "8"}}}},
		}},
		Affinity: &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
			PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{
				Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{LabelSelector: selector, TopologyKey: corev1.LabelHostname},
			}},
		}},
	}
	if node != "" {
		pod.NodeSelector = map[string]string{corev1.LabelHostname: node}
	}
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: appsv1.DeploymentSpec{Replicas: &replicas, Selector: selector,
			Template: corev1.PodTemplateSpec{ObjectMeta: metav1.ObjectMeta{Labels: appLabels(name)}, Spec: pod}},
	}
}

func (l *lab) deploy(t *testing.T, d *appsv1.Deployment) {
	t.Helper()
	deployments := l.api(t).AppsV1().Deployments(namespace)
	create(t, deployments.Create, d)
	eventually(t, "the pods of "+d.Name, func(ctx context.Context) error {
		live, err := deployments.Get(ctx, d.Name, metav1.GetOptions{})
		if err == nil && live.Status.ReadyReplicas != *d.Spec.Replicas {
			err = fmt.Errorf("%+v", live.Status)
		}
		return err
	})
}

// expose gives a Deployment a Service of its name, and returns the NodePort.
func (l *lab) expose(t *testing.T, name string) string {
	t.Helper()
	services := l.api(t).CoreV1().Services(namespace)
	create(t, services.Create, &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Selector: appLabels(name),
			Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8080)}}},
	})
	live := obtain(t, "the Service "+name, func(ctx context.Context) (*corev1.Service, error) {
		return services.Get(ctx, name, metav1.GetOptions{})
	})
	return strconv.Itoa(int(live.Spec.Ports[0].NodePort))
}

// probe runs /probe in new pods on a node until one succeeds, and returns what that one printed.
func (l *lab) probe(t *testing.T, node string, dns corev1.DNSPolicy, args ...string) string {
	t.Helper()
	pods := l.api(t).CoreV1().Pods(namespace)
	return obtain(t, fmt.Sprintf("%v in a pod on %s", args, node), func(context.Context) (string, error) {
		name := unique("client")
		create(t, pods.Create, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: corev1.PodSpec{
				NodeSelector: map[string]string{corev1.LabelHostname: node}, RestartPolicy: corev1.RestartPolicyNever, DNSPolicy: dns,
				Containers: []corev1.Container{{Name: "probe", Image: probeImage, Command: append([]string{"/probe"}, args...)}},
			},
		})
		phase := obtain(t, "the pod "+name+" to end", func(ctx context.Context) (corev1.PodPhase, error) {
			pod, err := pods.Get(ctx, name, metav1.GetOptions{})
			if err != nil {
				return "", err
			}
			if phase := pod.Status.Phase; phase == corev1.PodSucceeded || phase == corev1.PodFailed {
				return phase, nil
			}
			return "", fmt.Errorf("%+v", pod.Status)
		})
		out, err := pods.GetLogs(name, &corev1.PodLogOptions{}).DoRaw(t.Context())
		remove(t, pods.Delete, name)
		if phase == corev1.PodFailed {
			err = fmt.Errorf("it failed: %s", out)
		}
		return strings.TrimSpace(string(out)), err
	})
}

// wantTraffic has a pod fetch 1 MB from a pod on another node by its Service's name, and calls the NodePort.
func (l *lab) wantTraffic(t *testing.T, from, to string) {
	t.Helper()
	name := "web-" + to
	l.deploy(t, server(name, 1, to))
	port := l.expose(t, name)
	equal(t, "bytes fetched", l.probe(t, from, corev1.DNSClusterFirst, "size", "http://"+name+"/bytes/1048576"), "1048576")
	nodes := l.nodes(t)
	for _, node := range []string{from, to} {
		answer := obtain(t, "the NodePort of "+node, func(context.Context) (string, error) {
			return l.try(from, "curl -fsS -m 5 http://"+internalIP(nodes[node])+":"+port+"/")
		})
		contains(t, "the NodePort's answer", answer, name)
	}
}
