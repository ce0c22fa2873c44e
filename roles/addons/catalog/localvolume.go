package catalog

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

// LocalVolumes is the local volume provisioner.
var LocalVolumes = addons.Builtin{Publication: localVolumeFiles, On: localVolumeOn.Get, Describe: localVolumeProvisioner}

const localVolume = "local_volume_provisioner"

var (
	localVolumeOn = declare(vars.Boolean, localVolume+"_enabled", "false",
		"Install the local volume provisioner, which makes a volume of each disk that is mounted under a directory of the nodes.")
	localVolumeFiles = addons.Publish("local-volume-provisioner", localVolume, spec.RawGitHubURL, addons.Fits{21: "2.8.0", 12: "2.6.0"},
		"kubernetes-sigs/sig-storage-local-static-provisioner/%s/helm/generated_examples/baremetal-default-storage.yaml")
	localVolumeImage = addons.DeclareImage(localVolume, spec.KubeRepo, "sig-storage/local-volume-provisioner")

	localVolumeNamespace = declare(vars.NamespaceName, localVolume+"_namespace", "kube-system", "The namespace of the local volume provisioner.")
	localVolumeClasses   = declare(vars.MapOf("a map of name to {host_dir, mount_dir, ...}", vars.ObjectName, localClasses), localVolume+"_storage_classes", "",
		"The local volume provisioner's StorageClasses; see [storage](storage.md#local-volumes). The default is the one that `"+localVolume+"_storage_class` names.")
	localVolumeClass = declare(vars.ObjectName, localVolume+"_storage_class", "local-storage",
		"The name of the local volume provisioner's StorageClass, unless `"+localVolume+"_storage_classes` is set.")
	localVolumeHostDir = declare(vars.AbsolutePath, localVolume+"_base_dir", "/mnt/disks",
		"The directory of the nodes in which the local volume provisioner finds disks, unless `"+localVolume+"_storage_classes` is set.")
	localVolumeMountDir = declare(vars.AbsolutePath, localVolume+"_mount_dir", "/mnt/disks", "The path at which the local volume provisioner's pod sees `"+localVolume+"_base_dir`.")
	localVolumeMode     = declare(directoryModes, localVolume+"_directory_mode", "0700", "The mode of a directory that spray makes for the local volume provisioner.")

	localVolumeLabels   = declare(vars.Words, localVolume+"_nodelabels", "", "The labels of a node that its local volumes get too.")
	localVolumeNameOnly = declare(vars.Boolean, localVolume+"_use_node_name_only", "false",
		"Have the local volume provisioner know its volumes by the node's name alone, so that they outlast a Node that is made again.")
	localVolumeTolerations = declare(vars.Tolerations, localVolume+"_tolerations", "", "The tolerations of the local volume provisioner's pods.")
	localVolumeLog         = declare(vars.Count, localVolume+"_log_level", "2", "The log level of the local volume provisioner.")
)

// directoryModes takes octal digits as text, and the number that YAML makes of them without quotes.
var directoryModes = vars.Kind[fs.FileMode]{Name: "a mode such as \"0700\"", Parse: func(v vars.Value) (fs.FileMode, error) {
	digits, base := string(v.JSON), 10
	if v.IsText() {
		digits, _ = v.Scalar()
		base = 8
	}
	mode, err := strconv.ParseUint(digits, base, 12)
	if err != nil || mode&0o700 != 0o700 { // 700 without its zero is 01274
		return 0, vars.Unfit(v, "a mode in quotes, such as \"0700\"")
	}
	return fs.FileMode(mode), nil
}}

// localClass is a StorageClass of local volumes.
type localClass struct {
	hostDir, mountDir, reclaim string
	// more are the provisioner's further settings, under its own names.
	more map[string]vars.Value
}

var localClasses = vars.RecordOf("{host_dir, mount_dir, volume_mode, fs_type, block_cleaner_command, name_pattern, access_mode, selector, reclaim_policy}", func(rec *vars.Record) localClass {
	class := localClass{hostDir: vars.Need(rec, "host_dir", vars.AbsolutePath), reclaim: vars.Take(rec, "reclaim_policy", reclaimPolicies), more: map[string]vars.Value{}}
	class.mountDir = cmp.Or(vars.Take(rec, "mount_dir", vars.AbsolutePath), class.hostDir)
	passOn(rec, class.more, "volume_mode", "volumeMode", vars.OneOf("Filesystem", "Block"))
	passOn(rec, class.more, "fs_type", "fsType", vars.Word)
	passOn(rec, class.more, "block_cleaner_command", "blockCleanerCommand", vars.Arguments)
	passOn(rec, class.more, "name_pattern", "namePattern", vars.Text)
	passOn(rec, class.more, "access_mode", "accessMode", accessModes)
	passOn(rec, class.more, "selector", "selector", vars.KubernetesType[[]corev1.NodeSelectorTerm]("a list of node selector terms"))
	return class
})

// passOn copies a key that the record has, in Kubespray's spelling or in the program's own.
func passOn[T any](rec *vars.Record, into map[string]vars.Value, key, own string, k vars.Kind[T]) {
	for _, spelling := range []string{own, key} {
		if value := vars.Optional(rec, spelling, k); value != nil {
			into[own] = vars.ValueOf(*value)
		}
	}
}

