package dns

import (
	"context"
	_ "embed"
	"fmt"
	"net/netip"
	"path"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/render"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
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
	upstreams
	Cluster  *spec.Cluster
	Blocks   []block
	Corefile string
}

// block is one server of the cache's Corefile.
type block struct {
	Zone
	// TCP is for the cluster's DNS: a lost datagram costs seconds, and each takes an entry in conntrack.
	TCP bool
}

func cacheBlocks(d Settings) []block {
	const seconds = 30
	inner := Zone{Names: []string{d.Domain, "in-addr.arpa", "ip6.arpa"}, Cache: seconds}
	for _, resolver := range d.Resolvers {
		inner.Servers = append(inner.Servers, resolver.String())
	}
	var own []block
	served := slices.Clone(inner.Names)
	for _, z := range d.Cache.Zones {
		own = append(own, block{Zone: z})
		for _, name := range z.Names {
			served = append(served, ZoneName(name))
		}
	}
	// Without this, pods would never get to CoreDNS's zones.
	for _, z := range d.Zones {
		for _, name := range z.Names {
			if name = ZoneName(name); !slices.Contains(served, name) && !strings.Contains(name, ":") {
				inner.Names = append(inner.Names, name)
			}
		}
	}
	outer := Zone{Names: []string{"."}, Servers: d.Upstreams, Cache: seconds}
	if len(outer.Servers) == 0 {
		outer.Servers = []string{"/etc/resolv.conf"}
	}
	domain, others := inner, inner
	domain.Names, others.Names = inner.Names[:1], inner.Names[1:]
	return slices.Concat([]block{{domain, true}, {others, true}}, own, []block{{Zone: outer}})
}

// CacheManifest returns the objects of the cache on each node, for a cluster that has none.
func CacheManifest(c *spec.Cluster) []byte { return cacheManifest(c, upstreamsOf(c, nil)) }

func cacheManifest(c *spec.Cluster, u upstreams) []byte {
	d := cacheData{Cache: *Of(c).Cache, upstreams: u, Cluster: c, Blocks: cacheBlocks(*Of(c))}
	for _, amount := range []*string{&d.CPU, &d.Memory, &d.MemoryLimit} {
		*amount = new(resource.MustParse(*amount)).String() // as the API gives it back
	}
	d.Corefile = string(renderCacheCorefile(d))
	return renderCache(d)
}

// CacheRolledOut returns the step that waits until no pod of the cache is left from older settings.
func CacheRolledOut(c *spec.Cluster, api *kube.API) engine.Step {
	return api.DaemonSetRolledOut(layout.CacheName, Of(c).Cache.App, spec.RolloutTimeout(c))
}

// CacheAnswers returns the step that waits until h's cache gives the cluster's names.
func CacheAnswers(c *spec.Cluster, api *kube.API, h *spec.Host) engine.Step {
	return answers(c, &kube.Pods{API: api, App: Of(c).Cache.App, Node: h.NodeName}, "the DNS cache", Of(c).Cache.IP)
}

// findUsers prints "kubelet" if that still gives the address to new pods, and the name of each pod that has no other.
const findUsers = `ip=%s
! grep -qswF "$ip" %s || echo kubelet
for f in $(grep -ls kubepods /proc/[0-9]*/cgroup); do
	etc=${f%%/*}/root/etc
	[ "$(grep -s '^nameserver' "$etc/resolv.conf")" != "nameserver $ip" ] || { cat "$etc/hostname" 2>/dev/null; echo; }
done | sort -u`

// RemoveCache returns the step that deletes the cache at ip once nothing asks it. A pod keeps the resolver that it
// started with, so that may take until they have all been replaced. hosts are all nodes, whether or not they were reached.
func RemoveCache(api *kube.API, ip netip.Addr, hosts map[string]*survey.Host) engine.Step {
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

func cacheUsers(ctx context.Context, ip netip.Addr, hosts map[string]*survey.Host) (users []string, _ error) {
	var g errgroup.Group
	g.SetLimit(32)
	found := make(chan []string, len(hosts))
	for name, h := range hosts {
		g.Go(func() error {
			if !h.Reachable() {
				found <- []string{"the pods of " + name + ", which this run has not seen"}
				return nil
			}
			out, err := h.Target.Query(ctx, engine.Sh(findUsers, ip.String(), path.Join(h.Paths.Config, "kubelet-config.yaml")))
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			names := strings.Fields(out)
			if len(names) == 0 && out != "" { // the file that names it is not there
				names = []string{"a pod"}
			}
			for i := range names {
				names[i] += " on " + name
			}
			found <- names
			return nil
		})
	}
	err := g.Wait()
	close(found)
	for names := range found {
		users = append(users, names...)
	}
	slices.Sort(users)
	return users, err
}
