package catalog

import (
	"cmp"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

const cinderDriver = "cinder.csi.openstack.org"

var (
	classesOn      = declare(vars.Boolean, "persistent_volumes_enabled", "false", "Create the StorageClasses of `storage_classes` for Cinder's driver.")
	storageClasses = declare(vars.ListOf("a list of {name, is_default, parameters}", cinderStorageClass), "storage_classes",
		"[{name: cinder-csi, parameters: {availability: nova}}]", "Cinder's StorageClasses; see [storage](storage.md#cinder). They need `persistent_volumes_enabled`.")
	expandVolumes = declare(vars.Boolean, "expand_persistent_volumes", "false", "Let the volumes of Cinder's StorageClasses grow.")
	cinderZones   = declare(vars.Words, "cinder_topology_zones", "", "With `cinder_topology`, the only availability zones in which Cinder's StorageClasses make volumes.")

	snapshotClasses = declare(vars.ListOf("a list of {name, is_default, force_create, deletionPolicy}", cinderSnapshotClass), "snapshot_classes",
		"[{name: cinder-csi-snapshot, force_create: true}]", "Cinder's VolumeSnapshotClasses.")

	cinderStorageClass = vars.RecordOf("{name, is_default, parameters, reclaim_policy, mount_options, volume_binding_mode, allow_volume_expansion}", func(rec *vars.Record) storagev1.StorageClass {
		vars.Take(rec, "provisioner", vars.Word)                  // from the days of the in-tree driver; Kubespray too passes over it
		vars.Take(rec, "expand_persistent_volumes", vars.Boolean) // only UpCloud's classes have it, in a variable of the same name
		binding := cmp.Or(vars.Take(rec, "volume_binding_mode", vars.OneOf("Immediate", "WaitForFirstConsumer")), "WaitForFirstConsumer")
		return storagev1.StorageClass{
			ObjectMeta: classMeta(rec, "storageclass.kubernetes.io"), Provisioner: cinderDriver, Parameters: vars.Take(rec, "parameters", textMap),
			ReclaimPolicy: reclaiming(vars.Take(rec, "reclaim_policy", reclaimPolicies)), MountOptions: vars.Take(rec, "mount_options", vars.Words),
			VolumeBindingMode: new(storagev1.VolumeBindingMode(binding)), AllowVolumeExpansion: vars.Optional(rec, "allow_volume_expansion", vars.Boolean),
		}
	})
	cinderSnapshotClass = vars.RecordOf("{name, is_default, force_create, deletionPolicy}", func(rec *vars.Record) snapshotClass {
		return snapshotClass{
			classMeta(rec, "snapshot.storage.kubernetes.io"), cinderDriver, cmp.Or(vars.Take(rec, "deletionPolicy", reclaimPolicies), "Delete"),
			map[string]string{"force-create": strconv.FormatBool(vars.Take(rec, "force_create", vars.Boolean))},
		}
	})
)

type snapshotClass struct {
	Metadata       metav1.ObjectMeta `json:"metadata"`
	Driver         string            `json:"driver"`
	DeletionPolicy string            `json:"deletionPolicy"`
	Parameters     map[string]string `json:"parameters"`
}

// classMeta reads a class's name, and whether it is the default of that group.
func classMeta(rec *vars.Record, group string) metav1.ObjectMeta {
	return metav1.ObjectMeta{
		Name:        vars.Need(rec, "name", vars.ObjectName),
		Annotations: map[string]string{group + "/is-default-class": strconv.FormatBool(vars.Take(rec, "is_default", vars.Boolean))},
	}
}

type cinderClasses struct {
	storage   []storagev1.StorageClass
	snapshots []snapshotClass
}

func readCinderClasses(r *spec.Reader) cinderClasses {
	classes := cinderClasses{snapshots: snapshotClasses.Get(r)}
	if !classesOn.Get(r) {
		return classes
	}
	expand, zones := expandVolumes.Get(r), cinderZones.Get(r)
	for _, class := range storageClasses.Get(r) {
		if class.AllowVolumeExpansion = cmp.Or(class.AllowVolumeExpansion, &expand); zones != nil && cinderTopology.Get(r) {
			class.AllowedTopologies = []corev1.TopologySelectorTerm{
				{MatchLabelExpressions: []corev1.TopologySelectorLabelRequirement{{Key: "topology." + cinderDriver + "/zone", Values: zones}}},
			}
		}
		classes.storage = append(classes.storage, class)
	}
	return classes
}

func (classes cinderClasses) addTo(o *addon.Objects) {
	for _, class := range classes.storage {
		putStorageClass(o, class.Name, class)
	}
	for _, class := range classes.snapshots {
		addon.Put(o, addon.Ref{APIVersion: "snapshot.storage.k8s.io/v1", Kind: "VolumeSnapshotClass", Name: class.Metadata.Name}, class)
	}
}

func warnOfClassesWithoutDriver(r *spec.Reader) {
	if classesOn.Get(r) {
		r.Warn("makes StorageClasses only for Cinder's driver, which is off", "set cinder_csi_enabled, or list the StorageClasses in addon_manifests", classesOn)
	}
}
