//go:build e2e && long

package e2e

import (
	"context"
	"fmt"
	"strings"
	"testing"
)

const (
	skipPods = "--skip-gate=network-pods"
	// hostFiles leaves out containers, of which those without an image come and go.
	hostFiles = files + services
)

func (l *lab) systemKubectl(t *testing.T, args string) string {
	t.Helper()
	return l.sh(t, "cp1", "kubectl --kubeconfig /etc/kubernetes/admin.conf -n kube-system "+args)
}

func (l *lab) resetBlank(t *testing.T) {
	t.Helper()
	l.spray(t, exitDone, "reset", "--yes")
	l.client = nil
	l.wantBlank(t, l.hosts()...)
}

// TestPlugins resets one small cluster between plugins.
func TestPlugins(t *testing.T) {
	l := newLab(t, shape{name: "plugins", controlPlanes: 1, workers: 1})
	t.Run("calico", l.calico)
	t.Run("calico-reset", l.resetOfTraces)
	t.Run("custom", l.customPlugin)
}

// calico has no images to run, so it is only accepted.
func (l *lab) calico(t *testing.T) {
	url := l.publishersManifest(t, "calico-v3.31.7.yaml", "projectcalico/calico/v3.31.7/manifests/calico.yaml")
	raw, _, _ := strings.Cut(url, "/projectcalico")
	settings := "raw_github_url: " + raw + "\nkube_network_plugin: calico\nquay_image_repo: quay.io/mirror\ncalico_pool_cidr: 10.233.64.0/19\ncalico_veth_mtu: 1400\n"
	l.setVars(t, "network", settings+"calico_ipip_mode: CrossSubnet\ncalico_pool_blocksize: 25\nglobal_as_num: 65001\n")
	l.spray(t, exitDone, "cluster", skipPods)
	equal(t, "the pools", l.systemKubectl(t, `get ippools -o jsonpath='{.items[*].metadata.name} {.items[*].spec}'`),
		`default-pool {"blockSize":25,"cidr":"10.233.64.0/19","ipipMode":"CrossSubnet","natOutgoing":true,"vxlanMode":"Never"}`)
	equal(t, "the AS", l.systemKubectl(t, `get bgpconfigurations default -o jsonpath='{.spec.asNumber}'`), "65001")
	contains(t, "calico-config", l.systemKubectl(t, `get cm calico-config -o jsonpath='{.data}'`), `"calico_backend":"bird"`, `"veth_mtu":"1400"`, "bandwidth")
	contains(t, "calico-node", l.systemKubectl(t, `get ds calico-node -o jsonpath='{.spec}'`), "quay.io/mirror/calico/node:v3.31.7", "can-reach=$(NODEIP)", "-bird-ready")
	l.wantNoChange(t, hostFiles, l.hosts(), exitDone, "cluster", skipPods)

	l.spray(t, exitFailed, "cluster", "-e", "kubeadm_init_timeout=4s").says(t, "calico-node", "quay.io/mirror/calico/cni:v3.31.7", "--skip-gate network-pods")
	l.spray(t, exitUsage, "cluster", "-e", "calico_pool_blocksize=26").says(t, "which has 25 while the inventory has 26")
	l.spray(t, exitUsage, "cluster", "-e", "kube_network_plugin=flannel").says(t, "which has calico while the inventory has flannel")

	// Without spray's records it is a Calico that another has installed.
	l.systemKubectl(t, "delete cm/spray-network-v1 secret/spray-addon-calico")
	l.systemKubectl(t, "annotate ds calico-node v1.spray/addon-")
	l.setVars(t, "network", settings+"calico_loglevel: warning\n")
	l.wantLeftAlone(t, "calico")
	l.spray(t, exitDone, "cluster", skipPods, "-e", "addons_adopt=calico")
	contains(t, "calico-node", l.systemKubectl(t, `get ds calico-node -o jsonpath='{.spec}'`), `"warning"`, "-bird-ready")
	l.wantNoChange(t, hostFiles, l.hosts(), exitDone, "cluster", skipPods)

	// The other encapsulation, on the same API server.
	l.systemKubectl(t, "delete ds/calico-node")
	l.systemKubectl(t, "delete ippools default-pool")
	l.spray(t, exitDone, "cluster", skipPods)
	contains(t, "the pool", l.systemKubectl(t, `get ippools default-pool -o jsonpath='{.spec}'`), `"vxlanMode":"Always"`, `"blockSize":26`)
	if set := l.systemKubectl(t, `get ds calico-node -o jsonpath='{.spec}'`); strings.Contains(set, "-bird-") {
		t.Errorf("without BGP, BIRD is probed: %s", set)
	}
}

// wantLeftAlone allows only the install of the standard CNI programs, any of which another's plugin may need.
func (l *lab) wantLeftAlone(t *testing.T, plugin string) {
	t.Helper()
	objects, unchanged := l.objects(t), l.watch(t, "cat /etc/cni/net.d/* 2>/dev/null || :", l.hosts()...)
	r := l.spray(t, exitDone, "cluster", "--tags", "network", "-e", "kube_network_plugin="+plugin)
	r.says(t, "spray did not install "+plugin)
	equal(t, "changes", r.recap(t).Changed, len(r.changed("download cni"))+len(r.changed("install cni")))
	equal(t, "the cluster's objects", l.objects(t), objects)
	unchanged()
}

