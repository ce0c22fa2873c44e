package addon

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	k8syaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

// Object is a Kubernetes object of any kind.
type Object = unstructured.Unstructured

// Ref names an object.
type Ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

// RefOf returns an object's name.
func RefOf(o *Object) Ref { return Ref{o.GetAPIVersion(), o.GetKind(), o.GetNamespace(), o.GetName()} }

// String returns the kind, namespace and name. It leaves out the API version, which changes while the object stays.
func (r Ref) String() string { return r.Kind + " " + path.Join(r.Namespace, r.Name) }

const definitionKind = "CustomResourceDefinition"

// HoldsData reports whether deleting such an object would take data with it. None is ever pruned.
func HoldsData(kind string) bool {
	return slices.Contains([]string{definitionKind, "Namespace", "Node", "PersistentVolume", "PersistentVolumeClaim", "VolumeSnapshot", "VolumeSnapshotContent"}, kind)
}

// IsPrerequisite reports whether other objects may need o before they can even be looked up.
func IsPrerequisite(o *Object) bool {
	return o.GetKind() == "Namespace" || o.GetKind() == definitionKind
}

// IsDefinition reports whether o is a CRD.
func IsDefinition(o *Object) bool { return o.GetKind() == definitionKind }

// Webhook reports whether o puts a pod between the API and its clients.
func Webhook(o *Object) bool { return strings.HasSuffix(o.GetKind(), "WebhookConfiguration") }

// Custom reports whether o's kind is not one of Kubernetes' own.
func Custom(o *Object) bool {
	return !IsPrerequisite(o) && o.GetKind() != "APIService" && !scheme.Scheme.IsGroupRegistered(o.GroupVersionKind().Group)
}

// Defines reports whether o is the definition of other's kind, and whether that kind lives in namespaces.
func Defines(o, other *Object) (defines, namespaced bool) {
	return o.GetKind() == definitionKind && text(o, "spec", "group") == other.GroupVersionKind().Group && text(o, "spec", "names", "kind") == other.GetKind(),
		text(o, "spec", "scope") != "Cluster"
}

func text(o *Object, path ...string) string {
	s, _, _ := unstructured.NestedString(o.Object, path...) // anything else reads as empty
	return s
}

// rank returns an object's place in the order of applying: what a pod reads, then the pod, then what calls it.
func rank(o *Object) int {
	switch {
	case IsPrerequisite(o):
		return 0
	case Custom(o):
		return 2
	case Webhook(o) || o.GetKind() == "APIService":
		return 4
	case o.GetKind() == "Job": // it often completes a webhook's configuration
		return 5
	case podPath(o) != nil:
		return 3
	}
	return 1
}

// podPath returns the path to the pod's spec, or nil for a kind that has none.
func podPath(o *Object) []string {
	switch kind := o.GetKind(); {
	case Custom(o):
	case kind == "Pod":
		return []string{"spec"}
	case kind == "CronJob":
		return []string{"spec", "jobTemplate", "spec", "template", "spec"}
	case slices.Contains([]string{"Deployment", "DaemonSet", "StatefulSet", "ReplicaSet", "ReplicationController", "Job"}, kind):
		return []string{"spec", "template", "spec"}
	}
	return nil
}

// containers returns the containers of o's pods, not copied.
func containers(o *Object) []map[string]any {
	pod := podPath(o)
	if pod == nil {
		return nil
	}
	return slices.Concat(Items(o, append(pod, "initContainers")...), Items(o, append(pod, "containers")...))
}

// Items returns the maps of one of o's lists, not copied.
func Items(o *Object, path ...string) (items []map[string]any) {
	field, _, _ := unstructured.NestedFieldNoCopy(o.Object, path...)
	list, _ := field.([]any)
	for _, item := range list {
		if item, ok := item.(map[string]any); ok {
			items = append(items, item)
		}
	}
	return items
}

// Images returns the images of the objects' pods.
func Images(objects ...*Object) (images []string) {
	for _, o := range objects {
		for _, c := range containers(o) {
			if image, ok := c["image"].(string); ok {
				images = append(images, image)
			}
		}
	}
	return images
}

// Parse reads a manifest in YAML or JSON. Its errors quote none of it, since it may hold secrets.
func Parse(manifest []byte) ([]*Object, error) {
	var objects []*Object
	documents := k8syaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(manifest)))
	for n := 1; ; n++ {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return objects, nil
		}
		if err == nil {
			document, err = yaml.YAMLToJSON(document)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", n, err)
		}
		o := &Object{}
		if json.Unmarshal(document, &o.Object) != nil {
			return nil, fmt.Errorf("document %d is not a Kubernetes object", n)
		}
		var found []*Object
		if o.IsList() && strings.HasSuffix(o.GetKind(), "List") {
			for _, item := range Items(o, "items") {
				found = append(found, &Object{Object: item})
			}
		} else if len(o.Object) > 0 {
			found = append(found, o)
		}
		for _, o := range found {
			if o.GetAPIVersion() == "" || o.GetKind() == "" || o.GetName() == "" {
				return nil, fmt.Errorf("document %d lacks apiVersion, kind or metadata.name", n)
			}
		}
		objects = append(objects, found...)
	}
}

// tidy takes out what an API server would not give back, or a controller fills in.
func tidy(o *Object) error {
	delete(o.Object, "status")
	for _, field := range []string{"creationTimestamp", "resourceVersion", "uid", "generation", "selfLink", "managedFields"} {
		unstructured.RemoveNestedField(o.Object, "metadata", field)
	}
	unstructured.RemoveNestedField(o.Object, "metadata", "annotations", "kubectl.kubernetes.io/last-applied-configuration")
	dropNulls(o.Object)
	if o.GetKind() == "ClusterRole" && o.Object["aggregationRule"] != nil {
		delete(o.Object, "rules")
	}
	if plain, ok := o.Object["stringData"].(map[string]any); ok && o.GetKind() == "Secret" {
		delete(o.Object, "stringData")
		for key, value := range plain {
			s, isText := value.(string)
			if !isText || unstructured.SetNestedField(o.Object, base64.StdEncoding.EncodeToString([]byte(s)), "data", key) != nil {
				return fmt.Errorf("%s: the value of %s is not text; quote it", RefOf(o), key)
			}
		}
	}
	return nil
}

func dropNulls(value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			if field == nil {
				delete(value, key)
			}
			dropNulls(field)
		}
	case []any:
		for _, item := range value {
			dropNulls(item)
		}
	}
}
