package kubeproxy

import (
	"encoding/json"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// neverKept are the fields that follow from the cluster, or that belong to one node or one version.
var neverKept = strings.Fields("apiVersion kind mode clusterCIDR featureGates hostnameOverride clientConnection.kubeconfig logging resourceContainer udpIdleTimeout")

// keep returns the edit that keeps the settings that kubeadm and the operator gave kube-proxy, unless the inventory sets them.
func keep(c *spec.Cluster) kube.Edit {
	config := kube.KeptField{
		Path: "data.config.conf",
		Reduce: func(running, wanted any) any {
			kept := parse(running)
			if kept.subtract("", parse(wanted), slices.Concat(neverKept, Of(c).Given)); len(kept) == 0 {
				return ""
			}
			return kept.String()
		},
		Combine: func(kept, wanted any) any {
			all := parse(wanted)
			all.merge(parse(kept))
			return all.String()
		},
	}
	return func(want, live *unstructured.Unstructured) error {
		// spray's own apply leaves this annotation, and kubeadm's does not.
		applied := live.GetAnnotations()[corev1.LastAppliedConfigAnnotation]
		switch want.GetKind() {
		case "ConfigMap":
			return kube.KeepFields(want, live, applied == "" || strings.Contains(applied, "hostnameOverride"), config)
		case "DaemonSet":
			return kube.KeepFields(want, live, !strings.Contains(applied, layout.InputsMark),
				append(kube.KeptOfWorkloads(), kube.KeptField{Path: "container.resources"})...)
		}
		return nil
	}
}

// section is a KubeProxyConfiguration, or a part of one.
type section map[string]json.RawMessage

func parse(text any) section {
	s := section{}
	content, _ := text.(string)
	_ = yaml.Unmarshal([]byte(content), &s) // kube-proxy could not run on it either
	return s
}

// child returns the section in a field, or nil if that holds anything else.
func (s section) child(name string) (child section) {
	_ = json.Unmarshal(s[name], &child)
	return child
}

func (s section) put(name string, child section) {
	s[name], _ = json.Marshal(child) // its parts came out of a decoder
}

func (s section) String() string {
	text, _ := yaml.Marshal(s) // its parts came out of a decoder
	return string(text)
}

// subtract takes out the fields at these paths, those that own has with the same value, and the zeros that kubeadm spells out.
func (s section) subtract(prefix string, own section, paths []string) {
	for name, value := range s {
		child, path := s.child(name), prefix+name
		if child != nil {
			child.subtract(path+".", own.child(name), paths)
			s.put(name, child)
		}
		zero := slices.Contains([]string{"null", "{}", "[]", `""`, `"0s"`, "0", "false"}, string(s[name]))
		// For these, zero is a choice, and differs from unset.
		chosen := string(value) != "null" && (strings.HasPrefix(path, "conntrack.m") || strings.HasPrefix(path, "conntrack.tcp") && string(value) != "false" ||
			slices.Contains([]string{"iptables.localhostNodePorts", "oomScoreAdj"}, path))
		if slices.Contains(paths, path) || zero && !chosen || string(value) == string(own[name]) {
			delete(s, name)
		}
	}
}

func (s section) merge(other section) {
	for name, value := range other {
		if child := s.child(name); child != nil && other.child(name) != nil {
			child.merge(other.child(name))
			s.put(name, child)
		} else {
			s[name] = value
		}
	}
}
