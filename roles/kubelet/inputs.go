package kubelet

import (
	"slices"

	"sigs.k8s.io/yaml"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/drift"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/spec"
)

// Inputs returns the files that h's kubelet reads by its flags and its configuration. What is in its own pki directory it writes itself.
func Inputs(c *spec.Cluster, h *spec.Host) steps.Inputs {
	var config struct {
		TLSCertFile       string `json:"tlsCertFile"`
		TLSPrivateKeyFile string `json:"tlsPrivateKeyFile"`
		Authentication    struct {
			X509 struct {
				ClientCAFile string `json:"clientCAFile"`
			} `json:"x509"`
		} `json:"authentication"`
	}
	_ = yaml.Unmarshal(Of(h).Config, &config) // the spec has checked it
	fields := drift.Flags(map[string]string{"cert": config.TLSCertFile, "key": config.TLSPrivateKeyFile, "ca": config.Authentication.X509.ClientCAFile})
	return drift.UnitInputs(c, h, unit, slices.DeleteFunc(drift.Named(slices.Concat(Of(h).Flags, fields)), func(file string) bool {
		_, own := drift.Below(file, layout.KubeletDir+"/pki")
		return own
	}))
}
