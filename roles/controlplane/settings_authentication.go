package controlplane

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

var (
	anonymousAuth = vars.Declare(spec.ControlVars, vars.Boolean, "kube_api_anonymous_auth", "",
		"With true the API server accepts any anonymous request, and with false none, so that the kubelet probes it by TCP alone. "+
			"While it is unset, only the health endpoints take them, from Kubernetes 1.32."+spec.SafeHelp)
	removeAnonymous = vars.Declare(spec.ControlVars, vars.Boolean, "remove_anonymous_access", "false",
		"Take away the right of anonymous users to read the ConfigMap `cluster-info`, which `kubeadm join` needs.")

	authenticationFile = vars.Declare(spec.ControlVars, vars.Boolean, "kube_apiserver_use_authentication_config_file", "false",
		"Give the API server an AuthenticationConfiguration, in place of `kube_oidc_*`. Needs Kubernetes 1.30.")
	authenticationAPI = vars.Declare(spec.ControlVars, configVersion, "kube_apiserver_authentication_config_api_version", "",
		"The version of the AuthenticationConfiguration. The default is the newest that the API server reads.")
	authenticationJWT = vars.Declare(spec.ControlVars, records, "kube_apiserver_authentication_config_jwt", "", "The `jwt` issuers of the AuthenticationConfiguration.")
	anonymousField    = vars.Declare(spec.ControlVars, anonymousKind, "kube_apiserver_authentication_config_anonymous", "",
		"The `anonymous` field of the AuthenticationConfiguration. Needs Kubernetes 1.32. The default follows `kube_api_anonymous_auth`.")

	tokenWebhook     = vars.Declare(spec.ControlVars, vars.Boolean, "kube_webhook_token_auth", "false", "Have the API server ask `kube_webhook_token_auth_url` whose a bearer token is.")
	tokenWebhookURL  = vars.Declare(spec.ControlVars, vars.WebURL, "kube_webhook_token_auth_url", "", "The URL of the authentication webhook.")
	tokenWebhookCA   = vars.Declare(spec.ControlVars, vars.Certificate, "kube_webhook_token_auth_ca_data", "", "The CA of the authentication webhook.")
	tokenWebhookSkip = vars.Declare(spec.ControlVars, vars.Boolean, "kube_webhook_token_auth_url_skip_tls_verify", "false", "Accept any certificate of the authentication webhook.")

	staticTokens = vars.Declare(spec.ControlVars, vars.Boolean, "kube_token_auth", "false",
		"Have the API server accept the tokens in `known_tokens.csv`. spray adds none to that file: put it there yourself, or with a hook.")
	tokenDir = vars.Declare(spec.ControlVars, vars.AbsolutePath, "kube_token_dir", "{{ kube_config_dir }}/tokens", "The directory of `known_tokens.csv` on the control planes.")

	oidcEnabled = vars.Declare(spec.ControlVars, vars.Boolean, "kube_oidc_auth", "false", "Let the API server accept OpenID Connect tokens. It needs `kube_oidc_url` and `kube_oidc_client_id`.")
	oidcURL     = vars.Declare(spec.ControlVars, vars.Matching("an https URL", `https://\S+`), "kube_oidc_url", "", "The URL of the OpenID Connect issuer.")
	oidcClient  = vars.Declare(spec.ControlVars, vars.Text, "kube_oidc_client_id", "", "The client ID that OpenID Connect tokens must have as their audience.")
	oidcCAFile  = vars.Declare(spec.ControlVars, vars.AbsolutePath, "kube_oidc_ca_file", "", "The file on the control planes that holds the OpenID Connect issuer's CA.")
	oidcCACert  = vars.Declare(spec.ControlVars, vars.Certificate, "kube_oidc_ca_cert", "", "The OpenID Connect issuer's CA. It is written to `kube_oidc_ca_file`, or else to `openid-ca.pem` in `kube_cert_dir`.")
	oidcFlags   = []vars.Binding{
		vars.Bind("oidc-username-claim", spec.ControlVars, vars.Text, "kube_oidc_username_claim", "", ""),
		vars.Bind("oidc-username-prefix", spec.ControlVars, vars.Text, "kube_oidc_username_prefix", "", ""),
		vars.Bind("oidc-groups-claim", spec.ControlVars, vars.Text, "kube_oidc_groups_claim", "", ""),
		vars.Bind("oidc-groups-prefix", spec.ControlVars, vars.Text, "kube_oidc_groups_prefix", "", ""),
	}
)

