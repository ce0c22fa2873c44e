//go:build e2e && long

package e2e

import (
	"context"
	"fmt"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"net"
	"strings"
	"testing"
)

const (
	ipv4, ipv6 = corev1.IPv4Protocol, corev1.IPv6Protocol
	// policyOverIPv6 passes the lab's kube-router off as the first that spray takes with IPv6. It can only deny all over that family.
	policyOverIPv6 = "kube_router_version: 2.1.1\nkube_router_image_tag: v2.1.0\n"
)

func TestDualStack(t *testing.T) { liveWith(t, "dual-stack", "ipv6_stack: true\n", ipv4, ipv6) }
func TestIPv6Only(t *testing.T) {
	liveWith(t, "ipv6", "ipv4_stack: false\nipv6_stack: true\n", ipv6)
}

// liveWith takes a cluster of these families through an install, a new worker, an upgrade and a reset.
func liveWith(t *testing.T, name, settings string, families ...corev1.IPFamily) {
	l := newLab(t, shape{name: name, controlPlanes: 1, workers: 2, ipv6: true, versions: []string{"1.33.4", "1.34.3"}})
	l.step("install", func(t *testing.T) {
		l.setVars(t, "families", settings+policyOverIPv6)
		l.enlist(t, "cp1", "worker1")
		l.spray(t, exitDone, "cluster")
	})
	l.step("scale", func(t *testing.T) {
		l.enlist(t, l.hosts()...)
		// Unset, the families are the cluster's.
		l.setVars(t, "families", policyOverIPv6)
		l.spray(t, exitDone, "scale")
		l.wantFamilies(t, "worker2", "worker1", families...)
	})
	t.Run("the_families_are_fixed", func(t *testing.T) {
		l.spray(t, exitUsage, "cluster", "-e", "ipv6_stack=false").says(t, "ipv6_stack", "cannot change")
		l.spray(t, exitUsage, "cluster", "-e", "kube_pods_subnet_ipv6=fd00:1::/112").says(t, "kube_pods_subnet_ipv6", "cannot change")
	})
	t.Run("policy", func(t *testing.T) {
		l.kube(t, `apply -f - <<'END'
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {matchLabels: {app: far}}, policyTypes: [Ingress]}}
END`)
		for _, ip := range strings.Fields(l.kube(t, "get pods -l app=far -o jsonpath={..podIPs[*].ip}")) {
			eventually(t, "the policy to close "+ip, func(context.Context) error {
				_, err := l.call("near", "get", net.JoinHostPort(ip, "8080"))
				return expect(err != nil && strings.Contains(err.Error(), "connection refused"), fmt.Sprint("the call ends with ", err))
			})
		}
		l.kube(t, "delete networkpolicy closed")
	})
	l.step("upgrade", func(t *testing.T) {
		l.spray(t, exitDone, "upgrade", "--to", "1.34.3", "--yes")
		l.setVars(t, "version", "kube_version: 1.34.3\n")
		l.wantVersion(t, "1.34.3", "3.6.")
		l.wantFamilies(t, "worker2", "worker1", families...)
		l.wantConverged(t, l.hosts())
		l.awaitHealth(t)
	})
	l.step("reset", l.resetBlank)
}

// TestTakeOverDualStack takes over a dual-stack cluster in Kubespray's layout, by an upgrade.
func TestTakeOverDualStack(t *testing.T) {
	v := kubespray133
	v.small, v.dualStack = true, true
	l := newLab(t, v.shape())
	l.step("built_without_spray", func(t *testing.T) {
		l.buildLikeKubespray(t, v)
		l.kube(t, "taint nodes cp1 node-role.kubernetes.io/control-plane-")
		l.wantFamilies(t, "cp1", "worker1", ipv4, ipv6)
		l.recordHeritage(t)
	})
	l.step("upgrade", func(t *testing.T) {
		l.spray(t, exitDone, "upgrade", "--to", v.next, "--yes")
		l.setVars(t, "version", "kube_version: "+v.next+"\n")
		l.wantHeritage(t)
		l.wantFamilies(t, "cp1", "worker1", ipv4, ipv6)
	})
	l.step("converged", func(t *testing.T) {
		l.spray(t, exitDone, "cluster")
		l.wantConverged(t, l.hosts())
	})
	l.step("reset", func(t *testing.T) { l.resetOfKubespray(t, l.hosts()...) })
}

// call has a pod of a Deployment run the probe against a host and path.
func (l *lab) call(deployment, verb, target string) (string, error) {
	return l.try("cp1", "kubectl --kubeconfig "+adminConf+" exec deploy/"+deployment+" -- /probe "+verb+" 'http://"+target+"'")
}

// wantFamilies has the Deployment near, on one node, fetch 1 MB from far, on another, over each family: by its pod's address, and
// by a Service's name. The first node then calls the other's NodePort.
func (l *lab) wantFamilies(t *testing.T, from, to string, families ...corev1.IPFamily) {
	t.Helper()
	for name, node := range map[string]string{"near": from, "far": to} {
		d := server(name, 1, node)
		d.Spec.Template.Spec.Containers[0].Lifecycle, d.Spec.Template.Spec.Tolerations = nil, []corev1.Toleration{{Key: "node-role.kubernetes.io/control-plane", Operator: corev1.TolerationOpExists}}
		create(t, l.api(t).AppsV1().Deployments(namespace).Create, d)
	}
	l.kube(t, "rollout status deploy/near deploy/far")
	l.settle(t)
	pods := strings.Fields(l.kube(t, "get pods -l app=far -o jsonpath={..podIPs[*].ip}"))
	if len(pods) != len(families) {
		t.Fatalf("the pod has the addresses %v; want one of each of %v", pods, families)
	}
	var nodeAddresses []string
	for i, family := range families {
		name, node := "far-"+strings.ToLower(string(family)), map[corev1.IPFamily]string{ipv4: address(to), ipv6: address6(to)}[family]
		nodeAddresses = append(nodeAddresses, node)
		equal(t, "that "+pods[i]+" is IPv6", strings.Contains(pods[i], ":"), family == ipv6)
		create(t, l.api(t).CoreV1().Services(namespace).Create, &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: corev1.ServiceSpec{Type: corev1.ServiceTypeNodePort, Selector: appLabels("far"), IPFamilies: []corev1.IPFamily{family},
				Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(8080)}}},
		})
		for _, target := range []string{net.JoinHostPort(pods[i], "8080"), name} {
			size := obtain(t, "1 MB from "+target, func(context.Context) (string, error) { return l.call("near", "size", target+"/bytes/1048576") })
			equal(t, "bytes from "+target, size, "1048576")
		}
		url := "http://" + net.JoinHostPort(node, l.kube(t, "get service "+name+" -o jsonpath={..nodePort}"))
		eventually(t, url, func(context.Context) error { return l.prints(from, "curl -gfsS -m 5 "+url, "far-") })
	}
	equal(t, "the addresses of "+to, strings.Fields(l.kube(t, "get node "+to+` -o 'jsonpath={.status.addresses[?(@.type=="InternalIP")].address}'`)), nodeAddresses)
}
