package roles

import (
	"strings"
	"testing"

	"github.com/spray/spray/internal/sharedtest"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/etcd"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/network/policy"
	"github.com/spray/spray/roles/renewal"
)

// fileOf returns the content of the file that a flag names, or nil.
func fileOf(s controlplane.Component, flag string) []byte {
	for _, f := range s.Files {
		if f.Path == s.Args[flag] {
			return f.Content
		}
	}
	return nil
}

// protections names those of the safe defaults that a cluster has.
func protections(c *spec.Cluster) string {
	api := controlplane.Of(c).APIServer
	var has []string
	for _, p := range []struct {
		name string
		on   bool
	}{
		{"policy", spec.Part[policy.Settings](c).Image != ""}, {"encryption", controlplane.Of(c).Encryption.On},
		{"renewal", len(spec.Part[renewal.Settings](c).Timers) > 0}, {"backups", etcd.Of(c.Host("cp1")).Schedule != ""},
		{"audit", api.Args["audit-log-path"] != ""}, {"serving", kubelet.Of(c.Host("w1")).RotateServing}, {"verified", api.Args["kubelet-certificate-authority"] != ""},
		{"anonymous", strings.Contains(string(fileOf(api, "authentication-config")), "/readyz")},
		{"pods", strings.Contains(string(fileOf(api, "admission-control-config-file")), "warn: baseline")},
	} {
		if p.on {
			has = append(has, p.name)
		}
	}
	return strings.Join(has, " ")
}

func withDefaults(d spec.Defaults) func(*spec.Observed) {
	return func(o *spec.Observed) { o.Defaults, o.KubeletsSigned = d, true }
}

const allProtections = "policy encryption renewal backups audit serving verified anonymous pods"

func TestSafeDefaultsGoByTheClustersOrigin(t *testing.T) {
	for defaults, want := range map[spec.Defaults]string{spec.SafeDefaults: allProtections, spec.KeptDefaults: "renewal backups", spec.EarlierDefaults: ""} {
		same(t, protections(build(t, groupVars(""), withDefaults(defaults))), want)
	}
	asked := "enable_network_policy: true\nkube_encrypt_secret_data: true\nkubernetes_audit: true\nkubelet_rotate_server_certificates: true"
	same(t, protections(build(t, groupVars(asked), withDefaults(spec.KeptDefaults))), "policy encryption renewal backups audit serving")
}

func TestTheInventoryBeatsEachSafeDefault(t *testing.T) {
	for line, lost := range map[string]string{
		"enable_network_policy: false": "policy", "kube_network_plugin: flannel": "policy", "kube_network_plugin: calico": "policy",
		"kube_encrypt_secret_data: false": "encryption", "auto_renew_certificates: false": "renewal",
		"etcd_backup_schedule: never": "backups", "etcd_backup_schedule: false": "backups", "etcd_backup_schedule: ''": "backups",
		"kubernetes_audit: false": "audit", "kubelet_rotate_server_certificates: false": "serving verified", "kube_apiserver_verify_kubelets: false": "verified",
		"kubelet_csr_approver_enabled: false": "serving verified", "cloud_provider: external": "serving verified",
		"kube_api_anonymous_auth: true": "anonymous", "kube_api_anonymous_auth: false": "anonymous", "kube_pod_security_use_default: false": "pods",
		"kube_kubeadm_apiserver_extra_args: {oidc-issuer-url: 'https://id.example.com', oidc-client-id: a}": "anonymous",
		"kube_version: 1.31.4": "anonymous", "kube_version: 1.22.4": "anonymous pods",
	} {
		t.Run(line, func(t *testing.T) {
			want := strings.Join(strings.Fields(strings.Replace(allProtections, lost, "", 1)), " ")
			same(t, protections(build(t, groupVars(line), withDefaults(spec.SafeDefaults))), want)
		})
	}
}

func TestNamingFlannelKeepsARunningPolicyController(t *testing.T) {
	stays := func(lines string, others ...string) bool {
		return strings.Contains(protections(build(t, groupVars(lines), withDefaults(spec.SafeDefaults), func(o *spec.Observed) {
			o.Live = &spec.Live{NetworkPlugin: append(others, "flannel")[0], Network: spec.LiveNetwork{PolicyController: true, Others: others}}
		})), "policy")
	}
	same(t, stays("kube_network_plugin: flannel"), true)
	same(t, stays("kube_network_plugin: flannel", "flannel"), true)
	same(t, stays("kube_network_plugin: flannel\nenable_network_policy: false"), false)
	same(t, stays("kube_network_plugin: cilium", "cilium"), false)
}