var configVersion = vars.OneOf("v1alpha1", "v1beta1", "v1")

// anonymous is that field of an AuthenticationConfiguration.
type anonymous struct {
	Enabled    bool            `json:"enabled"`
	Conditions []anonymousPath `json:"conditions,omitempty"`
}

type anonymousPath struct {
	Path string `json:"path"`
}

var anonymousKind = vars.RecordOf("{enabled, conditions}", func(rec *vars.Record) *anonymous {
	condition := vars.RecordOf("{path}", func(rec *vars.Record) anonymousPath { return anonymousPath{vars.Need(rec, "path", vars.Word)} })
	a := &anonymous{vars.Take(rec, "enabled", vars.Boolean), vars.Take(rec, "conditions", vars.ListOf("a list of {path}", condition))}
	rec.Refuse(!a.Enabled && len(a.Conditions) > 0, "has conditions, but is not enabled", "enable it, or remove them")
	return a
})

// admits reports whether an anonymous request for the path is accepted.
func (a *anonymous) admits(path string) bool {
	return a.Enabled && (len(a.Conditions) == 0 || slices.Contains(a.Conditions, anonymousPath{path}))
}

// readAuthentication gives the API server the ways in which its clients may identify themselves.
func readAuthentication(r *spec.Reader, c *spec.Cluster, s *Component) {
	version, structured := c.Release.Kubernetes, authenticationFile.Get(r)
	access := readAnonymous(r, c, structured)
	if access == nil {
		s.Args["anonymous-auth"] = strconv.FormatBool(anonymousAuth.Or(r, true))
	}
	if structured && !version.AtLeast(1, 30) {
		r.Refuse("needs Kubernetes 1.30", "use kube_oidc_auth until then", authenticationFile)
	}
	if structured && oidcEnabled.Get(r) {
		r.Warn("has no effect beside "+authenticationFile.Name, "list the issuer in "+authenticationJWT.Name, oidcEnabled)
	} else {
		readOIDC(r, c, s)
	}
	if structured || access != nil {
		body := fields{"jwt": vars.ValueOf(authenticationJWT.Get(r))}
		if !structured {
			body["jwt"] = issuerOfFlags(s.Args, oidcCACert.Get(r))
			maps.DeleteFunc(s.Args, func(flag, _ string) bool { return strings.HasPrefix(flag, "oidc-") })
		}
		if access != nil {
			body["anonymous"], s.RefusesProbes = vars.ValueOf(access), !access.admits("/livez") || !access.admits("/readyz")
		}
		api := authenticationAPI.Or(r, vars.If(version.AtLeast(1, 34), "v1", "v1beta1"))
		file := path.Join(c.Paths.Config, "apiserver-authentication-config.yaml")
		s.addFile(r, "authentication-config", spec.File{Path: file, Content: document(r, "apiserver.config.k8s.io/"+api, "AuthenticationConfiguration", body)})
	}
	if tokenWebhook.Get(r) {
		cluster := fields{"insecure-skip-tls-verify": vars.ValueOf(tokenWebhookSkip.Get(r))}
		if ca := tokenWebhookCA.Get(r); ca != nil && !tokenWebhookSkip.Get(r) {
			cluster["certificate-authority-data"] = vars.ValueOf(ca)
		}
		file := webhookFile(r, path.Join(c.Paths.Config, "webhook-token-auth-config.yaml"), tokenWebhook, tokenWebhookURL, cluster)
		s.addFile(r, "authentication-token-webhook-config-file", file)
	}
	if staticTokens.Get(r) {
		s.Args["token-auth-file"] = readTokenFile(r)
		s.mount(r, "token-auth-config", tokenDir.Get(r))
	}
}

// addFile gives the API server a file, and the flag that names it.
func (s *Component) addFile(r *spec.Reader, flag string, file spec.File) {
	s.Args[flag], s.Files = file.Path, append(s.Files, file)
	s.mount(r, flag, file.Path)
}

// readAnonymous returns the anonymous field of the authentication file, or nil where the flag decides.
func readAnonymous(r *spec.Reader, c *spec.Cluster, structured bool) *anonymous {
	able := c.Release.Kubernetes.AtLeast(1, 32)
	if given := anonymousField.Get(r); structured && given != nil {
		if !able && !c.Release.Kubernetes.AtLeast(1, 31) {
			r.Refuse("needs Kubernetes 1.32", "use kube_api_anonymous_auth until then", anonymousField)
		}
		return given
	}
	// The file excludes OpenID Connect's flags, and cannot name a CA that only the hosts have.
	needsFlags := !structured && (givenByHand(r, c, "oidc-") || oidcEnabled.Get(r) && oidcCAFile.Get(r) != "" && oidcCACert.Get(r) == nil)
	if !able || !r.Seen.Defaults.Safe() || r.IsSet(anonymousAuth) || needsFlags || givenByHand(r, c, "anonymous-auth", "authentication-config") {
		return nil
	}
	return &anonymous{true, []anonymousPath{{"/healthz"}, {"/livez"}, {"/readyz"}}}
}

