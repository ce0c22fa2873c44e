package spec

import (
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
)

var (
	localPathOn    = declare(addonVars, boolean, "local_path_provisioner_enabled", "false", "Install local-path storage, which makes volumes of directories on the nodes.")
	localPathFiles = publish("local-path-provisioner", "local_path_provisioner", rawGitHubURL, []fit{{18, "0.0.37"}},
		"rancher/local-path-provisioner/%s/deploy/local-path-storage.yaml")
	localPathImage  = declareImage("local_path_provisioner", dockerRepo, "rancher/local-path-provisioner")
	localPathHelper = declareImage("local_path_provisioner_helper", dockerRepo, "library/busybox")

	localPathNamespace = declare(addonVars, namespaceName, "local_path_provisioner_namespace", "local-path-storage", "Where it runs.")
	localPathClass     = declare(addonVars, objectName, "local_path_provisioner_storage_class", "local-path", "The StorageClass's name.")
	localPathDefault   = declare(addonVars, boolean, "local_path_provisioner_is_default_storageclass", "true", "Give it to claims that name no class.")
	localPathReclaim   = declare(addonVars, oneOf("Delete", "Retain"), "local_path_provisioner_reclaim_policy", "Delete", "What becomes of a new volume when its claim is deleted.")
	localPathRoot      = declare(addonVars, absolutePath, "local_path_provisioner_claim_root", "/opt/local-path-provisioner", "Where the volumes lie. `spray reset` leaves them.")
	localPathDebug     = declare(addonVars, boolean, "local_path_provisioner_debug", "false", "Log more.")
)

func (r *reader) localPathProvisioner(_ *Cluster, v release.Version) (addon.Addon, bool) {
	const name, config = "local-path-provisioner", "local-path-config"
	image, helper, debug := localPathImage.get(r, v.String()), localPathHelper.get(r, "1.37.0"), localPathDebug.get(r)
	namespace, class, isDefault, reclaim := localPathNamespace.get(r), localPathClass.get(r), localPathDefault.get(r), localPathReclaim.get(r)
	paths := fmt.Sprintf(`{"nodePathMap": [{"node": "DEFAULT_PATH_FOR_NON_LISTED_NODES", "paths": [%s]}]}`, valueOf(localPathRoot.get(r)).json)

	return addon.Addon{Signs: []string{name}, Images: []string{helper}, RollOnConfig: true, Adjust: func(o *addon.Objects) {
		o.Move("local-path-storage", namespace)
		o.Container(name, name, func(c *corev1.Container) {
			c.Image, c.Command = image, slices.DeleteFunc(c.Command, func(arg string) bool { return arg == "--debug" && !debug })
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