// resetOfTraces puts on a host what the plugins' pods would, beside things of the operator's.
func (l *lab) resetOfTraces(t *testing.T) {
	const state = `ip -o link | cut -d: -f2; ip route; ip rule; iptables-save | grep '^-A' | grep -v KUBE- || :; ls /etc/cni/net.d /run/cilium /var/lib/calico 2>/dev/null || :`
	l.arrange(t, "worker1", `ip link add lxcbr0 type bridge; ip route add blackhole 192.0.2.0/24; iptables -A FORWARD -i lxcbr0 -j ACCEPT`,
		`ip link delete lxcbr0; ip route delete blackhole 192.0.2.0/24; iptables -D FORWARD -i lxcbr0 -j ACCEPT`)
	l.put(t, "worker1", "/etc/cni/net.d/operator.conf.cilium_bak", "{}\n")
	l.sh(t, "worker1", `mkdir -p /var/lib/calico /run/cilium/cgroupv2; echo worker1 > /var/lib/calico/nodename; mount -t tmpfs none /run/cilium/cgroupv2
echo '{"name": "k8s-pod-network"}' > /etc/cni/net.d/10-calico.conflist; : > /opt/cni/bin/calico
ip link add vxlan.calico type vxlan id 4096 dstport 4789; ip link add cilium_host type veth peer name cilium_net; ip link add weave type bridge
ip route add blackhole 10.233.70.0/26 proto 80; ip route add 10.233.71.0/26 via `+address("cp1")+` proto bird
ip rule add fwmark 0x200/0xf00 lookup 2004 pref 9
iptables -N cali-FORWARD; iptables -A FORWARD -m comment --comment cali:abc -j cali-FORWARD; iptables -A FORWARD -m comment --comment cali:def -j ACCEPT
iptables -t nat -N CILIUM_POST_nat; iptables -t nat -A POSTROUTING -j CILIUM_POST_nat`)
	l.resetBlank(t)
	left := l.sh(t, "worker1", state+"; rm /etc/cni/net.d/operator.conf")
	contains(t, "the operator's things", left, "lxcbr0", "blackhole 192.0.2.0/24", "-A FORWARD -i lxcbr0", "operator.conf")
	for _, trace := range []string{"cali", "cilium", "CILIUM", "weave", "2004"} {
		if strings.Contains(left, trace) {
			t.Errorf("%s is left in:\n%s", trace, left)
		}
	}
}

// bridgePlugin gives each node a /24 that is named after the end of its address. The test adds the routes.
const bridgePlugin = `apiVersion: apps/v1
kind: DaemonSet
metadata: {name: own-net}
spec:
  selector: {matchLabels: {app: own-net}}
  template:
    metadata: {labels: {app: own-net}}
    spec:
      hostNetwork: true
      tolerations: [{operator: Exists}]
      volumes: [{name: net, hostPath: {path: /etc/cni/net.d, type: DirectoryOrCreate}}]
      initContainers:
      - name: install
        image: registry.k8s.io/kube-proxy:v` + defaultVersion + `
        env: [{name: IP, valueFrom: {fieldRef: {fieldPath: status.hostIP}}}]
        volumeMounts: [{name: net, mountPath: /net}]
        command: [sh, -c]
        args:
        - |
          printf '{"cniVersion": "0.3.1", "name": "own", "plugins": [{"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "hairpinMode": true,
            "ipam": {"type": "host-local", "subnet": "10.233.%d.0/24"}}]}' $$((64 + ${IP##*.} % 64)) > /net/10-own.conflist
      containers: [{name: idle, image: "` + probeImage + `"}]
`

func (l *lab) customPlugin(t *testing.T) {
	l.write(t, "own-net.yaml", bridgePlugin)
	l.setVars(t, "network", "kube_network_plugin: custom_cni\ncustom_cni_manifests: [own-net.yaml]\nkubeadm_init_timeout: 60s\n")
	for host, route := range map[string]string{"cp1": "10.233.101.0/24 via " + address("worker1"), "worker1": "10.233.75.0/24 via " + address("cp1")} {
		l.sh(t, host, "ip route replace "+route)
	}
	l.spray(t, exitDone, "cluster")
	l.wantTraffic(t, "worker1", "worker1")
	l.wantConverged(t, l.hosts())
	for _, host := range l.hosts() {
		l.sh(t, host, "ip route flush proto boot root 10.233.64.0/18")
	}
	l.resetBlank(t)
}

// wantName waits until a host's own resolver gives a name that address.
func (l *lab) wantName(t *testing.T, host, name, want string) {
	t.Helper()
	eventually(t, name+" on "+host, func(context.Context) error {
		got, err := l.try(host, "getent ahostsv4 "+name)
		if err == nil && !strings.HasPrefix(got, want+" ") {
			err = fmt.Errorf("it is %s", got)
		}
		return err
	})
}
