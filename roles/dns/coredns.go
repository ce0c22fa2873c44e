package dns

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

var (
	//go:embed coredns.yaml
	manifestText string
	//go:embed Corefile
	corefileText string

	renderManifest = render.Template[data](manifestText)
	renderCorefile = render.Template[data](corefileText)
)

const (
	// secondary ends the names of the second CoreDNS's objects.
	secondary = "-secondary"
	rbacAPI   = "rbac.authorization.k8s.io/v1"
)

// data is what the manifest of one Server is made from.
type data struct {
	*spec.Cluster
	DNS          *Settings
	Server       Server
	UpstreamFile string // see mountedUpstreams
	Has          release.CoreDNS
	Pod          podFields
	Forward      []string
	Replicas     int
	// Apart says that there is a node for each pod, so that no two need share one.
	Apart bool
	// Budget is false where the pods have one already: the API refuses to evict a pod that has two.
	Budget                 bool
	Corefile, Mark, Digest string
}

// Manifest returns the objects of the first CoreDNS for a cluster that has none.
func Manifest(c *spec.Cluster) []byte {
	return manifest(c, Of(c).Servers[0], mountedUpstreams(c, nil), true)
}

func manifest(c *spec.Cluster, server Server, upstreams string, budget bool) []byte {
	s, nodes := Of(c), len(c.Nodes())
	d := data{
		Cluster: c, DNS: s, Server: server, UpstreamFile: upstreams, Has: release.CoreDNSTraits(c.Release.CoreDNS), Pod: s.Pods.fields(c),
		Replicas: vars.If(s.Exactly, s.Replicas, min(s.Replicas, nodes)), Budget: budget && s.MaxUnavailable != "", Mark: layout.InputsMark,
	}
	d.Apart = d.Replicas > 0 && d.Replicas <= nodes && len(s.Pods.NodeSelector) == 0
	d.Forward = s.Options.forwardLines(vars.If(d.Has.MaxConcurrent, []string{"prefer_udp", "max_concurrent 1000"}, []string{"prefer_udp"})...)
	d.Corefile = string(renderCorefile(d))
	d.Digest = layout.Digest(d.Corefile + s.Options.Hosts)
	return renderManifest(d)
}

// mountedUpstreams returns the node's file that a DNS pod mounts as its resolv.conf, or "" if it uses the node's own.
// volumes are those that the pods have now: only a run that reaches every node takes the mount away.
func mountedUpstreams(c *spec.Cluster, volumes []corev1.Volume) string {
	if Of(c).MountsUpstreams || slices.ContainsFunc(volumes, survey.IsUpstreamVolume) && !Of(c).EveryNode {
		return upstreamFile(c.Paths)
	}
	return ""
}

// installCoreDNS returns the step that keeps CoreDNS's objects in the cluster.
func installCoreDNS(c *spec.Cluster, api *kube.API) engine.Step {
	var all steps.Group
	for _, server := range Of(c).Servers {
		all = append(all, installServer(c, api, server))
	}
	if len(all) == 1 {
		all = append(all, removeSecondary(c, api))
	}
	return all
}

func installServer(c *spec.Cluster, api *kube.API, server Server) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) (changes []engine.Change, _ error) {
		var budgets []string
		var asking errgroup.Group
		asking.Go(func() (err error) {
			budgets, err = api.BudgetsOf(ctx, c.Release.PolicyAPI, server.App)
			return err
		})
		asking.Go(func() error { return checkServiceName(ctx, api, server) })
		name := server.Deployment()
		live, err := api.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
		if err := errors.Join(kube.IgnoreNotFound(err), asking.Wait()); err != nil {
			return nil, kube.Pending(err)
		}
		if live.Spec.Selector != nil && live.Spec.Selector.MatchLabels["k8s-app"] != server.App {
			return nil, fmt.Errorf("the Deployment %s, which this run could not see when it began, selects other pods; run the command again", name)
		}
		edit := keep(c, Of(c).Pods)
		if Of(c).Replicas == 0 {
			changes, edit = releaseReplicas(api, live), afterRelease(edit)
		}
		hasOwn := slices.Contains(budgets, name)
		wanted := manifest(c, server, mountedUpstreams(c, live.Spec.Template.Spec.Volumes), len(budgets) == 0 || hasOwn)
		objects := steps.Group{api.EditedObjects(wanted, edit, addons.PatchesOf(c, name)...)}
		if hasOwn && Of(c).MaxUnavailable == "" {
			objects = append(objects, api.Absent(reference(c.Release.PolicyAPI, "PodDisruptionBudget", name)))
		}
		more, err := objects.Plan(ctx, host)
		return append(changes, more...), err
	})
}

