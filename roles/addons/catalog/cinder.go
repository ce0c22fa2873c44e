package catalog

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

// Cinder is the storage driver for OpenStack's volumes.
var Cinder = addons.Builtin{Publication: cinderFiles, On: cinderOn.Get, Describe: cinder, Off: warnOfClassesWithoutDriver}

const (
	cinderDir                     = "kubernetes/cloud-provider-openstack/%s/manifests/cinder-csi-plugin/"
	cinderController, cinderNodes = "csi-cinder-controllerplugin", "csi-cinder-nodeplugin"
	cinderPlugin                  = "cinder-csi-plugin"
)

var (
	cinderOn    = declare(vars.Boolean, "cinder_csi_enabled", "false", "Install the CSI driver for OpenStack's volumes, and the snapshot controller.")
	cinderFiles = addons.Publish("cinder-csi", "cinder_csi_plugin", spec.RawGitHubURL, openStackFits(nil),
		cinderDir+"cinder-csi-controllerplugin-rbac.yaml", cinderDir+"cinder-csi-controllerplugin.yaml",
		cinderDir+"cinder-csi-nodeplugin-rbac.yaml", cinderDir+"cinder-csi-nodeplugin.yaml", cinderDir+"csi-cinder-driver.yaml")
	cinderImage = addons.DeclareImage("cinder_csi_plugin", spec.KubeRepo, "provider-os/"+cinderPlugin)
	cinderArgs  = declare(flagMap, "cinder_csi_plugin_extra_args", "", "Further flags for the driver in Cinder's controller pod.").OnCommandLine()

	cinderSidecars = []cinderSidecar{
		declareSidecar("attacher", "csi-attacher", "csi-attacher", "cinder_csi_attacher_extra_args"),
		declareSidecar("provisioner", "csi-provisioner", "csi-provisioner", "cinder_csi_provisioner_extra_args"),
		declareSidecar("snapshotter", "csi-snapshotter", "csi-snapshotter", "cinder_csi_snapshotter_extra_args"),
		declareSidecar("resizer", "csi-resizer", "csi-resizer", "cinder_csi_resizer_extra_args"),
		declareSidecar("livenessprobe", "livenessprobe", "liveness-probe", "cinder_liveness_probe_extra_args"),
	}
	cinderRegistrar = addons.DeclareImage("csi_node_driver_registrar", spec.KubeRepo, "sig-storage/csi-node-driver-registrar")

	cinderReplicas    = declare(vars.Count, "cinder_csi_controller_replicas", "1", "The number of Cinder's controller pods.")
	cinderTolerations = declare(vars.Tolerations, "cinder_tolerations", "", "The tolerations of Cinder's pod on each node. The default tolerates every taint.")
	cinderTopology    = declare(vars.Boolean, "cinder_topology", "false", "Make each Cinder volume in the availability zone of its pod's node, and keep its pods there.")

	cinderConf       = declareCloudFile("cinder_", "Cinder's `cloud.conf`", "Cinder's driver")
	cinderIgnoreZone = declare(vars.Boolean, "cinder_csi_ignore_volume_az", "{{ volume_cross_zone_attachment }}",
		"Let a Cinder volume attach to nodes in another availability zone than its own.")
	cinderRescan = declare(vars.Boolean, "cinder_csi_rescan_on_resize", "false", "Have Cinder's driver rescan a device before it grows its file system.")
)

func init() {
	vars.Ignored("cinder_blockstorage_version", "v3 auto", "Cinder's driver knows only v3", "set v3, which every supported OpenStack has")
}

// cinderSidecar holds the variables of one of the standard containers beside the driver.
type cinderSidecar struct {
	addons.Image
	image, container string
	tag              *vars.Variable[string]
	args             *vars.Variable[map[string]string]
}