func TestKubeletsAreVerifiedOnlyOnceAllAreSigned(t *testing.T) {
	c := build(t, groupVars(""))
	same(t, []bool{c.VerifiesKubelets, c.VerifiesLater}, []bool{false, true})
	one := files{"host_vars/w2.yml": "kubelet_rotate_server_certificates: false"}
	same(t, build(t, one, withDefaults(spec.SafeDefaults)).VerifiesKubelets, false)
}

func TestTheDefaultAuditLogHasNoBodies(t *testing.T) {
	policy := string(fileOf(controlplane.Of(build(t, groupVars(""))).APIServer, "audit-policy-file"))
	if says(t, policy, "level: Metadata"); strings.Contains(policy, "level: Request") {
		t.Error(policy)
	}
}

func TestHardeningGuide(t *testing.T) {
	guide := groupVars(string(sharedtest.Read(t, "kubespray/hardening.yml")))
	same(t, open(t, guide).Warnings(), nil)
	c := build(t, guide)
	says(t, string(fileOf(controlplane.Of(c).APIServer, "admission-control-config-file")), "name: EventRateLimit", "cacheSize: 2000", "enforce: restricted", "- kube-system")
	same(t, controlplane.Of(c).HidesClusterInfo, true)
	same(t, strings.Join(kubelet.Of(c.Host("w1")).Allowed, " "),
		"10.0.0.1 10.0.0.2 10.0.0.3 10.0.0.4 10.233.64.0/18 192.168.10.110 192.168.10.111 192.168.10.112 link-local localhost")
}

func TestOIDCGoesIntoTheAuthenticationFile(t *testing.T) {
	const on = "kube_oidc_auth: true\nkube_oidc_url: https://id.example.com\nkube_oidc_client_id: app\n"
	for settings, mappings := range map[string]string{
		"":                                "{username: {claim: sub, prefix: 'https://id.example.com#'}}",
		"kube_oidc_username_claim: email": "{username: {claim: email, prefix: ''}}",
		"kube_oidc_username_prefix: '-'\nkube_oidc_groups_claim: teams": "{username: {claim: sub, prefix: ''}, groups: {claim: teams, prefix: ''}}",
	} {
		s := controlplane.Of(build(t, groupVars(on+settings))).APIServer
		hasArgs(t, s.Args, map[string]string{"oidc-issuer-url": "-", "anonymous-auth": "-"})
		fields(t, fileOf(s, "authentication-config"), "jwt: [{issuer: {url: 'https://id.example.com', audiences: [app]}, claimMappings: "+mappings+"}]")
	}
}

func TestHardeningThatCannotWorkIsRefused(t *testing.T) {
	for settings, want := range map[string]string{
		"kube_pod_security_default_enforce: restricted":                                                                                "rejects no pod",
		"kube_pod_security_use_default: true\nkube_pod_security_exemptions_namespaces: [a]":                                            "lacks kube-system",
		"kube_pod_security_use_default: true\nkube_version: 1.22.4":                                                                    "needs Kubernetes 1.23",
		"kube_kubeadm_apiserver_extra_args: {enable-admission-plugins: EventRateLimit}":                                                "has EventRateLimit",
		"kube_webhook_token_auth: true":                                                                                                "needs kube_webhook_token_auth_url",
		"kube_webhook_authorization: true\nkube_webhook_authorization_url: https://a.example.com":                                      "add Webhook",
		"kube_apiserver_verify_kubelets: true\nkubelet_rotate_server_certificates: false":                                              "no certificate from the cluster's CA",
		"kube_apiserver_use_authorization_config_file: true\nkube_apiserver_authorization_config_authorizers: [{type: RBAC, name: a}]": "lacks Node or RBAC",
	} {
		t.Run(settings, func(t *testing.T) {
			_, err := Open(load(t, groupVars(settings)), spec.CommandLine{})
			refused(t, err, want)
		})
	}
}
