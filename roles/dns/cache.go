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
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/graph"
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

// standbyName is that of the DaemonSet of the second cache on each node.
const standbyName = layout.CacheName + "-second"

// cacheData is what the manifest and the Corefile of the cache, or of its standby, are made from.
type cacheData struct {
	Cache
	UpstreamFile string // see mountedUpstreams
	Cluster      *spec.Cluster
	Blocks       []block
	Pod          podFields
	IsStandby    bool
	// Linger is how many seconds a pod still answers once it is told to stop, and Grace how many it has to stop.
	Linger, Grace                    int
	Name, Mark, Digest               string
	Corefile, StandbyCorefile, Hosts string
}

// block is one server of the cache's Corefile.
type block struct {
	Zone
	Forward    []string // the options of that plugin
	Additional Fragment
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
	for _, z := range append(slices.Clone(d.Zones), Zone{Names: d.Options.ownZones()}) {
		for _, name := range z.Names {
			if name = zoneName(name); !slices.Contains(served, name) && !strings.Contains(name, ":") {
				inner.Names, served = append(inner.Names, name), append(served, name)
			}
		}
	}
	outer := Zone{Names: []string{"."}, Servers: vars.If(len(d.Upstreams) > 0, d.Upstreams, []string{"/etc/resolv.conf"}), Cache: seconds}
	// On the way to the cluster's DNS a lost datagram costs seconds, and each takes an entry in conntrack.
	tcp := []string{"force_tcp"}
	return slices.Concat([]block{{Zone: domain, Forward: tcp}, {Zone: inner, Forward: tcp}}, own,
		[]block{{Zone: outer, Forward: d.Options.forwardLines(), Additional: d.Cache.Additional}})
}

// CacheManifest returns the objects of the cache on each node, without its standby, for a cluster that has none.
func CacheManifest(c *spec.Cluster) []byte {
	return renderCache(firstCache(c, mountedUpstreams(c, nil)))
}

func firstCache(c *spec.Cluster, upstreams string) cacheData {
	s := Of(c)
	d := cacheData{
		Cache: *s.Cache, UpstreamFile: upstreams, Cluster: c, Blocks: cacheBlocks(*s), Pod: s.Cache.Pods.fields(c),
		Grace: 5, Name: layout.CacheName, Mark: layout.InputsMark, Hosts: s.Options.Hosts,
	}
	// A cache that cannot load its new Corefile goes on with the old one, and fails only at its next start.
	// So the operator's own lines are tried by a rollout, which stops at the first pods.
	if own := slices.Concat(d.Additional.Lines(), s.Options.forwardLines()); len(own) > 0 || d.Hosts != "" {
		d.Digest = layout.Digest(fmt.Sprint(own, d.Hosts != ""))
	}
	if d.Corefile = string(renderCacheCorefile(d)); d.Standby != nil {
		d.StandbyCorefile = string(renderCacheCorefile(d.standby()))
	}
	return d
}

// standby returns the data of the second cache. It always has a digest, by which it is known to be spray's.
func (d cacheData) standby() cacheData {
	d.IsStandby, d.Name, d.App, d.Digest = true, standbyName, d.App+"-second", layout.Digest(d.Digest)
	d.HealthPort, d.MetricsPort, d.Linger, d.Grace = d.Standby.HealthPort, d.Standby.MetricsPort, d.Standby.Linger, d.Standby.Linger+d.Grace
	return d
}

// installCache returns the step that keeps the cache's objects in the cluster.
func installCache(c *spec.Cluster, api *kube.API) engine.Step {
	cache := Of(c).Cache
	fields := []kube.KeptField{kube.KeptItems("container.ports", "name")}
	if !cache.Pinned { // an old image takes fewer flags
		fields = append(fields, kube.KeptField{Path: "container.image"})
	}
	if cache.Standby != nil {
		fields = append(fields, keptCorefile(c, "Corefile-second"))
	} else if !cache.Pinned {
		fields = append(fields, kube.KeptField{Path: "container.args"})
	}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		live, err := api.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, layout.CacheName, metav1.GetOptions{})
		if kube.IgnoreNotFound(err) != nil {
			return nil, kube.Pending(err)
		}
		if err == nil {
			if err := checkCovered(ctx, c, api, live.Spec.Template.Spec.NodeSelector); err != nil {
				return nil, err
			}
		}
		volumes := live.Spec.Template.Spec.Volumes
		edit := func(want, live *unstructured.Unstructured) error {
			err := keep(c, cache.Pods, fields...)(want, live)
			if err != nil || want.GetKind() != "DaemonSet" || Of(c).Options.Hosts != "" && slices.ContainsFunc(volumes, hidesHosts) {
				return err
			}
			return keepRunningPods(want, live)
		}
		return api.EditedObjects(renderCache(firstCache(c, mountedUpstreams(c, volumes))), edit, addons.PatchesOf(c, layout.CacheName)...).Plan(ctx, host)
	})
}

