package dns

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"path"
	"reflect"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

var (
	//go:embed cache.yaml
	cacheText string
	//go:embed cache.Corefile
	cacheCorefileText string

	renderCache         = render.Template[cacheData](cacheText)
	renderCacheCorefile = render.Template[cacheData](cacheCorefileText)
)

type cacheData struct {
	Cache
	UpstreamFile string // see mountedUpstreams
	Cluster      *spec.Cluster
	Blocks       []block
	Corefile     string
}

// block is one server of the cache's Corefile.
type block struct {
	Zone
	// TCP is for the cluster's DNS: a lost datagram costs seconds, and each takes an entry in conntrack.
	TCP bool
}

// cacheBlocks returns the Corefile's servers: for the cluster's domain, for CoreDNS's other zones, for the cache's own, and for the rest.
func cacheBlocks(d Settings) []block {
	const seconds = 30
	domain := Zone{Names: []string{d.Domain}, Servers: texts(d.Resolvers), Cache: seconds}
	inner := Zone{Names: []string{"in-addr.arpa", "ip6.arpa"}, Servers: domain.Servers, Cache: seconds}
	var own []block
	served := slices.Concat(domain.Names, inner.Names)
	for _, z := range d.Cache.Zones {
		own = append(own, block{Zone: z})
		for _, name := range z.Names {
			served = append(served, zoneName(name))
		}
	}
	// Without this, pods would never get to CoreDNS's zones.
	for _, z := range d.Zones {
		for _, name := range z.Names {
			if name = zoneName(name); !slices.Contains(served, name) && !strings.Contains(name, ":") {
				inner.Names = append(inner.Names, name)
			}
		}
	}
	outer := Zone{Names: []string{"."}, Servers: vars.If(len(d.Upstreams) > 0, d.Upstreams, []string{"/etc/resolv.conf"}), Cache: seconds}
	return slices.Concat([]block{{domain, true}, {inner, true}}, own, []block{{Zone: outer}})
}

// CacheManifest returns the objects of the cache on each node, for a cluster that has none.
func CacheManifest(c *spec.Cluster) []byte { return cacheManifest(c, mountedUpstreams(c, nil)) }

func cacheManifest(c *spec.Cluster, upstreams string) []byte {
	d := cacheData{Cache: *Of(c).Cache, UpstreamFile: upstreams, Cluster: c, Blocks: cacheBlocks(*Of(c))}
	for _, amount := range []*string{&d.CPU, &d.Memory, &d.MemoryLimit} {
		*amount = new(resource.MustParse(*amount)).String() // as the API gives it back
	}
	d.Corefile = string(renderCacheCorefile(d))
	return renderCache(d)
}

// installCache returns the step that keeps the cache's objects in the cluster.
func installCache(c *spec.Cluster, api *kube.API) engine.Step {
	cache := Of(c).Cache
	fields := []kube.KeptField{kube.KeptItems("container.ports", "name")}
	if !cache.Sized {
		fields = append(fields, keptResources)
	}
	if !cache.Pinned { // an old image takes fewer flags
		fields = append(fields, kube.KeptField{Path: "container.image"}, kube.KeptField{Path: "container.args"})
	}
	edit := func(want, live *unstructured.Unstructured) error {
		if err := keep(c, fields...)(want, live); err != nil || want.GetKind() != "DaemonSet" {
			return err
		}
		return keepRunningPods(want, live)
	}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		live, err := api.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, layout.CacheName, metav1.GetOptions{})
		if kube.IgnoreNotFound(err) != nil {
			return nil, kube.Pending(err)
		}
		return api.EditedObjects(cacheManifest(c, mountedUpstreams(c, live.Spec.Template.Spec.Volumes)), edit, addons.PatchesOf(c, layout.CacheName)...).Plan(ctx, host)
	})
}

// keepRunningPods keeps a takeover from replacing the cache's pods, since each node would be without DNS for some
// seconds. They are replaced while their nodes are drained, or once the inventory changes what they run.
func keepRunningPods(want, live *unstructured.Unstructured) error {
	strategy, _, _ := unstructured.NestedString(live.Object, "spec", "updateStrategy", "type")
	_, takenOver := live.GetAnnotations()[kube.KeptMark]
	if strategy != string(appsv1.OnDeleteDaemonSetStrategyType) && (takenOver || live.GetLabels()[kube.KubesprayLabel] == "") {
		return nil
	}
	wanted, running := addon.Items(want, "spec", "template", "spec", "containers"), addon.Items(live, "spec", "template", "spec", "containers")
	if len(running) == 0 {
		return nil
	}
	for _, field := range []string{"image", "args", "resources"} {
		if !reflect.DeepEqual(wanted[0][field], running[0][field]) {
			return nil
		}
	}
	// The Corefile, which they reload, may name a new port for their probe or a new variable.
	before, after := settings.From(running[0]), settings.From(wanted[0])
	for _, name := range []string{"livenessProbe.httpGet.port", "env[NODE_IP].valueFrom.fieldRef.fieldPath"} {
		if after[name] != "" && after[name] != before[name] {
			return nil
		}
	}
	return unstructured.SetNestedField(want.Object, string(appsv1.OnDeleteDaemonSetStrategyType), "spec", "updateStrategy", "type")
}

