package catalog

import (
	"fmt"

	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/addons"
)

// These add-ons are CRDs that other programs implement.
var (
	GatewayAPI     = addons.Builtin{Publication: gatewayFiles, On: gatewayOn.Get, Describe: gatewayAPI}
	PrometheusCRDs = addons.Builtin{Publication: prometheusFiles, On: prometheusOn.Get, Describe: prometheusCRDs}
)

var (
	gatewayOn      = declare(vars.Boolean, "gateway_api_enabled", "false", "Install the CRDs of the Gateway API. A controller for them is yours to choose.")
	gatewayChannel = declare(vars.OneOf("standard", "experimental"), "gateway_api_channel", "standard",
		"The Gateway API's release channel. A cluster cannot go from `experimental` back to `standard`.")
	gatewayFiles = addons.Source{
		Name: "gateway-api", Prefix: "gateway_api", Fits: addons.Fits{31: "1.5.1", 30: "1.4.1", 25: "1.2.1"}, URLName: "gateway_api_crds_download_url",
		Base: spec.GitHubURL, Paths: []string{"kubernetes-sigs/gateway-api/releases/download/%s/%v-install.yaml"}, Variant: gatewayChannel,
	}.Publish()

	prometheusOn    = declare(vars.Boolean, "prometheus_operator_crds_enabled", "false", "Install the CRDs of the Prometheus operator, but not the operator.")
	prometheusFiles = addons.Source{
		Name: "prometheus-operator-crds", Prefix: "prometheus_operator_crds", Fits: addons.Fits{25: "0.88.1", 16: "0.83.0"}, URLName: "prometheus_operator_crds_download_url",
		Base: spec.GitHubURL, Paths: []string{"prometheus-operator/prometheus-operator/releases/download/%s/stripped-down-crds.yaml"},
	}.Publish()
)

func gatewayAPI(r *spec.Reader, c *spec.Cluster, v release.Version) (addon.Addon, bool) {
	const mark = "gateway.networking.k8s.io/"
	if gatewayChannel.Get(r) == "standard" && v.AtLeast(1, 5) && ciliumServesGateways(r, c) && !c.Network.Version.AtLeast(1, 20) && r.KnowsVersion() {
		r.Refuse(fmt.Sprintf("Cilium %s cannot start with the standard channel of the Gateway API %s", c.Network.Version.Bare(), v.Bare()),
			"set gateway_api_version: 1.4.1, or gateway_api_channel: experimental", gatewayFiles.Version, gatewayOn)
	}
	return addon.Addon{Definitions: true, Complete: func(want, live *addon.Object) error {
		if live != nil && addon.IsDefinition(live) && live.GetAnnotations()[mark+"channel"] == "experimental" && want.GetAnnotations()[mark+"channel"] == "standard" {
			return fmt.Errorf("the cluster has the experimental channel, whose fields the standard one would drop from your objects; set %s: experimental", gatewayChannel.Name)
		}
		return refuseOlder(want, live, mark+"bundle-version", gatewayFiles.Version)
	}}, true
}

func ciliumServesGateways(r *spec.Reader, c *spec.Cluster) bool {
	d := vars.Declared["cilium_gateway_api_enabled"]
	if d == nil || c.Network.Plugin != "cilium" {
		return false
	}
	on, _ := vars.Boolean.Parse(r.Setting(d).Value) // Cilium's role reports a fault
	return on
}

func prometheusCRDs(*spec.Reader, *spec.Cluster, release.Version) (addon.Addon, bool) {
	return addon.Addon{Definitions: true, Complete: func(want, live *addon.Object) error {
		return refuseOlder(want, live, "operator.prometheus.io/version", prometheusFiles.Version)
	}}, true
}

// refuseOlder returns an error if a CRD would go back to an older minor, by the annotation in which its publisher gives that.
func refuseOlder(want, live *addon.Object, annotation string, pin vars.Var) error {
	if live == nil || !addon.IsDefinition(live) {
		return nil
	}
	has, errLive := release.ParseVersion(live.GetAnnotations()[annotation])
	next, errWant := release.ParseVersion(want.GetAnnotations()[annotation])
	if errLive != nil || errWant != nil || next.AtLeast(has.Major, has.Minor) {
		return nil
	}
	return fmt.Errorf("the cluster has version %s, whose newer fields %s would drop from your objects; set %s: %[1]s", has.Bare(), next.Bare(), pin.Decl().Name)
}