// hidesHosts reports whether the volume has only some files of the cache's ConfigMap, and not the hosts file.
func hidesHosts(v corev1.Volume) bool {
	return v.ConfigMap != nil && v.ConfigMap.Name == layout.CacheName && len(v.ConfigMap.Items) > 0 &&
		!slices.ContainsFunc(v.ConfigMap.Items, func(item corev1.KeyToPath) bool { return item.Key == "hosts" })
}

// checkCovered refuses a node selector that would take the cache away from a node of the inventory, whose pods have no other resolver.
func checkCovered(ctx context.Context, c *spec.Cluster, api *kube.API, running map[string]string) error {
	wanted := labels.SelectorFromSet(Of(c).Cache.Pods.NodeSelector)
	if wanted.Matches(labels.Set(running)) {
		return nil
	}
	var left []string
	if err := kube.Each(ctx, api.CoreV1().Nodes().List, metav1.ListOptions{LabelSelector: labels.Set(running).String()}, func(node *corev1.Node) error {
		if !wanted.Matches(labels.Set(node.Labels)) && slices.ContainsFunc(c.Hosts, func(h *spec.Host) bool { return h.NodeName == node.Name }) {
			left = append(left, node.Name)
		}
		return nil
	}); err != nil {
		return kube.Pending(err)
	}
	if len(left) > 0 {
		return fmt.Errorf("nodelocaldns_ds_nodeselector would leave the pods of %s without DNS; give those nodes the labels first", prose.Some(left, 5))
	}
	return nil
}

// keepStandby returns the step that applies the second cache, or deletes one of spray's that is off.
// It follows the first one's rollout, so that a node always has one of the two.
func keepStandby(c *spec.Cluster, api *kube.API) engine.Step {
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		live, err := api.AppsV1().DaemonSets(metav1.NamespaceSystem).Get(ctx, standbyName, metav1.GetOptions{})
		switch cache := Of(c).Cache; {
		case kube.IgnoreNotFound(err) != nil:
			return nil, kube.Pending(err)
		case cache.Standby != nil:
			manifest := renderCache(firstCache(c, mountedUpstreams(c, live.Spec.Template.Spec.Volumes)).standby())
			return api.EditedObjects(manifest, keep(c, cache.Pods), addons.PatchesOf(c, standbyName)...).Plan(ctx, host)
		case metav1.HasAnnotation(live.Spec.Template.ObjectMeta, layout.InputsMark):
			return api.Absent(reference("apps/v1", "DaemonSet", standbyName)).Plan(ctx, host)
		}
		return nil, nil
	})
}

// applyCache returns the steps that bring the cache and then its standby up to date. With wait, each is followed by its rollout.
func applyCache(c *spec.Cluster, api *kube.API, wait bool) []engine.Step {
	rolledOut := func(name, app string) []engine.Step {
		return vars.If(wait, graph.WithSkipHint(api.DaemonSetRolledOut(name, app, spec.RolloutTimeout(c))), nil)
	}
	cache := Of(c).Cache
	all := slices.Concat(graph.Do(installCache(c, api)), rolledOut(layout.CacheName, cache.App), graph.Do(keepStandby(c, api)))
	if cache.Standby != nil {
		all = append(all, rolledOut(standbyName, cache.App+"-second")...)
	}
	return all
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
	digest := func(set *unstructured.Unstructured) string {
		value, _, _ := unstructured.NestedString(set.Object, "spec", "template", "metadata", "annotations", layout.InputsMark)
		return value
	}
	if len(running) == 0 || takenOver && digest(want) != digest(live) {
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
			if err := kube.IgnoreNotFound(api.AppsV1().DaemonSets(system).Delete(ctx, standbyName, metav1.DeleteOptions{})); err != nil {
				return err
			}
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
