//go:build e2e

package e2e

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"gopkg.in/yaml.v3"
)

// pins are what the lab's mirror has, for those who build a cluster without spray.
type pins struct {
	Containerd string                    `yaml:"containerd_version"`
	Runc       string                    `yaml:"runc_version"`
	CNI        string                    `yaml:"cni_version"`
	Crictl     string                    `yaml:"crictl_version"`
	CoreDNS    string                    `yaml:"coredns_version"`
	Flannel    string                    `yaml:"flannel_version"`
	Router     string                    `yaml:"kube_router_version"`
	Registries []struct{ Prefix string } `yaml:"containerd_registries_mirrors"`
}

func (l *lab) pins(t *testing.T) (p pins) {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(l.dir, "group_vars/all/lab.yml"))
	must(t, errors.Join(err, yaml.Unmarshal(text, &p)))
	return p
}
