package spec

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/internal/release"
)

// These are the checks of settings that are each valid, but with which a component exits as it starts.

// fileFlags name a file that the API server opens as it starts.
var fileFlags = strings.Fields(`admission-control-config-file audit-policy-file audit-webhook-config-file authentication-config authentication-token-webhook-config-file
	authorization-config authorization-policy-file authorization-webhook-config-file egress-selector-config-file encryption-provider-config oidc-ca-file token-auth-file tracing-config-file`)

// checkStartable does not judge a program that a patch may give further flags or volumes.
func (r *reader) checkStartable(c *Cluster, cp ControlPlane) {
	patched := func(program string) bool {
		return slices.ContainsFunc(cp.Patches, func(f File) bool { return strings.HasPrefix(path.Base(f.Path), program) })
	}
	if !patched(release.APIServer) {
		r.checkAPIServerNeeds(cp.APIServer.Args)
		r.checkMounted(c, cp.APIServer)
	}
	if !patched(release.ControllerManager) {
		r.checkElection(cp.ControllerManager.Args, controllerFlags, controllerArgs)
	}
	if !patched(release.Scheduler) {
		r.checkElection(cp.Scheduler.Args, schedulerFlags, schedulerArgs)
	}
}

func (r *reader) checkAPIServerNeeds(args map[string]string) {
	for _, need := range []struct {
		list, item, flag string
		by               *declaration
	}{
		{"enable-admission-plugins", "EventRateLimit", "admission-control-config-file", admissionOn.declaration},
		{"enable-admission-plugins", "ImagePolicyWebhook", "admission-control-config-file", admissionOn.declaration},
		{"authorization-mode", "Webhook", "authorization-webhook-config-file", authorizationModes.declaration},
		{"authorization-mode", "ABAC", "authorization-policy-file", authorizationModes.declaration},
	} {
		if slices.Contains(strings.Split(args[need.list], ","), need.item) && args[need.flag] == "" {
			r.refuse(fmt.Sprintf("has %s, and the API server does not start without its configuration", need.item),
				fmt.Sprintf("take it off the list, or name your file as %s in %s and mount it with %s", need.flag, apiServerArgs.name, apiServerVolumes.name),
				need.by, apiServerArgs.declaration)
		}
	}
	modes := strings.Split(args["authorization-mode"], ",")
	if len(sortedSet(modes)) < len(modes) && len(modes) > 1 {
		r.refuse("has a mode twice", "remove one", authorizationModes.declaration, apiServerArgs.declaration)
	}
	for file, flag := range map[string]string{"authorization-config": "authorization-mode", "authentication-config": "oidc-issuer-url"} {
		if args[file] != "" && args[flag] != "" {
			r.refuse(fmt.Sprintf("gives the API server both %s and %s, which it refuses", file, flag), "keep all of those settings in the file", apiServerArgs.declaration)
		}
	}
}

// checkMounted refuses a file that the API server's container would not have.
func (r *reader) checkMounted(c *Cluster, s Component) {
	// kubeadm and Kubespray mount the certificates and the trust stores. A volume of an earlier installer is known only after the survey.
	mounted := []string{c.Paths.Certs, "/etc/kubernetes/pki", "/etc/ssl", "/etc/pki", "/etc/ca-certificates", "/usr/share/ca-certificates", "/usr/local/share/ca-certificates"}
	for _, v := range s.Volumes {
		mounted = append(mounted, path.Clean(v.MountPath))
	}
	extra := apiServerArgs.get(r)
	for _, flag := range fileFlags {
		if file := extra[flag]; file != "" && !slices.ContainsFunc(mounted, func(dir string) bool { return inside(path.Clean(file), dir) }) {
			r.refuse(fmt.Sprintf("names a file as %s that the API server's container does not have", flag), "mount its directory with "+apiServerVolumes.name,
				apiServerArgs.declaration, apiServerVolumes.declaration)
		}
	}
}

func (r *reader) checkElection(args map[string]string, flags []binding, extra *variable[map[string]string]) {
	var involved []*declaration
	for _, b := range flags {
		if strings.HasPrefix(b.target, "leader-elect") {
			involved = append(involved, b.declaration)
		}
	}
	period := func(flag, standard string) time.Duration {
		d, _ := time.ParseDuration(cmp.Or(args["leader-elect-"+flag], standard)) // one that is none is zero, and so refused
		return d
	}
	lease, renew, retry := period("lease-duration", "15s"), period("renew-deadline", "10s"), period("retry-period", "2s")
	if args["leader-elect"] != "false" && (lease <= renew || renew <= retry*12/10 || retry <= 0) {
		r.refuse(fmt.Sprintf("no leader can be elected with a lease of %s, a renew deadline of %s and a retry period of %s", lease, renew, retry),
			"keep the lease above the deadline, and that above 1.2 retry periods", append(involved, extra.declaration)...)
	}
}

// checkCiphers refuses suites with which a server cannot offer HTTP/2, and so exits.
func (r *reader) checkCiphers() {
	suites := tlsCiphers.get(r)
	needed := []string{"TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"}
	if len(suites) > 0 && tlsMinVersion.get(r) != "VersionTLS13" && !slices.ContainsFunc(needed, func(s string) bool { return slices.Contains(suites, s) }) {
		r.refuse("lacks the suite that HTTP/2 needs, so the control plane would not start", "add "+needed[0], tlsCiphers.declaration, tlsMinVersion.declaration)
	}
}

// takenPorts are those that the cluster's programs listen on, wherever the inventory puts the rest.
var takenPorts = map[int]string{2379: "etcd", 2380: "etcd", 10250: "the kubelet", 10257: "the controller manager", 10259: "the scheduler"}

// checkPorts refuses two programs on one port of a host.
func (h hostReader) checkPorts(s *shared) {
	taken := maps.Clone(takenPorts)
	claim := func(port int, by *declaration) {
		if other := taken[port]; other != "" && port != 0 && !s.all.doubted[by] {
			h.refuse(fmt.Sprintf("is %d, which is also the port of %s", port, other), "give another", by)
		}
		taken[port] = by.name
	}
	if h.IsNode() {
		claim(s.API.Port, apiPort.declaration)
		for _, b := range kubeletFields {
			if b.target == "healthzPort" || b.target == "readOnlyPort" {
				v, _ := b.read(h.reader)
				port, _ := integer.parse(v) // its own kind has checked it
				claim(port, b.declaration)
			}
		}
	}
	if h.EtcdMember {
		claim(etcdMetricsAt.get(h.reader), etcdMetricsAt.declaration)
	}
}

// checkSyncPeriods refuses the periods that kube-proxy does.
func (r *reader) checkSyncPeriods() {
	periods := map[string]time.Duration{"MODE.syncPeriod": 30 * time.Second}
	var involved []*declaration
	for _, b := range proxyFields {
		if !strings.HasSuffix(b.target, ".syncPeriod") && !strings.HasSuffix(b.target, ".minSyncPeriod") {
			continue
		}
		involved = append(involved, b.declaration)
		v, _ := b.read(r)
		written, _ := v.scalar()
		if d, _ := time.ParseDuration(written); d > 0 { // zero is kube-proxy's default
			periods[b.target] = d
		}
	}
	if least, whole := periods["MODE.minSyncPeriod"], periods["MODE.syncPeriod"]; least > whole {
		r.refuse(fmt.Sprintf("kube-proxy does not start with a minimum sync period of %s above its sync period of %s", least, whole), "keep the minimum below", involved...)
	}
}
