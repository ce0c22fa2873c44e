package roles

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"math/big"
	"strings"
	"testing"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/roles/controlplane"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/kubeproxy"
)

// hasArgs compares the named flags; "-" stands for an absent one.
func hasArgs(t *testing.T, args, want map[string]string) {
	t.Helper()
	got := map[string]string{}
	for name := range want {
		value, ok := args[name]
		got[name] = vars.If(ok, value, "-")
	}
	same(t, got, want)
}

func TestBuiltInFlags(t *testing.T) {
	cp := *controlplane.Of(build(t, groupVars("kube_version: 1.34.3")))
	hasArgs(t, cp.APIServer.Args, map[string]string{
		"bind-address": "0.0.0.0", "profiling": "false", "event-ttl": "1h0m0s", "service-node-port-range": "30000-32767", "shutdown-send-retry-after": "true",
		"apiserver-count": "-", "authorization-mode": "-", "enable-admission-plugins": "-", "service-cluster-ip-range": "-", "feature-gates": "-",
	})
	same(t, cp.Scheduler, controlplane.Component{Args: map[string]string{"bind-address": "0.0.0.0", "profiling": "false"}})
	hasArgs(t, cp.ControllerManager.Args, map[string]string{"node-cidr-mask-size": "24", "node-monitor-grace-period": "40s", "kube-api-burst": "150", "cloud-provider": "-"})

	old := *controlplane.Of(build(t, groupVars("kube_version: v1.12.7\ntls_min_version: VersionTLS12")))
	same(t, old.Scheduler.Args, map[string]string{"profiling": "false"})
	hasArgs(t, old.APIServer.Args, map[string]string{"tls-min-version": "VersionTLS12", "shutdown-send-retry-after": "-"})
}

func TestControlPlaneSettings(t *testing.T) {
	c := build(t, groupVars(`
cloud_provider: external
kube_feature_gates: [B=true, A=False]
kube_scheduler_feature_gates: {C: yes}
kubeadm_feature_gates: [D=true]
tls_cipher_suites: [TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305, TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256]
authorization_modes: [Node, RBAC, AlwaysDeny]
kube_apiserver_enable_admission_plugins: [AlwaysPullImages]
kube_apiserver_disable_admission_plugins: [DefaultStorageClass]
kube_api_runtime_config: [a/v1=true, b/v1=false]
kube_kubeadm_apiserver_extra_args: {--profiling: true, max_requests_inflight: 800, api-audiences: [a, b], oidc-groups-prefix: ""}
controller_manager_extra_volumes:
  - {name: a, hostPath: /a, mountPath: /in/a}
  - {name: b, hostPath: /b, mountPath: /in/b, readOnly: false}
  - {name: c, hostPath: /c, mountPath: /in/c, writable: true}
`))
	cp := *controlplane.Of(c)
	hasArgs(t, cp.APIServer.Args, map[string]string{
		"feature-gates": "A=false,B=true", "authorization-mode": "Node,RBAC,AlwaysDeny", "runtime-config": "a/v1=true,b/v1=false",
		"enable-admission-plugins": "AlwaysPullImages,NodeRestriction", "disable-admission-plugins": "DefaultStorageClass",
		"profiling": "true", "max-requests-inflight": "800", "api-audiences": "a,b", "oidc-groups-prefix": "", "cloud-provider": "-",
	})
	hasArgs(t, cp.Scheduler.Args, map[string]string{"feature-gates": "C=true", "tls-cipher-suites": "TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305,TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"})
	hasArgs(t, cp.ControllerManager.Args, map[string]string{"cloud-provider": "external"})
	same(t, cp.KubeadmFeatureGates, map[string]bool{"D": true})
	same(t, cp.ControllerManager.Volumes, []spec.Volume{{Name: "a", HostPath: "/a", MountPath: "/in/a", ReadOnly: true}, {Name: "b", HostPath: "/b", MountPath: "/in/b", ReadOnly: false}, {Name: "c", HostPath: "/c", MountPath: "/in/c", ReadOnly: false}})
	says(t, strings.Join(kubelet.Of(c.Host("w1")).Flags, " "), "--cloud-provider=external")
	fields(t, kubelet.Of(c.Host("w1")).Config, "featureGates: {A: false, B: true}\ntlsCipherSuites: [TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305, TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256]")
	fields(t, kubeproxy.Of(c).Config, "featureGates: {A: false, B: true}")

	off := controlplane.Of(build(t, groupVars("kube_apiserver_disable_admission_plugins: [NodeRestriction]"))).APIServer
	hasArgs(t, off.Args, map[string]string{"enable-admission-plugins": ""})
}

func TestOIDC(t *testing.T) {
	const on = "kube_oidc_auth: true\nkube_oidc_url: https://id.example.com\nkube_oidc_client_id: 1234\nkube_oidc_groups_prefix: 'oidc:'\n"
	key := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	der, err := x509.CreateCertificate(nil, template, template, key.Public(), key)
	if err != nil {
		t.Fatal(err)
	}
	ca := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})

	kept := withDefaults(spec.KeptDefaults)
	s := controlplane.Of(build(t, groupVars(on+"kube_oidc_ca_cert: "+base64.StdEncoding.EncodeToString(ca)), kept)).APIServer
	hasArgs(t, s.Args, map[string]string{"oidc-issuer-url": "https://id.example.com", "oidc-client-id": "1234", "oidc-groups-prefix": "oidc:",
		"oidc-username-claim": "-", "oidc-ca-file": "/etc/kubernetes/ssl/openid-ca.pem"})
	same(t, s.Files, []spec.File{{Path: "/etc/kubernetes/ssl/openid-ca.pem", Content: ca}})
	same(t, s.Volumes, nil)

	s = controlplane.Of(build(t, groupVars(on+"kube_oidc_ca_file: /srv/id/ca.pem"), kept)).APIServer
	same(t, s.Volumes, []spec.Volume{{Name: "oidc-ca", HostPath: "/srv/id", MountPath: "/srv/id", ReadOnly: true}})
}