func declareSidecar(key, image, container, args string) cinderSidecar {
	return cinderSidecar{addons.DeclareImage("csi_"+key, spec.KubeRepo, "sig-storage/"+image), image, container,
		declare(vars.ImageTag, "cinder_csi_"+key+"_image_tag", "", "The tag of `"+image+"` in Cinder's pods. It wins over `csi_"+key+"_image_tag`."),
		declare(flagMap, args, "", "Further flags for `"+container+"` in Cinder's controller pod.").OnCommandLine(),
	}
}

// cinderStorage returns the [BlockStorage] section of the driver's cloud.conf.
func cinderStorage(r *spec.Reader) string {
	section := "\n[BlockStorage]\nignore-volume-az=" + strconv.FormatBool(cinderIgnoreZone.Get(r)) + "\nrescan-on-resize=" + strconv.FormatBool(cinderRescan.Get(r)) + "\n"
	if limit, set := spec.VolumeAttachLimit.Read(r); set {
		section += "node-volume-attach-limit=" + string(limit.JSON) + "\n"
	}
	return section
}

func cinder(r *spec.Reader, c *spec.Cluster, v release.Version) (addon.Addon, bool) {
	// The publisher's name for it, cloud-config, may be that of another program's login.
	const secret = "cinder-csi-cloud-config"
	files, image := cinderConf.files(r, cinderStorage(r)), cinderImage.Get(r, v.String())
	if files == nil {
		r.Warn("needs a login for OpenStack, so this run neither installs nor changes Cinder's driver", "source your openrc, or set cinder_auth_url and the credentials", cinderOn)
	}
	replicas, tolerations, topology, classes := cinderReplicas.Get(r), cinderTolerations.Get(r), cinderTopology.Get(r), readCinderClasses(r)
	images := map[string]func(string) string{"csi-node-driver-registrar": addons.Retag(cinderRegistrar.Repo(r), cinderRegistrar.Tag.Get(r))}
	args := map[string]map[string]string{cinderPlugin: cinderArgs.Get(r)}
	for _, s := range cinderSidecars {
		images[s.image], args[s.container] = addons.Retag(s.Repo(r), cmp.Or(s.tag.Get(r), s.Tag.Get(r))), s.args.Get(r)
	}

	return addon.Addon{Namespace: "kube-system", RollOnConfig: true, After: []string{snapshotName}, Signs: []string{cinderPlugin}, Adjust: func(o *addon.Objects) {
		addon.Put(o, addon.Ref{APIVersion: "v1", Kind: "Secret", Namespace: "kube-system", Name: secret}, corev1.Secret{Data: files})
		o.Image(cinderPlugin, image)
		for published, retag := range images {
			o.Images(published, retag)
		}
		o.Pod(cinderController, mountSecret(secret))
		o.Pod(cinderNodes, mountSecret(secret))
		if tolerations != nil {
			o.Pod(cinderNodes, func(pod *corev1.PodSpec) { pod.Tolerations = tolerations })
		}
		o.Container(cinderController, cinderPlugin, func(plugin *corev1.Container) { addon.SetEnv(plugin, "CLUSTER_NAME", c.Name) })
		o.Container(cinderController, "csi-provisioner", func(c *corev1.Container) { addon.SetFlag(c, "feature-gates", "Topology="+strconv.FormatBool(topology)) })
		for _, container := range slices.Sorted(maps.Keys(args)) {
			if args[container] != nil {
				o.Container(cinderController, container, setFlags(args[container]))
			}
		}
		addon.Set(o, "Deployment", cinderController, replicas, "spec", "replicas")
		// Kubespray's copy has one of this name, and a pod with two budgets cannot be evicted.
		addon.Put(o, addon.Ref{APIVersion: "policy/v1", Kind: "PodDisruptionBudget", Namespace: "kube-system", Name: "cinder-csi-pdb"}, policyv1.PodDisruptionBudget{
			Spec: policyv1.PodDisruptionBudgetSpec{
				MinAvailable: new(intstr.FromInt32(vars.If[int32](replicas > 1, 1, 0))), Selector: &metav1.LabelSelector{MatchLabels: map[string]string{"app": cinderController}},
			},
		})
		classes.addTo(o)
	}}, files != nil
}
