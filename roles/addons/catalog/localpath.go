package catalog

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

// LocalPath is the local path provisioner.
var LocalPath = addons.Builtin{Publication: localPathFiles, On: localPathOn.Get, Describe: localPathProvisioner}

var (
	localPathOn = declare(vars.Boolean, "local_path_provisioner_enabled", "false",
		"Install local-path storage, which makes volumes of directories on the nodes.")
	localPathFiles = addons.Publish("local-path-provisioner", "local_path_provisioner", spec.RawGitHubURL, addons.Fits{18: "0.0.37"},
		"rancher/local-path-provisioner/%s/deploy/local-path-storage.yaml")
	localPathImage  = addons.DeclareImage("local_path_provisioner", spec.DockerRepo, "rancher/local-path-provisioner")
	localPathHelper = addons.DeclareImage("local_path_provisioner_helper", spec.DockerRepo, "library/busybox")

	localPathNamespace = declare(vars.NamespaceName, "local_path_provisioner_namespace", "local-path-storage",
		"The namespace of the local path provisioner.")
	localPathClass = declare(vars.ObjectName, "local_path_provisioner_storage_class", "local-path",
		"The name of the local path provisioner's StorageClass.")
	localPathDefault = declare(vars.Boolean, "local_path_provisioner_is_default_storageclass", "true",
		"Use local-path storage for claims that name no class.")
	localPathReclaim = declare(reclaimPolicies, "local_path_provisioner_reclaim_policy", "Delete",
		"What becomes of a new local-path volume when its claim is deleted.")
	localPathDebug     = declare(vars.Boolean, "local_path_provisioner_debug", "false", "Turn on the local path provisioner's debug log.")
	localPathResources = declare(vars.KubernetesType[corev1.ResourceRequirements]("a container's resources"), "local_path_provisioner_resources", "",
		"The `resources` of the local path provisioner's container.")
)

func localPathProvisioner(r *spec.Reader, _ *spec.Cluster, v release.Version) (addon.Addon, bool) {
	const name, config = "local-path-provisioner", "local-path-config"
	image, helper, debug := localPathImage.Get(r, v.String()), localPathHelper.Get(r, "1.37.0"), localPathDebug.Get(r)
	namespace, class, isDefault, reclaim := localPathNamespace.Get(r), localPathClass.Get(r), localPathDefault.Get(r), localPathReclaim.Get(r)
	resources, sized := localPathResources.Lookup(r)
	paths := fmt.Sprintf(`{"nodePathMap": [{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": [%s]}]}`, vars.ValueOf(spec.LocalPathRoot.Get(r)).JSON)

	return addon.Addon{Signs: []string{name}, Images: []string{helper}, RollOnConfig: true, Adjust: func(o *addon.Objects) {
		o.Move("local-path-storage", namespace)
		o.Container(name, name, func(c *corev1.Container) {
			c.Image, c.Command = image, slices.DeleteFunc(c.Command, func(arg string) bool { return arg == "--debug" && !debug })
			c.Resources = vars.If(sized, resources, c.Resources)
		})

		var pod corev1.Pod
		o.Fail(yaml.Unmarshal([]byte(o.Text("ConfigMap", config, "data", "helperPod.yaml")), &pod))
		for i := range pod.Spec.Containers {
			pod.Spec.Containers[i].Image = helper
		}
		helperPod, err := yaml.Marshal(pod)
		o.Fail(err)
		addon.Set(o, "ConfigMap", config, string(helperPod), "data", "helperPod.yaml")
		addon.Set(o, "ConfigMap", config, paths, "data", "config.json")

		addon.Set(o, "StorageClass", "local-path", reclaim, "reclaimPolicy")
		addon.Set(o, "StorageClass", "local-path", strconv.FormatBool(isDefault), "metadata", "annotations", "storageclass.kubernetes.io/is-default-class")
		addon.Set(o, "StorageClass", "local-path", class, "metadata", "name")
	}}, true
}
