package controlplane

import (
	"path"
	"slices"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var (
	authorizationModes = vars.Declare(spec.ControlVars, vars.ListOf("a list of modes", vars.OneOf("Node", "RBAC", "ABAC", "Webhook", "AlwaysAllow", "AlwaysDeny")),
		"authorization_modes", "[Node, RBAC]", "The API server's authorization modes, in order.")

	authorizationFile = vars.Declare(spec.ControlVars, vars.Boolean, "kube_apiserver_use_authorization_config_file", "false",
		"Give the API server an AuthorizationConfiguration, in place of `authorization_modes`. Needs Kubernetes 1.30, or 1.29 with a feature gate.")
	authorizationAPI = vars.Declare(spec.ControlVars, configVersion, "kube_apiserver_authorization_config_api_version", "",
		"The version of the AuthorizationConfiguration. The default is the newest that the API server reads.")
	authorizers = vars.Declare(spec.ControlVars, records, "kube_apiserver_authorization_config_authorizers", "",
		"The `authorizers` of the AuthorizationConfiguration. The default is Node and RBAC.")

	accessWebhook = vars.Declare(spec.ControlVars, vars.Boolean, "kube_webhook_authorization", "false",
		"Write `webhook-authorization-config.yaml` into `kube_config_dir`, for the mode Webhook or for an authorizer that names it.")
	accessWebhookURL  = vars.Declare(spec.ControlVars, vars.WebURL, "kube_webhook_authorization_url", "", "The URL of the authorization webhook.")
	accessWebhookSkip = vars.Declare(spec.ControlVars, vars.Boolean, "kube_webhook_authorization_url_skip_tls_verify", "false", "Accept any certificate of the authorization webhook.")
)

// readAuthorization gives the API server the ways in which it decides what a client may do.
func readAuthorization(r *spec.Reader, c *spec.Cluster, s *Component) {
	const webhookFlag = "authorization-webhook-config-file"
	if accessWebhook.Get(r) {
		cluster := fields{"insecure-skip-tls-verify": vars.ValueOf(accessWebhookSkip.Get(r))}
		s.addFile(r, webhookFlag, webhookFile(r, path.Join(c.Paths.Config, "webhook-authorization-config.yaml"), accessWebhook, accessWebhookURL, cluster))
	}
	if !authorizationFile.Get(r) {
		modes := authorizationModes.Get(r)
		if checkModes(r, modes, authorizationModes); !slices.Equal(modes, authorizationModes.Preset) {
			setList(s.Args, "authorization-mode", modes)
		}
		if accessWebhook.Get(r) && !slices.Contains(modes, "Webhook") && !givenByHand(r, c, "authorization-mode") {
			r.Refuse("is true, and the API server does not start with a webhook that no mode uses", "add Webhook to authorization_modes", accessWebhook, authorizationModes)
		}
		return
	}
	delete(s.Args, webhookFlag) // an authorizer names the file
	version, list := c.Release.Kubernetes, authorizers.Get(r)
	if !version.AtLeast(1, 29) {
		r.Refuse("needs Kubernetes 1.30", "use authorization_modes until then", authorizationFile)
	}
	if len(list) == 0 {
		list = []fields{{"type": vars.ValueOf("Node"), "name": vars.ValueOf("node")}, {"type": vars.ValueOf("RBAC"), "name": vars.ValueOf("rbac")}}
	}
	var modes []string
	for _, authorizer := range list {
		mode, _ := authorizer["type"].Scalar()
		modes = append(modes, mode)
	}
	checkModes(r, modes, authorizers)
	api := authorizationAPI.Or(r, vars.If(version.AtLeast(1, 32), "v1", vars.If(version.AtLeast(1, 30), "v1beta1", "v1alpha1")))
	content := document(r, "apiserver.config.k8s.io/"+api, "AuthorizationConfiguration", fields{"authorizers": vars.ValueOf(list)})
	s.addFile(r, "authorization-config", spec.File{Path: path.Join(c.Paths.Config, "apiserver-authorization-config.yaml"), Content: content})
}

func checkModes(r *spec.Reader, modes []string, by vars.Var) {
	if !slices.Contains(modes, "AlwaysAllow") && (!slices.Contains(modes, "Node") || !slices.Contains(modes, "RBAC")) {
		r.Refuse("lacks Node or RBAC, and the cluster's own components need both", "add them", by)
	}
}
