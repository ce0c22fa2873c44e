package addon

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"reflect"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

// PatchType says how a patch is read. The first three are those of `kubectl patch`.
type PatchType string

// The types of patch.
const (
	// StrategicPatch merges lists by their keys. For a kind that is not Kubernetes' own, it is a MergePatch.
	StrategicPatch PatchType = "strategic"
	MergePatch     PatchType = "merge"
	JSONPatch      PatchType = "json"
	// DeletePatch takes the object out.
	DeletePatch PatchType = "delete"
)

// Patch is the operator's edit of some of an add-on's objects.
type Patch struct {
	// Origin names the patch in a message.
	Origin string
	// Kind and Name choose the objects. They are patterns, as for path.Match.
	Kind, Name string
	Type       PatchType
	// Body is JSON.
	Body string
}

// Patches are applied in their order.
type Patches []Patch

// patchMark is on a pod template, and changes with the patched configuration that its pods read.
const patchMark = "v1.spray/patched"

// Apply returns the patched objects, and leaves the given ones as they are. A patch that matches no object is an error.
func (patches Patches) Apply(objects []*Object) ([]*Object, error) {
	list := slices.Clone(objects)
	for _, p := range patches {
		if !slices.ContainsFunc(list, p.matches) {
			return nil, fmt.Errorf("%s matches no object; %s", p.Origin, p.candidates(list))
		}
		for i, object := range list {
			if !p.matches(object) {
				continue
			}
			var err error
			if list[i], err = p.apply(object); err != nil {
				return nil, fmt.Errorf("%s does not fit %s: %w", p.Origin, RefOf(object), err)
			}
		}
		list = slices.DeleteFunc(list, func(o *Object) bool { return o == nil })
	}
	changed := slices.DeleteFunc(slices.Clone(list), func(o *Object) bool {
		return slices.ContainsFunc(objects, func(old *Object) bool {
			return RefOf(old) == RefOf(o) && reflect.DeepEqual(old.Object["data"], o.Object["data"])
		})
	})
	if len(changed) == 0 {
		return list, nil
	}
	for i := range list {
		list[i] = list[i].DeepCopy()
	}
	return list, markReaders(list, changed, patchMark)
}

// ApplyTo is Apply for a manifest.
func (patches Patches) ApplyTo(manifest []byte) ([]byte, error) {
	objects, err := Parse(manifest)
	if err == nil {
		objects, err = patches.Apply(objects)
	}
	var patched []byte
	for _, o := range objects {
		text, _ := yaml.Marshal(o.Object) // it came from JSON
		patched = fmt.Appendf(patched, "---\n%s", text)
	}
	return patched, err
}

func (p Patch) matchesKind(o *Object) bool {
	matches, _ := path.Match(p.Kind, o.GetKind()) // a bad pattern matches nothing
	return matches
}

func (p Patch) matches(o *Object) bool {
	matches, _ := path.Match(p.Name, o.GetName())
	return matches && p.matchesKind(o)
}

// candidates names the objects of the patch's kind, or else the kinds that there are.
func (p Patch) candidates(objects []*Object) string {
	var names, kinds []string
	for _, o := range objects {
		if kinds = append(kinds, o.GetKind()); p.matchesKind(o) {
			names = append(names, o.GetName())
		}
	}
	sorted := func(list []string) string {
		return strings.Join(slices.Compact(slices.Sorted(slices.Values(list))), ", ")
	}
	if names == nil {
		return "the add-on has the kinds " + sorted(kinds)
	}
	return "of the kind " + p.Kind + ", the add-on has " + sorted(names)
}

// apply returns a patched copy of the object, or nil if the patch takes it out.
func (p Patch) apply(object *Object) (*Object, error) {
	if p.Type == DeletePatch {
		return nil, nil
	}
	before, err := json.Marshal(object.Object)
	if err != nil {
		return nil, err
	}
	var after []byte
	switch typed, errKind := scheme.Scheme.New(object.GroupVersionKind()); {
	case p.Type == JSONPatch:
		var operations jsonpatch.Patch
		if operations, err = jsonpatch.DecodePatch([]byte(p.Body)); err == nil {
			after, err = operations.Apply(before)
		}
	case p.Type == StrategicPatch && errKind == nil:
		after, err = strategicpatch.StrategicMergePatch(before, []byte(p.Body), typed)
	default:
		after, err = jsonpatch.MergePatch(before, []byte(p.Body))
	}
	patched := &Object{}
	if err == nil {
		err = json.Unmarshal(after, &patched.Object)
	}
	if err != nil {
		return nil, err
	}
	was := RefOf(object)
	if was.Namespace = cmp.Or(was.Namespace, patched.GetNamespace()); was != RefOf(patched) {
		return nil, errors.New("it changes the object's apiVersion, kind, namespace or name")
	}
	for _, c := range containers(patched) {
		if c["image"] == nil && len(containers(patched)) > len(containers(object)) {
			return nil, fmt.Errorf("there is no container %v to change, and a new one needs an image", c["name"])
		}
	}
	if err := checkFields(before, after); err != nil {
		return nil, err
	}
	return patched, tidy(patched)
}

var strictDecoder = serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()

// checkFields returns an error if a patch has given an object of Kubernetes' own kinds a value of the wrong type,
// or a field that the kind lacks. An API server would drop such a field in silence.
func checkFields(before, after []byte) error {
	faults := func(object []byte) (texts []string) {
		_, _, err := strictDecoder.Decode(object, nil, nil)
		if strict, ok := runtime.AsStrictDecodingError(err); ok {
			for _, err := range strict.Errors() {
				texts = append(texts, err.Error())
			}
		} else if err != nil && !runtime.IsNotRegisteredError(err) {
			texts = []string{err.Error()}
		}
		return texts
	}
	// The publisher may use fields that are newer or older than spray's types.
	old, now := faults(before), faults(after)
	if len(now) <= len(old) {
		return nil
	}
	return errors.New(strings.Join(slices.DeleteFunc(now, func(fault string) bool { return slices.Contains(old, fault) }), ", "))
}