func TestAudit(t *testing.T) {
	const policyDir = "/etc/kubernetes/audit-policy"
	kept := withDefaults(spec.KeptDefaults)
	s := controlplane.Of(build(t, groupVars("kubernetes_audit: true"), kept)).APIServer
	hasArgs(t, s.Args, map[string]string{"audit-policy-file": s.Files[0].Path, "audit-log-path": "/var/log/audit/kube-apiserver-audit.log", "audit-log-maxbackup": "10"})
	same(t, s.Volumes, []spec.Volume{{Name: "audit-policy", HostPath: policyDir, MountPath: policyDir, ReadOnly: true}, {Name: "audit-logs", HostPath: "/var/log/kubernetes/audit", MountPath: "/var/log/audit", ReadOnly: false}})
	says(t, string(s.Files[0].Content), "secrets", "level: RequestResponse")

	for _, rules := range []string{"[{level: Metadata, users: [a]}]", "|\n  - level: Metadata\n    users: [a]"} {
		s = controlplane.Of(build(t, groupVars("kubernetes_audit: true\naudit_log_path: '-'\naudit_policy_custom_rules: "+rules), kept)).APIServer
		fields(t, s.Files[0].Content, "{apiVersion: audit.k8s.io/v1, kind: Policy, rules: [{level: Metadata, users: [a]}]}")
		same(t, len(s.Volumes), 1)
	}
	_, err := Open(load(t, groupVars("kubernetes_audit: true\naudit_policy_custom_rules: [{level: None, verb: [get]}]")), spec.CommandLine{})
	refused(t, err, "did you mean verbs?")
}

func TestPatches(t *testing.T) {
	c := build(t, groupVars(`kubeadm_patches:
  - {target: kube-apiserver, patch: {spec: {priority: 1}}}
  - {target: kube-apiserver, type: json, patch: [{op: remove, path: /a}]}`))
	same(t, c.Patches, []spec.File{
		{Path: "/etc/kubernetes/patches/kube-apiserver0001+strategic.yaml", Content: []byte("spec:\n  priority: 1\n")},
		{Path: "/etc/kubernetes/patches/kube-apiserver0002+json.yaml", Content: []byte("- op: remove\n  path: /a\n")},
	})

	c = build(t, files{
		"group_vars/all.yml":             "kubeadm_patches: {enabled: true, source_dir: '{{ inventory_dir }}/mine', dest_dir: /srv/p}",
		"mine/kube-scheduler+merge.yaml": "a: b\n",
		"mine/README":                    "",
	})
	same(t, c.PatchesDir, "/srv/p")
	same(t, c.Patches, []spec.File{{Path: "/srv/p/kube-scheduler+merge.yaml", Content: []byte("a: b\n")}})
}

func TestKubeProxy(t *testing.T) {
	const tuned = `kube_proxy_conntrack_max_per_core: 0
kube_proxy_strict_arp: true
kube_proxy_scheduler: lc
kube_proxy_masquerade_all: true
kube_proxy_sync_period: 10
kube_proxy_nodeport_addresses_cidr: 10.0.0.0/8
kube_proxy_nodeport_addresses: "{% if kube_proxy_nodeport_addresses_cidr is defined %}[{{ kube_proxy_nodeport_addresses_cidr }}]{% else %}[]{% endif %}"
kube_proxy_mode: `
	for mode, want := range map[string]string{
		"iptables": "iptables: {masqueradeAll: true, syncPeriod: 10s}, ipvs: null, nftables: null",
		"nftables": "nftables: {masqueradeAll: true, syncPeriod: 10s}, ipvs: null, iptables: null",
		"ipvs":     "iptables: {masqueradeAll: true}, ipvs: {scheduler: lc, strictARP: true, syncPeriod: 10s}",
	} {
		k := *kubeproxy.Of(build(t, groupVars(tuned+mode)))
		fields(t, k.Config, fmt.Sprintf(`{kind: KubeProxyConfiguration, mode: %s, clusterCIDR: 10.233.64.0/18, conntrack: {maxPerCore: 0}, nodePortAddresses: [10.0.0.0/8],
  clientConnection: {kubeconfig: /var/lib/kube-proxy/kubeconfig.conf}, %s}`, mode, want))
	}
	for written, enabled := range map[string]bool{
		"kube_proxy_remove: true":                                            false,
		"cilium_kube_proxy_replacement: true":                                true,
		"cilium_kube_proxy_replacement: strict\nkube_network_plugin: cilium": false,
	} {
		same(t, build(t, groupVars(written), func(o *spec.Observed) { o.Live = &spec.Live{} }).KubeProxy.Enabled, enabled)
	}
}
