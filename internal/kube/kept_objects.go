package kube

import (
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/layout"
)

// KeptMark is on an object that spray has taken over. It holds, as JSON, the fields that stay as the earlier installer had them.
const KeptMark = layout.MarkPrefix + "kept"

// KubesprayLabel is on each of Kubespray's DNS objects.
const KubesprayLabel = "addonmanager.kubernetes.io/mode"

// KeptField is a part of an object that a takeover leaves as it is.
type KeptField struct {
	// Path is dotted. "pod" stands for a workload's pod spec, and "container" for the first container in that.
	Path string
	// Reduce, if set, cuts the running value down to what wanted lacks, and Combine lays that over wanted.
	// Without them the running value replaces the wanted one.
	Reduce, Combine func(running, wanted any) any
}

// staleKeys are labels and annotations that belong to one installer or one moment, or that have a newer form.
var staleKeys = []string{layout.MarkPrefix, "kubectl.kubernetes.io/", "deployment.kubernetes.io/", "deprecated.daemonset.", "checksum/", "createdby",
	"beta.kubernetes.io/os", "scheduler.alpha.kubernetes.io/", "seccomp.security.alpha.kubernetes.io/", "kubeadm.kubernetes.io/"}

// KeptEntries returns the field that keeps those entries of a map whose keys spray does not set.
func KeptEntries(path string) KeptField {
	return KeptField{path,
		func(running, wanted any) any {
			entries, _ := running.(map[string]any)
			own, _ := wanted.(map[string]any)
			maps.DeleteFunc(entries, func(key string, _ any) bool {
				return own[key] != nil || slices.ContainsFunc(staleKeys, func(stale string) bool { return strings.HasPrefix(key, stale) })
			})
			return entries
		},
		func(kept, wanted any) any {
			entries, _ := kept.(map[string]any)
			own, _ := wanted.(map[string]any)
			all := map[string]any{}
			maps.Copy(all, entries)
			maps.Copy(all, own)
			return all
		}}
}

// KeptItems returns the field that keeps those items of a list that spray's list lacks. Items are compared by the field key, or
// whole if key is empty.
func KeptItems(path, key string) KeptField {
	identity := func(item any) any {
		if fields, ok := item.(map[string]any); ok && key != "" {
			return fields[key]
		}
		return item
	}
	return KeptField{path,
		func(running, wanted any) any {
			items, _ := running.([]any)
			own, _ := wanted.([]any)
			return slices.DeleteFunc(items, func(item any) bool {
				return slices.ContainsFunc(own, func(other any) bool { return reflect.DeepEqual(identity(item), identity(other)) })
			})
		},
		func(kept, wanted any) any {
			items, _ := kept.([]any)
			own, _ := wanted.([]any)
			return append(own, items...)
		}}
}

// KeptOfWorkloads returns the fields that say how a workload is labelled, where its pods run, and what they are given.
func KeptOfWorkloads() []KeptField {
	return []KeptField{
		KeptEntries("metadata.labels"), KeptEntries("metadata.annotations"),
		KeptEntries("spec.template.metadata.labels"), KeptEntries("spec.template.metadata.annotations"),
		KeptEntries("pod.nodeSelector"), KeptItems("pod.tolerations", ""), {Path: "pod.affinity"}, {Path: "pod.topologySpreadConstraints"},
		KeptItems("pod.imagePullSecrets", "name"), KeptItems("pod.volumes", "name"),
		KeptItems("container.volumeMounts", "mountPath"), KeptItems("container.env", "name"), {Path: "container.securityContext"},
	}
}

// KeepFields edits want so that it keeps those fields: as live has them if that is another installer's, and else as its mark has them.
func KeepFields(want, live *unstructured.Unstructured, foreign bool, fields ...KeptField) error {
	record, marked := live.GetAnnotations()[KeptMark]
	if !marked && !foreign {
		return nil
	}
	var recorded map[string]any
	if err := json.Unmarshal([]byte(record), &recorded); marked && err != nil {
		return fmt.Errorf("the annotation %s is damaged (%w); correct it, or set it to {} to get spray's defaults", KeptMark, err)
	}
	kept := map[string]json.RawMessage{}
	for _, f := range fields {
		value, wanted := recorded[f.Path], fieldAt(want, f.Path)
		if !marked {
			value = runtime.DeepCopyJSONValue(fieldAt(live, f.Path))
		}
		if value != nil && f.Reduce != nil {
			value = f.Reduce(value, wanted)
		}
		data, err := json.Marshal(value)
		if err != nil {
			return err
		}
		if own, _ := json.Marshal(wanted); slices.Contains([]string{"null", "{}", "[]", `""`, string(own)}, string(data)) {
			continue
		}
		// Read back as the API's client does, which tells whole numbers from others.
		kept[f.Path], value = data, nil
		if err := utiljson.Unmarshal(data, &value); err != nil {
			return err
		}
		if f.Combine != nil {
			value = f.Combine(value, wanted)
		}
		if parent, path := locate(want, f.Path); parent != nil {
			if err := unstructured.SetNestedField(parent, value, path...); err != nil {
				return err
			}
		}
	}
	data, err := json.Marshal(kept)
	if err != nil {
		return err
	}
	return unstructured.SetNestedField(want.Object, string(data), "metadata", "annotations", KeptMark)
}

// locate returns the map in which a KeptField's path begins, and the keys from there. The map is nil in an object without pods.
func locate(object *unstructured.Unstructured, path string) (map[string]any, []string) {
	keys := strings.SplitN(path, ".", 2)
	switch keys[0] {
	case "container":
		if containers := addon.Items(object, "spec", "template", "spec", "containers"); len(containers) > 0 {
			return containers[0], keys[1:]
		}
		return nil, nil
	case "pod":
		return object.Object, []string{"spec", "template", "spec", keys[1]}
	case "data": // a file's name has dots of its own
		return object.Object, keys
	}
	return object.Object, strings.Split(path, ".")
}

func fieldAt(object *unstructured.Unstructured, path string) any {
	parent, keys := locate(object, path)
	value, _, _ := unstructured.NestedFieldNoCopy(parent, keys...)
	return value
}
