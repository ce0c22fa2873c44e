package catalog

import (
	"cmp"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

// Snapshots is the controller of volume snapshots, with their CRDs.
var Snapshots = addons.Builtin{Publication: snapshotFiles, On: func(r vars.From) bool { return snapshotOn.Get(r) || cinderOn.Get(r) }, Describe: snapshotController}

const (
	snapshotName = "snapshot-controller"
	snapshotCRDs = "kubernetes-csi/external-snapshotter/%s/client/config/crd/snapshot.storage.k8s.io_"
	snapshotDir  = "kubernetes-csi/external-snapshotter/%s/deploy/kubernetes/snapshot-controller/"
)

var (
	snapshotOn = declare(vars.Boolean, "csi_snapshot_controller_enabled", "false",
		"Install the controller and the CRDs of volume snapshots. `cinder_csi_enabled` installs them too.")
	snapshotFiles = addons.Publish(snapshotName, "snapshot_controller", spec.RawGitHubURL, addons.Fits{25: "8.4.0", 20: "6.3.4"},
		snapshotCRDs+"volumesnapshotclasses.yaml", snapshotCRDs+"volumesnapshotcontents.yaml", snapshotCRDs+"volumesnapshots.yaml",
		snapshotDir+"rbac-snapshot-controller.yaml", snapshotDir+"setup-snapshot-controller.yaml")
	snapshotImage = addons.DeclareImage("snapshot_controller", spec.KubeRepo, "sig-storage/snapshot-controller")
	snapshotTags  = declare(vars.MapOf("a map of Kubernetes minor to tag", vars.Word, vars.ImageTag), "snapshot_controller_supported_versions", "",
		"The default tag of the snapshot controller's image, by Kubernetes minor such as `1.34`.")
	snapshotNamespace = declare(vars.NamespaceName, "snapshot_controller_namespace", "kube-system", "The namespace of the snapshot controller.")
	snapshotReplicas  = declare(vars.Count, "snapshot_controller_replicas", "1", "The number of the snapshot controller's pods.")
)

func snapshotController(r *spec.Reader, c *spec.Cluster, v release.Version) (addon.Addon, bool) {
	tags, minor := snapshotTags.Get(r), c.Release.Kubernetes.Line()
	image, namespace, replicas := snapshotImage.Get(r, cmp.Or(tags[minor], tags["v"+minor], v.String())), snapshotNamespace.Get(r), snapshotReplicas.Get(r)
	return addon.Addon{Namespace: namespace, Signs: []string{snapshotName}, Adjust: func(o *addon.Objects) {
		o.Move("kube-system", namespace)
		o.AddNamespace(namespace)
		o.Image(snapshotName, image)
		addon.Set(o, "Deployment", snapshotName, replicas, "spec", "replicas")
	}}, true
}
