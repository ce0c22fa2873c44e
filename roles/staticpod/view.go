package staticpod

import (
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/settings"
)

// manifestFile returns the pod's file. Its diff and its effects pass over the marker, which differs on every host.
func (p Pod) manifestFile(manifest []byte) steps.File {
	return steps.File{
		Path: p.Path, Content: manifest, Mode: 0o600,
		View: func(content []byte) []byte {
			return anyMarker.ReplaceAllLiteral(kube.SortedYAML(content), []byte(markerPrefix+"DIGEST"))
		},
		Effects: func(old []byte) []string {
			return settings.Changes(p.Manifest.Name, podSettings(old), podSettings(manifest))
		},
	}
}

func podSettings(manifest []byte) settings.Map {
	var pod corev1.Pod
	_ = yaml.Unmarshal(manifest, &pod) // a damaged one counts as far as it can be read
	return settings.FromPod(pod.Spec).Without("mount " + markerPrefix)
}