// issuerOfFlags returns the jwt field that means what the oidc flags do, by the API server's own rules for them.
func issuerOfFlags(args map[string]string, ca []byte) vars.Value {
	url := args["oidc-issuer-url"]
	if url == "" {
		return vars.ValueOf([]fields{})
	}
	issuer := fields{"url": vars.ValueOf(url), "audiences": vars.ValueOf([]string{args["oidc-client-id"]})}
	if ca != nil {
		issuer["certificateAuthority"] = vars.ValueOf(string(ca))
	}
	claim, prefix := cmp.Or(args["oidc-username-claim"], "sub"), args["oidc-username-prefix"]
	if prefix == "-" {
		prefix = ""
	} else if prefix == "" && claim != "email" {
		prefix = url + "#"
	}
	mappings := map[string]map[string]string{"username": {"claim": claim, "prefix": prefix}}
	if groups := args["oidc-groups-claim"]; groups != "" {
		mappings["groups"] = map[string]string{"claim": groups, "prefix": args["oidc-groups-prefix"]}
	}
	return vars.ValueOf([]fields{{"issuer": vars.ValueOf(issuer), "claimMappings": vars.ValueOf(mappings)}})
}

// webhookFile returns the kubeconfig with which the API server calls a webhook. Its address may hold a token.
func webhookFile(r *spec.Reader, file string, on vars.Var, url *vars.Variable[string], more fields) spec.File {
	if url.Get(r) == "" {
		r.Refuse("needs "+url.Name, "set that", on, url)
	}
	name, cluster := vars.ValueOf("webhook"), fields{"server": vars.ValueOf(r.HideLogin(url.Get(r)))}
	maps.Copy(cluster, more)
	return spec.File{Path: file, Secret: true, Content: document(r, "v1", "Config", fields{
		"clusters":        vars.ValueOf([]fields{{"name": name, "cluster": vars.ValueOf(cluster)}}),
		"users":           vars.ValueOf([]fields{{"name": name}}),
		"contexts":        vars.ValueOf([]fields{{"name": name, "context": vars.ValueOf(fields{"cluster": name, "user": name})}}),
		"current-context": name,
	})}
}

func readOIDC(r *spec.Reader, c *spec.Cluster, s *Component) {
	if !oidcEnabled.Get(r) {
		return
	}
	issuer, client := oidcURL.Get(r), oidcClient.Get(r)
	if issuer == "" || client == "" {
		r.Refuse("needs both kube_oidc_url and kube_oidc_client_id", "set them", oidcEnabled, oidcURL, oidcClient)
	}
	s.Args["oidc-issuer-url"], s.Args["oidc-client-id"] = issuer, client
	maps.Copy(s.Args, vars.Bound(r, oidcFlags))
	file := oidcCAFile.Get(r)
	if pem := oidcCACert.Get(r); pem != nil {
		file = cmp.Or(file, path.Join(c.Paths.Certs, "openid-ca.pem"))
		s.Files = append(s.Files, spec.File{Path: file, Content: pem})
	}
	if file == "" {
		return
	}
	s.Args["oidc-ca-file"] = file
	// kubeadm mounts the certificate directory and the system's trust stores.
	mounted := []string{c.Paths.Certs, "/etc/ssl/certs", "/etc/ca-certificates", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates"}
	for _, v := range apiServerVolumes.Get(r) {
		mounted = append(mounted, v.MountPath)
	}
	if !slices.ContainsFunc(mounted, func(dir string) bool { return vars.Inside(file, dir) }) {
		s.Volumes = append(s.Volumes, spec.Volume{Name: "oidc-ca", HostPath: path.Dir(file), MountPath: path.Dir(file), ReadOnly: true})
	}
}

// readTokenFile returns the file of static tokens, or "" if there is none.
func readTokenFile(r *spec.Reader) string {
	return vars.If(staticTokens.Get(r), path.Join(tokenDir.Get(r), "known_tokens.csv"), "")
}
