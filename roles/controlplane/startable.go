package controlplane

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// fileFlags name a file that the API server opens as it starts.
var fileFlags = strings.Fields(`admission-control-config-file audit-policy-file audit-webhook-config-file authentication-config authentication-token-webhook-config-file
	authorization-config authorization-policy-file authorization-webhook-config-file egress-selector-config-file encryption-provider-config oidc-ca-file token-auth-file tracing-config-file`)

// checkStartable refuses settings that are each valid, but with which a component exits as it starts.
// It skips a program that a patch may give further flags or volumes.
func checkStartable(r *spec.Reader, c *spec.Cluster, cp Settings) {
	patched := func(program string) bool {
		return slices.ContainsFunc(c.Patches, func(f spec.File) bool { return strings.HasPrefix(path.Base(f.Path), program) })
	}
	if !patched(release.APIServer) {
		checkAPIServerNeeds(r, cp.APIServer)
		checkMounted(r, c, cp.APIServer)
	}
	if !patched(release.ControllerManager) {
		checkElection(r, cp.ControllerManager.Args, controllerFlags, controllerArgs)
	}
	if !patched(release.Scheduler) {
		checkElection(r, cp.Scheduler.Args, schedulerFlags, schedulerArgs)
	}
}

// checkAPIServerNeeds refuses flags that lack their configuration file, or that conflict.
func checkAPIServerNeeds(r *spec.Reader, s Component) {
	args := s.Args
	for _, need := range []struct {
		list, item, flag string
		by               vars.Var
	}{
		{"enable-admission-plugins", "EventRateLimit", "admission-control-config-file", admissionOn},
		{"enable-admission-plugins", "ImagePolicyWebhook", "admission-control-config-file", admissionOn},
		{"authorization-mode", "Webhook", "authorization-webhook-config-file", authorizationModes},
		{"authorization-mode", "ABAC", "authorization-policy-file", authorizationModes},
	} {
		// spray's own file for the admission plugins may be there for another one.
		lacks := args[need.flag] == "" || need.by == admissionOn && slices.ContainsFunc(s.Files, func(f spec.File) bool {
			return f.Path == args[need.flag] && !bytes.Contains(f.Content, []byte(need.item))
		})
		if lacks && slices.Contains(strings.Split(args[need.list], ","), need.item) {
			r.Refuse(fmt.Sprintf("has %s, and the API server does not start without its configuration", need.item),
				fmt.Sprintf("take it off the list, or name your file as %s in %s and mount it with %s", need.flag, apiServerArgs.Name, apiServerVolumes.Name),
				need.by, apiServerArgs)
		}
	}
	modes := strings.Split(args["authorization-mode"], ",")
	if len(vars.SortedSet(modes)) < len(modes) && len(modes) > 1 {
		r.Refuse("has a mode twice", "remove one", authorizationModes, apiServerArgs)
	}
	for file, flag := range map[string]string{"authorization-config": "authorization-mode", "authentication-config": "oidc-issuer-url"} {
		if args[file] != "" && args[flag] != "" {
			r.Refuse(fmt.Sprintf("gives the API server both %s and %s, which it refuses", file, flag), "keep all of those settings in the file", apiServerArgs)
		}
	}
}

// checkMounted refuses a file that the API server's container would not have.
func checkMounted(r *spec.Reader, c *spec.Cluster, s Component) {
	// kubeadm and Kubespray mount the certificates and the trust stores. A volume of an earlier installer is known only after the survey.
	mounted := []string{c.Paths.Certs, "/etc/kubernetes/pki", "/etc/ssl", "/etc/pki", "/etc/ca-certificates", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates"}
	for _, v := range s.Volumes {
		mounted = append(mounted, path.Clean(v.MountPath))
	}
	extra := apiServerArgs.Get(r)
	for _, flag := range fileFlags {
		if file := extra[flag]; file != "" && !slices.ContainsFunc(mounted, func(dir string) bool { return vars.Inside(path.Clean(file), dir) }) {
			r.Refuse(fmt.Sprintf("names a file as %s that the API server's container does not have", flag), "mount its directory with "+apiServerVolumes.Name,
				apiServerArgs, apiServerVolumes)
		}
	}
}

// checkElection refuses periods with which no leader can be elected.
func checkElection(r *spec.Reader, args map[string]string, flags []vars.Binding, extra *vars.Variable[map[string]string]) {
	var involved []vars.Var
	for _, b := range flags {
		if strings.HasPrefix(b.Target, "leader-elect") {
			involved = append(involved, b)
		}
	}
	period := func(flag, standard string) time.Duration {
		d, _ := time.ParseDuration(cmp.Or(args["leader-elect-"+flag], standard)) // one that is none is zero, and so refused
		return d
	}
	lease, renew, retry := period("lease-duration", "15s"), period("renew-deadline", "10s"), period("retry-period", "2s")
	if args["leader-elect"] != "false" && (lease <= renew || renew <= retry*12/10 || retry <= 0) {
		r.Refuse(fmt.Sprintf("no leader can be elected with a lease of %s, a renew deadline of %s and a retry period of %s", lease, renew, retry),
			"keep the lease above the deadline, and that above 1.2 retry periods", append(involved, extra)...)
	}
}

// checkCiphers refuses suites with which a server cannot offer HTTP/2, and so exits.
func checkCiphers(r *spec.Reader) {
	suites := spec.TLSCiphers.Get(r)
	needed := []string{"TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"}
	if len(suites) > 0 && spec.TLSMinVersion.Get(r) != "VersionTLS13" && !slices.ContainsFunc(needed, func(s string) bool { return slices.Contains(suites, s) }) {
		r.Refuse("lacks the suite that HTTP/2 needs, so the control plane would not start", "add "+needed[0], spec.TLSCiphers, spec.TLSMinVersion)
	}
}