func readLocalClasses(r *spec.Reader) map[string]localClass {
	classes, by := localVolumeClasses.Get(r), localVolumeClasses.Decl()
	name, hostDir, mountDir := localVolumeClass.Get(r), localVolumeHostDir.Get(r), localVolumeMountDir.Get(r)
	if classes == nil {
		classes, by = map[string]localClass{name: {hostDir: hostDir, mountDir: mountDir, more: map[string]vars.Value{"fsType": vars.ValueOf("ext4")}}}, localVolumeHostDir.Decl()
	}
	mounted := map[string]string{}
	for _, name := range slices.Sorted(maps.Keys(classes)) {
		class := classes[name]
		if other, taken := mounted[class.mountDir]; taken && other != class.hostDir {
			r.Refuse(fmt.Sprintf("mounts both %s and %s at %s", other, class.hostDir, class.mountDir), "give each a mount_dir of its own", by)
		}
		mounted[class.mountDir] = class.hostDir
		r.CheckVolumes(class.hostDir, by)
	}
	return classes
}

// localVolumeConfig returns the files of the provisioner's ConfigMap.
func localVolumeConfig(r *spec.Reader, classes map[string]localClass) map[string]string {
	settings := map[string]map[string]vars.Value{}
	for name, class := range classes {
		settings[name] = map[string]vars.Value{"hostDir": vars.ValueOf(class.hostDir), "mountDir": vars.ValueOf(class.mountDir)}
		maps.Copy(settings[name], class.more)
	}
	files := map[string]string{"storageClassMap": string(r.YAML(vars.ValueOf(settings)))}
	if labels := localVolumeLabels.Get(r); labels != nil {
		files["nodeLabelsForPV"] = string(r.YAML(vars.ValueOf(labels)))
	}
	if localVolumeNameOnly.Get(r) {
		files["useNodeNameOnly"] = "true"
	}
	return files
}

func localVolumeProvisioner(r *spec.Reader, _ *spec.Cluster, v release.Version) (addon.Addon, bool) {
	const name = "local-volume-provisioner"
	classes, namespace, image := readLocalClasses(r), localVolumeNamespace.Get(r), localVolumeImage.Get(r, v.String())
	config, mode, log, tolerations := localVolumeConfig(r, classes), localVolumeMode.Get(r), localVolumeLog.Get(r), localVolumeTolerations.Get(r)
	if !v.IsZero() && !v.AtLeast(2, 4) {
		r.Warn("is older than 2.4, whose manifest has another form, so spray leaves the provisioner as it is", "remove it", localVolumeFiles.Version)
		return addon.Addon{}, false
	}
	a := addon.Addon{Namespace: namespace, Signs: []string{name}, RollOnConfig: true}
	var volumes []corev1.Volume
	var mounts []corev1.VolumeMount
	for _, key := range slices.Sorted(maps.Keys(classes)) {
		class, volume := classes[key], fmt.Sprint("disks-", len(volumes)+1)
		if slices.ContainsFunc(mounts, func(m corev1.VolumeMount) bool { return m.MountPath == class.mountDir }) {
			continue
		}
		a.HostDirs = append(a.HostDirs, addon.HostDir{Path: class.hostDir, Mode: mode})
		volumes = append(volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: class.hostDir}}})
		mounts = append(mounts, corev1.VolumeMount{Name: volume, MountPath: class.mountDir, MountPropagation: new(corev1.MountPropagationHostToContainer)})
	}
	a.Adjust = func(o *addon.Objects) {
		// The objects take Kubespray's names, so that adopting its copy doubles none.
		o.Rename("local-static-provisioner-config", name)
		o.Rename("local-static-provisioner-node-binding", name+"-system-node")
		o.Rename("local-static-provisioner", name)
		o.Each(func(object *addon.Object) bool {
			// The publisher has rendered them from a chart, but no release has them.
			unstructured.RemoveNestedField(object.Object, "metadata", "labels", "helm.sh/chart")
			unstructured.RemoveNestedField(object.Object, "metadata", "labels", "app.kubernetes.io/managed-by")
			unstructured.RemoveNestedField(object.Object, "spec", "template", "metadata", "annotations", "checksum/config")
			return object.GetKind() != "StorageClass" && !strings.HasSuffix(object.GetName(), "-win")
		})
		o.Move("default", namespace)
		o.AddNamespace(namespace)
		addon.Set(o, "ConfigMap", name, config, "data")
		for _, key := range slices.Sorted(maps.Keys(classes)) {
			putStorageClass(o, key, storagev1.StorageClass{
				Provisioner: "kubernetes.io/no-provisioner", VolumeBindingMode: new(storagev1.VolumeBindingWaitForFirstConsumer), ReclaimPolicy: reclaiming(classes[key].reclaim),
			})
		}
		const example = "local-storage"
		o.Pod(name, func(pod *corev1.PodSpec) {
			pod.Volumes = append(slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == example }), volumes...)
			pod.Tolerations, pod.PriorityClassName = tolerations, vars.If(namespace == "kube-system", "system-node-critical", "")
		})
		o.Container(name, "provisioner", func(c *corev1.Container) {
			c.Image, c.VolumeMounts = image, append(slices.DeleteFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == example }), mounts...)
			addon.SetEnv(c, "JOB_CONTAINER_IMAGE", image)
			addon.SetFlag(c, "v", strconv.Itoa(log))
		})
	}
	return a, true
}
