package addon

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/yaml"
)

// Objects are an add-on's objects while they are adjusted. The first edit that fails, as when
// another version of the manifest lacks the object, fails the add-on.
type Objects struct {
	list []*Object
	err  error
}

// Fail records err, unless it is nil.
func (o *Objects) Fail(err error) { o.err = cmp.Or(o.err, err) }

func (o *Objects) put(objects []*Object) {
	for _, object := range objects {
		same := func(old *Object) bool {
			return old.GroupVersionKind().Group == object.GroupVersionKind().Group && RefOf(old).String() == RefOf(object).String()
		}
		o.list = append(slices.DeleteFunc(o.list, same), object)
	}
}

// Add adds the objects of a manifest. Each replaces one of the same kind, namespace and name.
func (o *Objects) Add(manifest []byte) {
	objects, err := Parse(manifest)
	o.Fail(err)
	o.put(objects)
}

// Put adds an object whose other fields are those of body.
func Put[T any](o *Objects, ref Ref, body T) {
	object := &Object{}
	o.Fail(convert(body, &object.Object))
	object.SetAPIVersion(ref.APIVersion)
	object.SetKind(ref.Kind)
	object.SetNamespace(ref.Namespace)
	object.SetName(ref.Name)
	o.put([]*Object{object})
}

func convert[From, To any](from From, to *To) error {
	data, err := json.Marshal(from)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, to)
}

func is(kind, name string) func(*Object) bool {
	return func(object *Object) bool { return object.GetKind() == kind && object.GetName() == name }
}

// Remove takes an object out, if it is there.
func (o *Objects) Remove(kind, name string) { o.list = slices.DeleteFunc(o.list, is(kind, name)) }

// Each edits every object, and keeps those for which edit returns true.
func (o *Objects) Each(edit func(*Object) (keep bool)) {
	o.list = slices.DeleteFunc(o.list, func(object *Object) bool { return !edit(object) })
}

// find returns the first object that matches. If none does, it fails the add-on and returns a blank one.
func (o *Objects) find(what string, match func(*Object) bool) *Object {
	if i := slices.IndexFunc(o.list, match); i >= 0 {
		return o.list[i]
	}
	o.Fail(fmt.Errorf("its manifest has no %s; use a version that spray knows", what))
	return &Object{Object: map[string]any{}}
}

// Text returns one field of an object, or nothing if that is not text.
func (o *Objects) Text(kind, name string, path ...string) string {
	return text(o.find(kind+" "+name, is(kind, name)), path...)
}

// Set sets one field of an object.
func Set[T any](o *Objects, kind, name string, value T, path ...string) {
	o.Fail(set(o.find(kind+" "+name, is(kind, name)), value, path))
}

func set[T any](object *Object, value T, path []string) error {
	var plain any
	if err := convert(value, &plain); err != nil {
		return err
	}
	if len(path) == 0 {
		object.Object, _ = plain.(map[string]any)
		return nil
	}
	dropNulls(object.Object) // `data:` with nothing after it is common
	return unstructured.SetNestedField(object.Object, plain, path...)
}

// Edit edits an object as its Go type.
func Edit[T any](o *Objects, kind, name string, edit func(*T)) {
	editAt(o, o.find(kind+" "+name, is(kind, name)), nil, edit)
}

func editAt[T any](o *Objects, object *Object, path []string, edit func(*T)) {
	var typed T
	field, _, _ := unstructured.NestedFieldNoCopy(object.Object, path...)
	if o.Fail(convert(field, &typed)); o.err == nil {
		edit(&typed)
		o.Fail(set(object, &typed, path))
	}
}

// Pod edits the pods of the Deployment, DaemonSet or other workload of that name.
func (o *Objects) Pod(workload string, edit func(*corev1.PodSpec)) {
	object := o.find("workload "+workload, func(object *Object) bool { return object.GetName() == workload && podPath(object) != nil })
	editAt(o, object, podPath(object), edit)
}

// Container edits one container or init container of a workload.
func (o *Objects) Container(workload, name string, edit func(*corev1.Container)) {
	o.Pod(workload, func(pod *corev1.PodSpec) {
		for _, list := range [][]corev1.Container{pod.Containers, pod.InitContainers} {
			if i := slices.IndexFunc(list, func(c corev1.Container) bool { return c.Name == name }); i >= 0 {
				edit(&list[i])
				return
			}
		}
		o.Fail(fmt.Errorf("its manifest has no container %s in %s; use a version that spray knows", name, workload))
	})
}

// Image sets the image of every container whose image's name has that ending.
func (o *Objects) Image(ending, image string) {
	o.Images(ending, func(string) string { return image })
}

// Images is like Image, but derives each new image from the published one.
func (o *Objects) Images(ending string, replace func(published string) string) {
	for _, object := range o.list {
		for _, c := range containers(object) {
			if old, _ := c["image"].(string); named(old, ending) {
				c["image"] = replace(old)
			}
		}
	}
}

