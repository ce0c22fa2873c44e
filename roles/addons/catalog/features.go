package catalog

import (
	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

// NodeFeatures is node feature discovery, which labels the nodes by their hardware.
var NodeFeatures = addons.Builtin{Publication: nfdChart, On: nfdOn.Get, Describe: nodeFeatures}

const nfd = "node_feature_discovery"

var (
	nfdOn    = declare(vars.Boolean, nfd+"_enabled", "false", "Install node feature discovery, which labels each node by its hardware and kernel.")
	nfdChart = addons.Source{
		Name: "node-feature-discovery", Prefix: nfd, Fits: addons.Fits{30: "0.19.0", 24: "0.16.9"}, Chart: true,
		Base: spec.GitHubURL, Paths: []string{"kubernetes-sigs/node-feature-discovery/releases/download/%s/node-feature-discovery-chart-%b.tgz"},
	}.Publish()
	nfdImage = addons.DeclareImage(nfd, spec.KubeRepo, "nfd/node-feature-discovery")

	nfdNamespace = declare(vars.NamespaceName, nfd+"_namespace", "node-feature-discovery", "The namespace of node feature discovery.")
	nfdAPI       = declare(vars.Boolean, nfd+"_enable_nodefeature_api", "true",
		"Have node feature discovery's workers report through NodeFeature objects. Only versions before 0.17 have another way.")

	nfdMasters  = declare(vars.Count, nfd+"_master_replicas", "1", "The number of node feature discovery's master pods.")
	nfdInstance = declare(vars.Word, nfd+"_master_instance", "", "The name that tells this node feature discovery from another in the cluster.")
	nfdRules    = declare(vars.Boolean, nfd+"_master_crd_controller", "",
		"Have node feature discovery's master act on its custom resources. Only versions before 0.17 can do without.")
	nfdMasterConfig = declare(vars.AnyMap, nfd+"_master_config", "", "The content of node feature discovery's `nfd-master.conf`.")

	nfdWorkerConfig = declare(vars.AnyMap, nfd+"_worker_config", "", "The content of node feature discovery's `nfd-worker.conf`.")
	nfdTolerations  = declare(vars.Tolerations, nfd+"_worker_tolerations", "", "The tolerations of node feature discovery's workers.")
	nfdWorkerLogin  = declareNFDAccount("worker", "workers")

	nfdCollectors     = declare(vars.Count, nfd+"_gc_replicas", "1", "The number of node feature discovery's garbage collector pods.")
	nfdInterval       = declare(vars.Period, nfd+"_gc_interval", "1h", "How often node feature discovery deletes the objects of nodes that have gone.")
	nfdCollectorLogin = declareNFDAccount("gc", "garbage collector")
)

// nfdValues are the chart's values that the variables set.
type nfdValues struct {
	Image struct {
		Repository string `json:"repository"`
		Tag        string `json:"tag"`
	} `json:"image"`
	FeatureAPI *bool `json:"enableNodeFeatureApi,omitempty"`
	// Cleanup would take the labels off the nodes with the release, and with them every DaemonSet's pod that selects one.
	Cleanup bool    `json:"postDeleteCleanup"`
	Master  nfdPart `json:"master"`
	Worker  nfdPart `json:"worker"`
	GC      nfdPart `json:"gc"`
}

type nfdPart struct {
	Replicas    *int                  `json:"replicaCount,omitempty"`
	Enable      *bool                 `json:"enable,omitempty"`
	Instance    string                `json:"instance,omitempty"`
	Rules       *bool                 `json:"crdController,omitempty"`
	Interval    string                `json:"interval,omitempty"`
	Config      map[string]vars.Value `json:"config,omitempty"`
	Tolerations []corev1.Toleration   `json:"tolerations,omitempty"`
	Account     *nfdAccount           `json:"serviceAccount,omitempty"`
}

type nfdAccount struct {
	Name   string `json:"name"`
	Create bool   `json:"create"`
}

// declareNFDAccount declares the variables of one part's ServiceAccount, and returns their reader.
func declareNFDAccount(part, who string) func(vars.From) *nfdAccount {
	name := declare(vars.ObjectName, nfd+"_"+part+"_sa_name", "node-feature-discovery-"+part, "The ServiceAccount of node feature discovery's "+who+".")
	create := declare(vars.Boolean, nfd+"_"+part+"_sa_create", "true", "Create the ServiceAccount of node feature discovery's "+who+".")
	return func(r vars.From) *nfdAccount { return &nfdAccount{name.Get(r), create.Get(r)} }
}

func nodeFeatures(r *spec.Reader, _ *spec.Cluster, v release.Version) (addon.Addon, bool) {
	values := nfdValues{
		Master: nfdPart{Replicas: new(nfdMasters.Get(r)), Instance: nfdInstance.Get(r), Config: nfdMasterConfig.Get(r)},
		Worker: nfdPart{Config: nfdWorkerConfig.Get(r), Tolerations: nfdTolerations.Get(r), Account: nfdWorkerLogin(r)},
		GC:     nfdPart{Replicas: new(nfdCollectors.Get(r)), Interval: nfdInterval.Get(r), Account: nfdCollectorLogin(r)},
	}
	if *values.GC.Replicas == 0 { // the chart would take 0 for unset
		values.GC.Enable = new(false)
	}
	values.Image.Repository, values.Image.Tag = nfdImage.Repo(r), nfdImage.Tag.Or(r, v.String())
	for d, value := range map[*vars.Variable[bool]]**bool{nfdAPI: &values.FeatureAPI, nfdRules: &values.Master.Rules} {
		switch on, set := d.Lookup(r); {
		case set && !v.AtLeast(0, 17):
			*value = &on
		case set && !on:
			r.Warn("cannot be false from node feature discovery 0.17 on", "remove it, or set "+nfdChart.Version.Name+": 0.16.9", d)
		}
	}
	return addon.Addon{
		Namespace: nfdNamespace.Get(r), Signs: []string{"node-feature-discovery"}, Images: []string{nfdImage.Get(r, v.String())},
		Chart: &addon.Chart{Values: r.YAML(vars.ValueOf(values))},
	}, true
}
