package controlplane

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

func (r Steps) keptNamesFile(h *spec.Host) steps.Files {
	given := servingNames(r.Cluster)
	names := slices.DeleteFunc(slices.Sorted(slices.Values(r.KeptNames[h.Name])), func(name string) bool { return slices.Contains(given, name) })
	if len(names) == 0 {
		return nil
	}
	return steps.Files{{Path: layout.KeptNamesFile, Content: []byte(strings.Join(slices.Compact(names), "\n") + "\n")}}
}

// keptFlags returns the step that stores the flags which a program keeps from its earlier installer.
func keptFlags(program string, c Component) engine.Step {
	var content []byte
	for _, name := range slices.Sorted(maps.Keys(c.Kept)) {
		content = fmt.Appendf(content, "%s: %q\n", name, c.Kept[name])
	}
	return survey.Keep(steps.File{Path: survey.KeptFlags(program), Content: content})
}

// usualFlags are those that some version of kubeadm or Kubespray gives every cluster. They are
// either written again, or stand for what the program does anyway.
var usualFlags = map[string][]string{
	release.APIServer: strings.Fields(`advertise-address allow-privileged client-ca-file enable-bootstrap-token-auth etcd-cafile etcd-certfile etcd-keyfile
		etcd-servers insecure-port insecure-bind-address kubelet-client-certificate kubelet-client-key kubelet-preferred-address-types proxy-client-cert-file
		proxy-client-key-file requestheader-allowed-names requestheader-client-ca-file requestheader-extra-headers-prefix requestheader-group-headers
		requestheader-username-headers secure-port service-account-key-file service-account-signing-key-file service-cluster-ip-range tls-cert-file
		tls-private-key-file apiserver-count`),
	release.ControllerManager: strings.Fields(`address port allocate-node-cidrs authentication-kubeconfig authorization-kubeconfig bind-address client-ca-file
		cluster-cidr cluster-name cluster-signing-cert-file cluster-signing-key-file kubeconfig leader-elect node-cidr-mask-size-ipv4 requestheader-client-ca-file
		root-ca-file service-account-private-key-file service-cluster-ip-range use-service-account-credentials`),
	release.Scheduler: strings.Fields(`address port authentication-kubeconfig authorization-kubeconfig bind-address kubeconfig leader-elect`),
}

// usualValues are flags that are like those only with one value.
func usualValues(c *spec.Cluster) []string {
	return []string{
		"authorization-mode=Node,RBAC", "enable-admission-plugins=NodeRestriction", "service-account-issuer=https://kubernetes.default.svc." + c.DNS.Domain,
		"encryption-provider-config=" + path.Join(c.Paths.Certs, "secrets_encryption.yaml"), "config=" + path.Join(c.Paths.Config, "kubescheduler-config.yaml"),
		"enable-aggregator-routing=false", "service-account-lookup=true", "request-timeout=1m0s", "default-not-ready-toleration-seconds=300",
		"default-unreachable-toleration-seconds=300", "runtime-config=admissionregistration.k8s.io/v1alpha1", "controllers=*,bootstrapsigner,tokencleaner",
		"pod-eviction-timeout=5m0s", "leader-elect-lease-duration=15s", "leader-elect-renew-deadline=10s",
		// spray's own, on a host that has lost the record of who started its pods.
		"tls-cert-file=" + servingMount, "tls-private-key-file=" + servingMount,
	}
}

// LostFlags describes each flag of a host's inherited pods that the pods which replace them would lack.
func LostFlags(c *spec.Cluster, has *survey.Host) (lost []string) {
	for _, p := range []struct {
		name     string
		running  *corev1.Container
		settings Component
	}{
		{release.APIServer, has.APIServer, Of(c).APIServer},
		{release.ControllerManager, has.ControllerManager, Of(c).ControllerManager},
		{release.Scheduler, has.Scheduler, Of(c).Scheduler},
	} {
		if _, begun := has.Started[p.name]; begun || p.running == nil {
			continue
		}
		for _, arg := range slices.Concat(p.running.Command, p.running.Args) {
			flag, isFlag := strings.CutPrefix(arg, "--")
			name, value, hasValue := strings.Cut(flag, "=")
			_, set := p.settings.Args[name]
			usual := slices.Contains(usualFlags[p.name], name) || slices.ContainsFunc(usualValues(c), func(v string) bool { return strings.EqualFold(v, flag) })
			if isFlag && !set && !usual && (value != "" || !hasValue) {
				// The value is left out, since it may be secret.
				lost = append(lost, fmt.Sprintf("%s has --%s, which its new manifest would lack; keep it with %s", p.name, name, ExtraArgsOf(p.name)))
			}
		}
	}
	return lost
}