// replaceOutdatedCache returns the step that replaces a drained node's cache pod, if keepRunningPods has left it outdated.
// first must show that the DaemonSet's controller is at work, or the node would be without DNS until it is.
func replaceOutdatedCache(c *spec.Cluster, api *kube.API, h *spec.Host, first engine.Step) engine.Step {
	pods := api.CoreV1().Pods(metav1.NamespaceSystem)
	outdated := func(ctx context.Context) (names []string, _ error) {
		set, err := api.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, layout.CacheName, metav1.GetOptions{})
		if err != nil || set.Spec.UpdateStrategy.Type != appsv1.OnDeleteDaemonSetStrategyType {
			return nil, kube.IgnoreNotFound(err)
		}
		list, err := pods.List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(set.Spec.Selector), FieldSelector: "spec.nodeName=" + h.NodeName})
		for _, pod := range list.Items {
			if pod.Labels["pod-template-generation"] != set.Annotations[appsv1.DeprecatedTemplateGeneration] {
				names = append(names, pod.Name)
			}
		}
		return names, err
	}
	replace := func(ctx context.Context, _ engine.Target) error {
		return engine.Await(ctx, "the new DNS cache", c.StartTimeout, func(ctx context.Context) error {
			names, err := outdated(ctx)
			if err != nil {
				return err
			}
			if len(names) == 0 { // an answer could still be the old process's
				return (&kube.Pods{API: api, App: Of(c).Cache.App, Node: h.NodeName}).Check(ctx)
			}
			return errors.Join(kube.IgnoreNotFound(pods.Delete(ctx, names[0], metav1.DeleteOptions{})), errors.New("the old one is stopping"))
		})
	}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if names, err := outdated(ctx); err != nil || len(names) == 0 {
			return nil, kube.Pending(err)
		}
		changes, err := first.Plan(ctx, host)
		return append(changes, engine.Change{Summary: "restart the DNS cache", Kind: engine.Disruptive, Apply: replace}), err
	})
}

// cacheRolledOut returns the step that waits until no pod of the cache is left from older settings.
func cacheRolledOut(c *spec.Cluster, api *kube.API) engine.Step {
	return api.DaemonSetRolledOut(layout.CacheName, Of(c).Cache.App, spec.RolloutTimeout(c))
}

// cacheAnswers returns the step that waits until h's cache gives the cluster's names.
func cacheAnswers(c *spec.Cluster, api *kube.API, h *spec.Host) engine.Step {
	return awaitAnswer(c, &kube.Pods{API: api, App: Of(c).Cache.App, Node: h.NodeName}, "the DNS cache", Of(c).Cache.IP)
}

// findUsers prints "kubelet" if that still gives the address to new pods, and the name of each pod that has no other.
const findUsers = `ip=%s
! grep -qswF "$ip" %s || echo kubelet
for f in $(grep -ls kubepods /proc/[0-9]*/cgroup); do
	etc=${f%%/*}/root/etc
	[ "$(grep -s '^nameserver' "$etc/resolv.conf")" != "nameserver $ip" ] || { cat "$etc/hostname" 2>/dev/null; echo; }
done | sort -u`

// removeCache returns the step that deletes the cache at ip once nothing asks it. A pod keeps the resolver that it
// started with, so that may take until they have all been replaced. hosts are all nodes, whether or not they were reached.
func removeCache(api *kube.API, ip netip.Addr, hosts map[string]*survey.Host) engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		const system = metav1.NamespaceSystem
		if _, err := api.AppsV1().DaemonSets(system).Get(ctx, layout.CacheName, metav1.GetOptions{}); err != nil {
			return nil, kube.Pending(kube.IgnoreNotFound(err))
		}
		if users, err := cacheUsers(ctx, ip, hosts); err != nil || len(users) > 0 {
			if err == nil {
				engine.Warn(ctx, "the DNS cache stays while these may ask it: "+prose.Some(users, 5)+
					"; once the kubelets have moved, restart such pods, and run `spray cluster` on all nodes")
			}
			return nil, err
		}
		// The DaemonSet goes last, since the next run knows the cache by it.
		return []engine.Change{{Summary: "delete the DNS cache", Apply: func(ctx context.Context, _ engine.Target) error {
			for _, remove := range []func(context.Context, string, metav1.DeleteOptions) error{
				api.CoreV1().ConfigMaps(system).Delete, api.CoreV1().ServiceAccounts(system).Delete, api.AppsV1().DaemonSets(system).Delete,
			} {
				if err := kube.IgnoreNotFound(remove(ctx, layout.CacheName, metav1.DeleteOptions{})); err != nil {
					return err
				}
			}
			return nil
		}}}, nil
	})
}

// cacheUsers names the kubelets and pods that may still ask the cache at ip.
func cacheUsers(ctx context.Context, ip netip.Addr, hosts map[string]*survey.Host) ([]string, error) {
	var group errgroup.Group
	group.SetLimit(32)
	found := make([][]string, len(hosts))
	for i, name := range slices.Collect(maps.Keys(hosts)) {
		h := hosts[name]
		group.Go(func() error {
			if !h.Reachable() {
				found[i] = []string{"the pods of " + name + ", which this run has not seen"}
				return nil
			}
			out, err := h.Target.Query(ctx, engine.Sh(findUsers, ip.String(), path.Join(h.Paths.Config, "kubelet-config.yaml")))
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			users := strings.Fields(out)
			if len(users) == 0 && out != "" { // the file that names it is not there
				users = []string{"a pod"}
			}
			for _, user := range users {
				found[i] = append(found[i], user+" on "+name)
			}
			return nil
		})
	}
	err := group.Wait()
	return slices.Sorted(slices.Values(slices.Concat(found...))), err
}