// Move takes the objects of one namespace to another, and with them what refers to them.
func (o *Objects) Move(from, to string) {
	if from == to {
		return
	}
	// A namespace of Kubernetes' own must not get the add-on's labels.
	if strings.HasPrefix(to, "kube-") || to == "default" {
		o.Remove("Namespace", from)
	}
	for _, object := range o.list {
		if is("Namespace", from)(object) {
			object.SetName(to)
		}
		move(object.Object, from, to)
	}
}

func move(value any, from, to string) {
	switch value := value.(type) {
	case map[string]any:
		for key, field := range value {
			s, _ := field.(string)
			if name, ok := strings.CutPrefix(s, from+"/"); ok && strings.Contains(key, "/inject-ca-from") {
				value[key] = to + "/" + name
			} else if key == "namespace" && s == from {
				value[key] = to
			}
			move(field, from, to)
		}
	case []any:
		for _, item := range value {
			move(item, from, to)
		}
	}
}

// Rename replaces a part of a name wherever the objects have it: in their own names, in labels, and in references.
func (o *Objects) Rename(from, to string) {
	for _, object := range o.list {
		rename(object.Object, from, to)
	}
}

func rename(value any, from, to string) any {
	switch value := value.(type) {
	case string:
		return strings.ReplaceAll(value, from, to)
	case map[string]any:
		for key, field := range value {
			value[key] = rename(field, from, to)
		}
	case []any:
		for i, item := range value {
			value[i] = rename(item, from, to)
		}
	}
	return value
}

// AddNamespace adds a namespace that the manifest lacks, unless it is one of Kubernetes' own.
func (o *Objects) AddNamespace(name string) {
	if !builtInNamespace(name) {
		Put(o, Ref{APIVersion: "v1", Kind: "Namespace", Name: name}, struct{}{})
	}
}

func builtInNamespace(name string) bool {
	return slices.Contains([]string{"default", "kube-system", "kube-public", "kube-node-lease"}, name)
}

// configMark is on a pod template, and changes with the configuration that its pods read.
const configMark = "v1.spray/inputs"

// markReaders annotates each workload's pods with a digest of those configs that they read, so that a change of one replaces them.
func markReaders(objects, configs []*Object, mark string) error {
	var o Objects
	for _, workload := range objects {
		if !slices.Contains([]string{"Deployment", "DaemonSet", "StatefulSet"}, workload.GetKind()) || Custom(workload) {
			continue
		}
		var pod corev1.PodSpec
		field, _, _ := unstructured.NestedFieldNoCopy(workload.Object, podPath(workload)...)
		o.Fail(convert(field, &pod))
		var inputs []byte
		for _, config := range configs {
			if config.GetNamespace() == workload.GetNamespace() && config.Object["data"] != nil && reads(&pod, config.GetKind(), config.GetName()) {
				data, err := yaml.Marshal(config.Object["data"])
				o.Fail(err)
				inputs = append(inputs, data...)
			}
		}
		if inputs != nil {
			o.Fail(set(workload, strings.TrimPrefix(Sum(inputs), "sha256:")[:20], []string{"spec", "template", "metadata", "annotations", mark}))
		}
	}
	return o.err
}

// reads reports whether a pod mounts that ConfigMap or Secret, or takes variables from it.
func reads(pod *corev1.PodSpec, kind, name string) (found bool) {
	uses := func(k, n string) { found = found || k == kind && n == name }
	for _, v := range pod.Volumes {
		if v.ConfigMap != nil {
			uses("ConfigMap", v.ConfigMap.Name)
		} else if v.Secret != nil {
			uses("Secret", v.Secret.SecretName)
		}
	}
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		for _, e := range c.EnvFrom {
			if e.ConfigMapRef != nil {
				uses("ConfigMap", e.ConfigMapRef.Name)
			} else if e.SecretRef != nil {
				uses("Secret", e.SecretRef.Name)
			}
		}
		for _, e := range c.Env {
			if from := e.ValueFrom; from != nil && from.ConfigMapKeyRef != nil {
				uses("ConfigMap", from.ConfigMapKeyRef.Name)
			} else if from != nil && from.SecretKeyRef != nil {
				uses("Secret", from.SecretKeyRef.Name)
			}
		}
	}
	return found
}

// SetEnv sets a variable, in its place if the container has it already.
func SetEnv(c *corev1.Container, name, value string) {
	if i := slices.IndexFunc(c.Env, func(e corev1.EnvVar) bool { return e.Name == name }); i >= 0 {
		c.Env[i] = corev1.EnvVar{Name: name, Value: value}
	} else {
		c.Env = append(c.Env, corev1.EnvVar{Name: name, Value: value})
	}
}

// SetFlag gives the container the argument --name=value.
func SetFlag(c *corev1.Container, name, value string) {
	UnsetFlag(c, name)
	c.Args = append(c.Args, "--"+name+"="+value)
}

// UnsetFlag removes --name and --name=value from the container's arguments.
func UnsetFlag(c *corev1.Container, name string) {
	c.Args = slices.DeleteFunc(c.Args, func(arg string) bool { return arg == "--"+name || strings.HasPrefix(arg, "--"+name+"=") })
}