// afterRelease returns edit for a plan that follows releaseReplicas, and so must see the Deployment as that leaves it.
func afterRelease(edit kube.Edit) kube.Edit {
	return func(want, live *unstructured.Unstructured) error {
		annotations := live.GetAnnotations()
		if record := withoutReplicas(annotations); record != "" {
			annotations[corev1.LastAppliedConfigAnnotation] = record
			live.SetAnnotations(annotations)
		}
		return edit(want, live)
	}
}

// checkServiceName refuses to rename the server's Service. The old one has the address, and the cluster has no DNS while neither does.
func checkServiceName(ctx context.Context, api *kube.API, server Server) error {
	services := api.CoreV1().Services(metav1.NamespaceSystem)
	if _, err := services.Get(ctx, server.Service, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return err
	}
	list, err := services.List(ctx, metav1.ListOptions{})
	if err != nil {
		return kube.IgnoreNotFound(err)
	}
	for _, other := range list.Items {
		if ip, _ := netip.ParseAddr(other.Spec.ClusterIP); ip == server.IP {
			return fmt.Errorf("the Service %s cannot have %s while the Service %s does; set coredns_svc_name to keep that one, or delete it",
				server.Service, server.IP, other.Name)
		}
	}
	return nil
}

// removeSecondary returns the step that deletes a second CoreDNS of spray's. Every pod that knows its address asks the first one first.
func removeSecondary(c *spec.Cluster, api *kube.API) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		const name = "coredns" + secondary
		live, err := api.AppsV1().Deployments(metav1.NamespaceSystem).Get(ctx, name, metav1.GetOptions{})
		if err != nil || !isOwn(live) {
			return nil, kube.Pending(kube.IgnoreNotFound(err))
		}
		return api.Absent(slices.Concat(
			reference("apps/v1", "Deployment", name), reference("v1", "Service", Of(c).Servers[0].Service+secondary),
			reference(c.Release.PolicyAPI, "PodDisruptionBudget", name),
			reference("v1", "ConfigMap", autoscalerName+secondary), reference("apps/v1", "Deployment", autoscalerName+secondary),
		)).Plan(ctx, host)
	})
}

func isOwn(d *appsv1.Deployment) bool {
	return metav1.HasAnnotation(d.Spec.Template.ObjectMeta, layout.InputsMark)
}

// reference returns a manifest that only names an object. All but those of RBAC are in kube-system.
func reference(apiVersion, kind, name string) []byte {
	return fmt.Appendf(nil, "---\napiVersion: %s\nkind: %s\nmetadata: {name: %q, namespace: %q}\n", apiVersion, kind, name, vars.If(apiVersion == rbacAPI, "", metav1.NamespaceSystem))
}

// coreDNSRolledOut returns the step that waits until no CoreDNS pod is left from older settings.
func coreDNSRolledOut(c *spec.Cluster, api *kube.API) engine.Step {
	var all steps.Group
	for _, server := range Of(c).Servers {
		all = append(all, api.DeploymentRolledOut(server.Deployment(), server.App, spec.RolloutTimeout(c)))
	}
	return all
}
