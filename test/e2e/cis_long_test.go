//go:build e2e && long

package e2e

import (
	"encoding/json"
	"maps"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// The columns of the table in docs/security.md.
const (
	cisDefault = iota
	cisHardened
)

// wantCIS compares a column of the manual's table with what the hosts show.
func (l *lab) wantCIS(t *testing.T, column int) {
	page, err := os.ReadFile("../../docs/security.md")
	must(t, err)
	stated := map[string]bool{}
	for _, row := range regexp.MustCompile(`(?m)^\| (\d\.[\d., to]+) \|[^|]+\| (pass|fail) \| (pass|fail) \|`).FindAllStringSubmatch(string(page), -1) {
		for ids := range strings.SplitSeq(row[1], ", ") {
			first, last, isRange := strings.Cut(ids, " to ")
			if !isRange {
				last = first
			}
			dot := strings.LastIndex(first, ".") + 1
			for n := number(first[dot:]); n <= number(last[dot:]); n++ {
				stated[first[:dot]+strconv.Itoa(n)] = row[2+column] == "pass"
			}
		}
	}
	found := l.cisControlPlane(t, "cp1")
	maps.Copy(found, l.cisEtcd(t, append(withRole(l.hosts(), "etcd"), "cp1")[0]))
	maps.Copy(found, l.cisNode(t, "worker1"))
	equal(t, "the checks that pass", found, stated)
}

func number(text string) int {
	n, _ := strconv.Atoi(text) // all else counts as 0
	return n
}

// flagsOf returns the flags of a running program.
func (l *lab) flagsOf(t *testing.T, host, program string) map[string]string {
	t.Helper()
	flags := map[string]string{}
	for line := range strings.Lines(l.sh(t, host, `tr '\0' '\n' </proc/$(pgrep -nx `+program[:min(len(program), 15)]+`)/cmdline`)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		flags[strings.TrimPrefix(name, "--")] = value
	}
	return flags
}

// fileChecks returns two tests of a host's files, which must exist: that none has more rights than a mode, and that root owns all.
func (l *lab) fileChecks(t *testing.T, host string) (atMost func(mode uint64, paths string) bool, roots func(paths string) bool) {
	atMost = func(mode uint64, paths string) bool {
		return !slices.ContainsFunc(strings.Fields(l.sh(t, host, "stat -Lc %a "+paths)), func(text string) bool {
			has, err := strconv.ParseUint(text, 8, 32)
			return err != nil || has&^mode != 0
		})
	}
	return atMost, func(paths string) bool { return l.sh(t, host, "stat -Lc %U:%G "+paths+" | sort -u") == "root:root" }
}

// strongCiphers reports whether a list names suites, and only those with forward secrecy and AEAD.
func strongCiphers(suites []string) bool {
	strong := regexp.MustCompile(`^TLS_(ECDHE_\w+_WITH_)?(AES_\d+_GCM|CHACHA20_POLY1305)`)
	return len(suites) > 0 && !slices.ContainsFunc(suites, func(s string) bool { return !strong.MatchString(s) })
}

func (l *lab) cisControlPlane(t *testing.T, host string) map[string]bool {
	const pods, conf, pki = "/etc/kubernetes/manifests/kube-", "/etc/kubernetes/", "/etc/kubernetes/ssl/"
	atMost, roots := l.fileChecks(t, host)
	api, manager, scheduler := l.flagsOf(t, host, "kube-apiserver"), l.flagsOf(t, host, "kube-controller-manager"), l.flagsOf(t, host, "kube-scheduler")
	given := func(flags ...string) bool {
		return !slices.ContainsFunc(flags, func(f string) bool { return api[f] == "" })
	}
	lists := func(flag, item string) bool { return slices.Contains(strings.Split(api[flag], ","), item) }
	const on, off, modes = "enable-admission-plugins", "disable-admission-plugins", "authorization-mode"
	firstProvider := l.sh(t, host, "grep -m 1 -oE 'identity|aescbc|aesgcm|secretbox|kms' "+api["encryption-provider-config"]+" </dev/null || :")
	return map[string]bool{
		"1.1.1": atMost(0o600, pods+"apiserver.yaml"), "1.1.2": roots(pods + "apiserver.yaml"),
		"1.1.3": atMost(0o600, pods+"controller-manager.yaml"), "1.1.4": roots(pods + "controller-manager.yaml"),
		"1.1.5": atMost(0o600, pods+"scheduler.yaml"), "1.1.6": roots(pods + "scheduler.yaml"),
		"1.1.9": atMost(0o600, "/etc/cni/net.d/*"), "1.1.10": roots("/etc/cni/net.d/*"),
		"1.1.13": atMost(0o600, conf+"*admin.conf"), "1.1.14": roots(conf + "*admin.conf"),
		"1.1.15": atMost(0o600, conf+"scheduler.conf"), "1.1.16": roots(conf + "scheduler.conf"),
		"1.1.17": atMost(0o600, conf+"controller-manager.conf"), "1.1.18": roots(conf + "controller-manager.conf"),
		"1.1.19": roots("$(find " + pki + ")"), "1.1.20": atMost(0o644, pki+"*.crt"), "1.1.21": atMost(0o600, pki+"*.key"),

		"1.2.1": api["anonymous-auth"] == "false", "1.2.2": !given("token-auth-file"), "1.2.3": lists(on, "DenyServiceExternalIPs"),
		"1.2.4": given("kubelet-client-certificate", "kubelet-client-key"), "1.2.5": given("kubelet-certificate-authority"),
		"1.2.6": !lists(modes, "AlwaysAllow"), "1.2.7": lists(modes, "Node"), "1.2.8": lists(modes, "RBAC"),
		"1.2.9": lists(on, "EventRateLimit"), "1.2.10": !lists(on, "AlwaysAdmit"), "1.2.11": lists(on, "AlwaysPullImages"),
		"1.2.12": !lists(off, "ServiceAccount"), "1.2.13": !lists(off, "NamespaceLifecycle"), "1.2.14": lists(on, "NodeRestriction"),
		"1.2.15": api["profiling"] == "false", "1.2.16": given("audit-log-path"), "1.2.17": number(api["audit-log-maxage"]) >= 30,
		"1.2.18": number(api["audit-log-maxbackup"]) >= 10, "1.2.19": number(api["audit-log-maxsize"]) >= 100,
		"1.2.20": given("request-timeout"), "1.2.21": api["service-account-lookup"] != "false", "1.2.22": given("service-account-key-file"),
		"1.2.23": given("etcd-certfile", "etcd-keyfile"), "1.2.24": given("tls-cert-file", "tls-private-key-file"),
		"1.2.25": given("client-ca-file"), "1.2.26": given("etcd-cafile"), "1.2.27": given("encryption-provider-config"),
		"1.2.28": slices.Contains([]string{"aescbc", "secretbox", "kms"}, firstProvider),
		"1.2.29": strongCiphers(strings.Split(api["tls-cipher-suites"], ",")), "1.2.30": api["service-account-extend-token-expiration"] == "false",

		"1.3.1": manager["terminated-pod-gc-threshold"] != "", "1.3.2": manager["profiling"] == "false",
		"1.3.3": manager["use-service-account-credentials"] == "true", "1.3.4": manager["service-account-private-key-file"] != "",
		"1.3.5": manager["root-ca-file"] != "", "1.3.6": !strings.Contains(manager["feature-gates"], "RotateKubeletServerCertificate=false"),
		"1.3.7": manager["bind-address"] == "127.0.0.1", "1.4.1": scheduler["profiling"] == "false", "1.4.2": scheduler["bind-address"] == "127.0.0.1",
	}
}

// cisEtcd takes the member's environment file for the pod specification that the benchmark expects.
func (l *lab) cisEtcd(t *testing.T, host string) map[string]bool {
	atMost, roots := l.fileChecks(t, host)
	env := map[string]string{}
	for line := range strings.Lines(l.sh(t, host, `tr '\0' '\n' </proc/$(pgrep -nx etcd)/environ`)) {
		name, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		env[strings.TrimPrefix(name, "ETCD_")] = value
	}
	return map[string]bool{
		"1.1.7": atMost(0o600, "/etc/etcd.env"), "1.1.8": roots("/etc/etcd.env"),
		"1.1.11": atMost(0o700, env["DATA_DIR"]), "1.1.12": l.sh(t, host, "stat -c %U:%G "+env["DATA_DIR"]) == "etcd:etcd",
		"2.1": env["CERT_FILE"] != "" && env["KEY_FILE"] != "", "2.2": env["CLIENT_CERT_AUTH"] == "true", "2.3": env["AUTO_TLS"] != "true",
		"2.4": env["PEER_CERT_FILE"] != "" && env["PEER_KEY_FILE"] != "", "2.5": env["PEER_CLIENT_CERT_AUTH"] == "true", "2.6": env["PEER_AUTO_TLS"] != "true",
		"2.7": l.sh(t, host, "cat "+env["TRUSTED_CA_FILE"]) != l.sh(t, "cp1", "cat /etc/kubernetes/ssl/ca.crt"),
	}
}

func (l *lab) cisNode(t *testing.T, host string) map[string]bool {
	const unit = "/etc/systemd/system/kubelet.service"
	var z struct {
		Config struct {
			Authentication struct {
				Anonymous struct{ Enabled bool }
				X509      struct{ ClientCAFile string }
			}
			Authorization                                                                  struct{ Mode string }
			ReadOnlyPort, EventRecordQPS, PodPidsLimit                                     int
			StreamingConnectionIdleTimeout                                                 string
			MakeIPTablesUtilChains, RotateCertificates, ServerTLSBootstrap, SeccompDefault bool
			TLSCipherSuites                                                                []string
			FeatureGates                                                                   map[string]bool
		} `json:"kubeletconfig"`
	}
	must(t, json.Unmarshal([]byte(l.kube(t, "get --raw /api/v1/nodes/"+host+"/proxy/configz")), &z))
	atMost, roots := l.fileChecks(t, host)
	c, flags := z.Config, l.flagsOf(t, host, "kubelet")
	ca, proxyConfig := c.Authentication.X509.ClientCAFile, "/proc/$(pgrep -nx kube-proxy)/root/var/lib/kube-proxy/kubeconfig.conf"
	rotates, gated := c.FeatureGates["RotateKubeletServerCertificate"]
	return map[string]bool{
		"4.1.1": atMost(0o600, unit), "4.1.2": roots(unit), "4.1.3": atMost(0o600, proxyConfig), "4.1.4": roots(proxyConfig),
		"4.1.5": atMost(0o600, flags["kubeconfig"]), "4.1.6": roots(flags["kubeconfig"]), "4.1.7": atMost(0o644, ca), "4.1.8": roots(ca),
		"4.1.9": atMost(0o600, flags["config"]), "4.1.10": roots(flags["config"]),

		"4.2.1": !c.Authentication.Anonymous.Enabled, "4.2.2": c.Authorization.Mode == "Webhook", "4.2.3": ca != "", "4.2.4": c.ReadOnlyPort == 0,
		"4.2.5": c.StreamingConnectionIdleTimeout != "0s", "4.2.6": c.MakeIPTablesUtilChains, "4.2.7": flags["hostname-override"] == "",
		"4.2.8": c.EventRecordQPS >= 0, "4.2.9": c.ServerTLSBootstrap, "4.2.10": c.RotateCertificates, "4.2.11": c.ServerTLSBootstrap && (rotates || !gated),
		"4.2.12": strongCiphers(c.TLSCipherSuites), "4.2.13": c.PodPidsLimit > 0, "4.2.14": c.SeccompDefault,
		"4.3.1": strings.Contains(l.sh(t, host, "ss -Hltn sport = :10249"), "127.0.0.1:10249"),
	}
}
