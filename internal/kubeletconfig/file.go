package kubeletconfig

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"sigs.k8s.io/yaml"
)

// perNode are the fields whose values belong to the one node that a file was saved from.
var perNode = []string{"address", "providerID", "podCIDR", "resolvConf", "registerWithTaints"}

// Parse reads a whole KubeletConfiguration that is meant for many nodes. It also takes the answer of /configz.
func Parse(file []byte) (Document, error) {
	var d Document
	data, err := yaml.YAMLToJSONStrict(file)
	if err == nil {
		err = json.Unmarshal(data, &d)
	}
	if inner, wrapped := d["kubeletconfig"]; wrapped {
		d = nil
		err = json.Unmarshal(inner, &d)
	}
	if err != nil {
		return nil, fmt.Errorf("not a YAML map of kubelet fields: %w", err)
	}
	if kind, stated := d["kind"]; stated && string(kind) != `"KubeletConfiguration"` {
		return nil, fmt.Errorf("its kind is %s, not KubeletConfiguration", kind)
	}
	// A kubelet reports the pair that it signed itself as if it were configured, and would then not make one.
	selfSigned := string(d["tlsCertFile"]) == `"/var/lib/kubelet/pki/kubelet.crt"`
	maps.DeleteFunc(d, func(name string, _ json.RawMessage) bool {
		return name == "kind" || name == "apiVersion" || slices.Contains(perNode, name) || selfSigned && (name == "tlsCertFile" || name == "tlsPrivateKeyFile")
	})
	return d, nil
}
