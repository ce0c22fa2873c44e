package dns

import (
	"encoding/json"
	"math"
	"slices"
	"strconv"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Autoscaler holds the settings of the program that sets the number of CoreDNS pods from the cluster's size.
type Autoscaler struct {
	Image string
	// Pinned says that the inventory names the image or its tag.
	Pinned bool
	Pods   Pods
	// Parameters are those of its linear mode. Given names those that the inventory sets.
	Parameters map[string]json.RawMessage
	Given      []string
}

var share = vars.ScalarOf("a number", func(s string) (float64, bool) {
	n, err := strconv.ParseFloat(s, 64)
	return n, err == nil && n >= 0 && !math.IsInf(n, 0)
})

var (
	autoscalerOn = vars.Declare(spec.NetworkVars, vars.Boolean, "enable_dns_autoscaler", "false",
		"Runs an autoscaler that sets the number of CoreDNS pods from the cluster's size; false deletes it. "+
			"Unset, a cluster that has one keeps it, and any of its settings turns it on.")
	nodesPerReplica = vars.Declare(spec.NetworkVars, share, "dns_nodes_per_replica", "16", "The DNS autoscaler runs a CoreDNS pod for each so many nodes.")
	coresPerReplica = vars.Declare(spec.NetworkVars, share, "dns_cores_per_replica", "256", "The DNS autoscaler runs a CoreDNS pod for each so many cores.")
	noSinglePod     = vars.Declare(spec.NetworkVars, vars.Boolean, "dns_prevent_single_point_failure", "",
		"Has the DNS autoscaler run two CoreDNS pods as soon as there are two nodes. The default is true if `dns_min_replicas` is above 1.")
	autoscalerRepo = vars.Declare(spec.NetworkVars, vars.ImageName, "dnsautoscaler_image_repo", "",
		"The repository of the DNS autoscaler's image. The default is `cpa/cluster-proportional-autoscaler` under `kube_image_repo`.")
	autoscalerVersion = vars.Declare(spec.NetworkVars, vars.Version, "dnsautoscaler_version", "1.8.8", "The version of the DNS autoscaler.")
	autoscalerTag     = vars.Declare(spec.NetworkVars, vars.ImageTag, "dnsautoscaler_image_tag", "", "The tag of the DNS autoscaler's image. The default follows `dnsautoscaler_version`.")
)

// readAutoscaler returns the autoscaler that spray is to keep, or nil. One of which the inventory says nothing stays as it is.
func readAutoscaler(r *spec.Reader, c *spec.Cluster) *Autoscaler {
	version := autoscalerVersion.Get(r)
	tag := vars.If(version.Before(release.Version{Major: 1, Minor: 8, Patch: 7}), "", "v") + version.Bare() // as its publisher has it
	a := &Autoscaler{
		Image:      autoscalerRepo.Or(r, spec.KubeRepo.Get(r)+"/cpa/cluster-proportional-autoscaler") + ":" + autoscalerTag.Or(r, tag),
		Pinned:     slices.ContainsFunc([]vars.Var{autoscalerRepo, autoscalerVersion, autoscalerTag}, r.IsSet),
		Pods:       autoscalerPods.read(r),
		Parameters: map[string]json.RawMessage{},
	}
	put := func(name string, value vars.Value, by ...vars.Var) {
		if a.Parameters[name] = value.JSON; slices.ContainsFunc(by, r.IsSet) {
			a.Given = append(a.Given, name)
		}
	}
	least, nodes, cores := dnsReplicas.Or(r, min(dnsReplicas.Preset, len(c.Nodes()))), nodesPerReplica.Get(r), coresPerReplica.Get(r)
	put("min", vars.ValueOf(least), dnsReplicas)
	put("nodesPerReplica", vars.ValueOf(nodes), nodesPerReplica)
	put("coresPerReplica", vars.ValueOf(cores), coresPerReplica)
	put("preventSinglePointFailure", vars.ValueOf(noSinglePod.Or(r, least > 1)), noSinglePod, dnsReplicas)

	tuned := a.Pods.given() || slices.ContainsFunc([]vars.Var{nodesPerReplica, coresPerReplica, noSinglePod}, r.IsSet)
	if !autoscalerOn.Or(r, tuned || r.LiveNetwork().Autoscaled && (a.Pinned || r.IsSet(dnsReplicas))) {
		return nil
	}
	if nodes == 0 && cores == 0 {
		r.Refuse("leaves the autoscaler nothing to count", "keep dns_nodes_per_replica or dns_cores_per_replica above 0", nodesPerReplica, coresPerReplica)
	}
	return a
}
