package support

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/spray/spray/engine/secret"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/survey"
)

// AddCluster adds the states of the nodes and pods, and the events. It leaves out what the objects specify, since that may hold passwords.
func (a *Archive) AddCluster(ctx context.Context, live *survey.Live) {
	if live.API == nil || live.APIErr != nil {
		a.Missing("cluster", fmt.Errorf("the API is down: %w", cmp.Or(live.APIErr, errors.New("no host runs it"))))
		return
	}
	a.Write("cluster/nodes.txt", func(w io.Writer) error {
		var rows [][]string
		for _, name := range slices.Sorted(maps.Keys(live.Nodes)) {
			n := live.Nodes[name]
			var state []string
			for _, c := range n.Status.Conditions {
				if c.Status != corev1.ConditionFalse || c.Type == corev1.NodeReady {
					state = append(state, fmt.Sprintf("%s=%s (%s)", c.Type, c.Status, c.Message))
				}
			}
			for _, taint := range n.Spec.Taints {
				state = append(state, taint.ToString())
			}
			info := n.Status.NodeInfo
			rows = append(rows, []string{name, info.KubeletVersion, info.ContainerRuntimeVersion, info.KernelVersion, n.Spec.PodCIDR, strings.Join(state, ", ")})
		}
		return prose.Table(w, []string{"NODE", "KUBELET", "RUNTIME", "KERNEL", "PODS", "STATE"}, rows)
	})
	a.Write("cluster/pods.txt", table(ctx, live.API.CoreV1().Pods("").List, "NAMESPACE POD NODE ADDRESS PHASE RESTARTS PROBLEM", func(p *corev1.Pod) []string {
		restarts, problem := 0, ""
		for _, c := range p.Status.ContainerStatuses {
			restarts += int(c.RestartCount)
		}
		if err := kube.PodProblem(p); err != nil && p.Status.Phase != corev1.PodSucceeded {
			problem = err.Error()
		}
		return []string{p.Namespace, p.Name, p.Spec.NodeName, p.Status.PodIP, string(p.Status.Phase), strconv.Itoa(restarts), problem}
	}))
	a.Write("cluster/events.txt", table(ctx, live.API.CoreV1().Events("").List, "TIME TYPE REASON OBJECT MESSAGE", func(e *corev1.Event) []string {
		at, about := cmp.Or(e.LastTimestamp.Time, e.EventTime.Time, e.CreationTimestamp.Time), e.InvolvedObject
		return []string{at.UTC().Format(time.RFC3339), e.Type, e.Reason, path.Join(about.Namespace, about.Kind, about.Name), e.Message}
	}))
}

// table returns a writer of one sorted row for each object of a list, which it reads a page at a time.
func table[L, T runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (L, error), header string, row func(T) []string) func(io.Writer) error {
	return func(w io.Writer) error {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
		defer cancel()
		var rows [][]string
		err := kube.Each(ctx, list, metav1.ListOptions{}, func(o T) error {
			rows = append(rows, secret.From(ctx).RedactAll(row(o))) // before the table changes its white space
			return nil
		})
		slices.SortFunc(rows, slices.Compare)
		return errors.Join(err, prose.Table(w, strings.Fields(header), rows))
	}
}
