package kube

import (
	"maps"
	"path"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/settings"
)

// content returns a copy of an object without its status and the server's records.
func content(object *unstructured.Unstructured) *unstructured.Unstructured {
	object = object.DeepCopy()
	delete(object.Object, "status")
	object.SetManagedFields(nil)
	object.SetResourceVersion("")
	object.SetGeneration(0)
	annotations := object.GetAnnotations()
	delete(annotations, corev1.LastAppliedConfigAnnotation)
	delete(annotations, secretsMark)
	delete(annotations, "deprecated.daemonset.template.generation")
	if len(annotations) == 0 {
		annotations = nil
	}
	object.SetAnnotations(annotations)
	return object
}

// rollsPods returns Disruptive for a change that replaces a workload's pods.
func rollsPods(before, after *unstructured.Unstructured) engine.Kind {
	old, _, _ := unstructured.NestedFieldNoCopy(before.Object, "spec", "template")
	now, _, _ := unstructured.NestedFieldNoCopy(after.Object, "spec", "template")
	strategy, _, _ := unstructured.NestedString(after.Object, "spec", "updateStrategy", "type")
	if reflect.DeepEqual(old, now) || strategy == "OnDelete" {
		return engine.Plain
	}
	return engine.Disruptive
}

// objectEffects describes what differs between two states of an object. A Secret's data and a definition's schema are left out.
func objectEffects(before, after *unstructured.Unstructured) []string {
	if kind := after.GetKind(); kind == "Secret" || kind == "CustomResourceDefinition" {
		return nil
	}
	return settings.Changes(after.GetKind()+" "+after.GetName(), objectSettings(before), objectSettings(after))
}

func objectSettings(object *unstructured.Unstructured) settings.Map {
	m := settings.From(object.Object)
	if fields, found, _ := unstructured.NestedMap(object.Object, "spec", "template", "spec"); found {
		var pod corev1.PodSpec
		if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &pod) == nil {
			m = m.Without("spec.template.spec.")
			m.Add("", settings.FromPod(pod))
		}
	}
	data, _, _ := unstructured.NestedStringMap(object.Object, "data")
	for key, text := range data {
		if parts := fileSettings(key, text); len(parts) > 0 {
			delete(m, "data."+key)
			m.Add("", parts)
		}
	}
	const template = "spec.template.metadata.annotations."
	return m.Without("metadata.annotations."+layout.MarkPrefix, template+layout.MarkPrefix, template+"checksum/", template+"createdby", "metadata.annotations.createdby")
}

// fileSettings reads a ConfigMap's file, if its format is known. kubeadm spells out every zero, which is left out here.
func fileSettings(name, text string) settings.Map {
	switch {
	case name == "Corefile":
		return settings.FromCorefile(text)
	case !slices.Contains([]string{".conf", ".yaml", ".yml", ".json"}, path.Ext(name)):
		return nil
	}
	m := settings.Map{}
	m.Add(name+" ", settings.FromYAML([]byte(text)).Without("contexts"))
	maps.DeleteFunc(m, func(_, value string) bool { return slices.Contains([]string{"0", "0s", "false"}, value) })
	return m
}

// SortedYAML returns a document with its keys in order and in one style, so that a diff shows only values.
func SortedYAML(content []byte) []byte {
	data, err := yaml.YAMLToJSON(content)
	if err == nil {
		data, err = yaml.JSONToYAML(data)
	}
	if err != nil {
		return content
	}
	return data
}
