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
	"github.com/spray/spray/internal/settings"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
	"github.com/spray/spray/internal/vars"
)

// RunsInheritedPods reports whether any of the host's three pods runs from a manifest that spray did not write.
func RunsInheritedPods(has *survey.Host) bool {
	return has.APIServer != nil && slices.ContainsFunc(podNames, func(pod string) bool {
		_, begun := has.Started[pod]
		return !begun
	})
}

// keepFlags gives args the values that any control plane has kept for the flags of these variables, where those are unset.
// It returns the flags that it has set.
func keepFlags(r *spec.Reader, c *spec.Cluster, program string, args map[string]string, variables map[string]vars.Var) map[string]string {
	kept := map[string]string{}
	for _, h := range c.ControlPlanes() {
		running := r.Seen.Kept[h.Name].Flags[program]
		for name, d := range variables {
			if value := running[name]; value != "" && kept[name] == "" && !r.IsSet(d) && !settings.Same(value, args[name]) {
				kept[name] = value
			}
		}
	}
	// Health checks and the host's own kubelet reach each program through the loopback address.
	if !slices.Contains([]string{"0.0.0.0", "::", "127.0.0.1"}, kept["bind-address"]) || program == release.APIServer && kept["bind-address"] == "127.0.0.1" {
		delete(kept, "bind-address")
	}
	maps.Copy(args, kept)
	return kept
}

// keepableFlags returns the flags of a program whose running values are kept, with their variables.
func keepableFlags(p program, args map[string]string) map[string]vars.Var {
	variables := map[string]vars.Var{"profiling": profiling}
	bindings := p.flags
	if p.name == release.APIServer {
		if variables["bind-address"] = spec.APIBind; args["authentication-config"] == "" {
			variables["anonymous-auth"] = anonymousAuth
		}
		if args["audit-log-path"] != "" {
			bindings = slices.Concat(bindings, auditFlags)
		}
	}
	for _, b := range bindings {
		variables[b.Target] = b
	}
	// Kubespray 2.8 turns on an alpha API here that later API servers refuse.
	delete(variables, "runtime-config")
	return variables
}

// keptNamesFile returns the file of the names that h's serving certificate keeps beyond the inventory's, if there are any.
func (s Steps) keptNamesFile(h *spec.Host) steps.Files {
	given := servingNames(s.Cluster)
	names := slices.DeleteFunc(slices.Sorted(slices.Values(s.KeptNames[h.Name])), func(name string) bool { return slices.Contains(given, name) })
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

// usualValues returns the flags that count as usual only with one value.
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
		extra    string
	}{
		{release.APIServer, has.APIServer, Of(c).APIServer, apiServerArgs.Name},
		{release.ControllerManager, has.ControllerManager, Of(c).ControllerManager, controllerArgs.Name},
		{release.Scheduler, has.Scheduler, Of(c).Scheduler, schedulerArgs.Name},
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
				lost = append(lost, fmt.Sprintf("%s has --%s, which its new manifest would lack; keep it with %s", p.name, name, p.extra))
			}
		}
	}
	return lost
}
