package survey

import (
	"cmp"
	"context"
	"encoding/json"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/spec"
)

// readPlugin reads what cannot change from the objects of the plugin that set belongs to. What is malformed stays unknown.
func (l *Live) readPlugin(ctx context.Context, set *appsv1.DaemonSet) error {
	n, pod := &l.Settings.Network, set.Spec.Template.Spec
	config := func(name string) (map[string]string, error) {
		configMap, err := l.API.CoreV1().ConfigMaps(set.Namespace).Get(ctx, name, metav1.GetOptions{})
		return configMap.Data, kube.IgnoreNotFound(err)
	}
	switch {
	case PluginOf(set) == "flannel" && n.Flannel.Backend == "":
		data, err := config("kube-flannel-cfg")
		n.Flannel = flannelSettings(data)
		return err
	case set.Name == "calico-node":
		data, err := config("calico-config")
		if n.Calico = calicoSettings(pod, data); err != nil {
			return err
		}
		pools, err := l.API.CoreV1().RESTClient().Get().AbsPath("/apis/crd.projectcalico.org/v1/ippools").SetHeader("Accept", "application/json").DoRaw(ctx)
		n.Calico.Pools = calicoPools(pools)
		return kube.IgnoreNotFound(err)
	case set.Name == "cilium":
		data, err := config("cilium-config")
		n.Cilium = ciliumSettings(pod, data)
		return err
	case set.Name == "weave-net":
		n.Weave, _ = netip.ParsePrefix(envOf(pod, "IPALLOC_RANGE"))
	}
	return nil
}

func envOf(pod corev1.PodSpec, name string) string {
	for _, c := range pod.Containers {
		if i := slices.IndexFunc(c.Env, func(e corev1.EnvVar) bool { return e.Name == name }); i >= 0 {
			return c.Env[i].Value
		}
	}
	return ""
}

func flannelSettings(data map[string]string) spec.Flannel {
	var config struct {
		Backend struct {
			Type      string
			VNI, Port int
		}
	}
	if json.Unmarshal([]byte(data["net-conf.json"]), &config) != nil {
		return spec.Flannel{}
	}
	b := config.Backend
	if b.Type != "vxlan" {
		return spec.Flannel{Backend: b.Type}
	}
	return spec.Flannel{Backend: b.Type, VNI: cmp.Or(b.VNI, 1), Port: cmp.Or(b.Port, 8472)}
}

// networkName finds the name in a CNI configuration that is no JSON until its placeholders are filled.
var networkName = regexp.MustCompile(`"name":\s*"([^"]+)"`)

func calicoSettings(pod corev1.PodSpec, data map[string]string) spec.LiveCalico {
	c := spec.LiveCalico{Version: podVersion(pod), Backend: data["calico_backend"], OnEtcd: data["etcd_endpoints"] != ""}
	c.VNI, _ = strconv.Atoi(envOf(pod, "FELIX_VXLANVNI"))
	c.Port, _ = strconv.Atoi(envOf(pod, "FELIX_VXLANPORT"))
	if match := networkName.FindStringSubmatch(data["cni_network_config"]); match != nil {
		c.Network = match[1]
	}
	return c
}

func calicoPools(list []byte) (pools []spec.CalicoPool) {
	var found struct {
		Items []struct {
			Metadata struct{ Name string }
			Spec     struct {
				CIDR                netip.Prefix
				BlockSize           int
				IPIPMode, VXLANMode string
			}
		}
	}
	_ = json.Unmarshal(list, &found) // an error's body lists none
	for _, item := range found.Items {
		if s := item.Spec; s.CIDR.Addr().Is4() {
			pools = append(pools, spec.CalicoPool{Name: item.Metadata.Name, Range: s.CIDR, BlockSize: s.BlockSize, IPIP: s.IPIPMode, VXLAN: s.VXLANMode})
		}
	}
	return pools
}

func ciliumSettings(pod corev1.PodSpec, data map[string]string) spec.LiveCilium {
	c := spec.LiveCilium{Version: podVersion(pod), Tunnel: cmp.Or(data["tunnel-protocol"], data["tunnel"]), IPAM: data["ipam"]}
	if data["routing-mode"] == "native" {
		c.Tunnel = "disabled"
	}
	first, _, _ := strings.Cut(data["cluster-pool-ipv4-cidr"], " ")
	c.Range, _ = netip.ParsePrefix(first)
	c.Mask, _ = strconv.Atoi(data["cluster-pool-ipv4-mask-size"])
	c.ReplacesProxy = data["kube-proxy-replacement"] == "true" || data["kube-proxy-replacement"] == "strict"
	return c
}

func cacheSettings(set *appsv1.DaemonSet) (cache spec.LiveCache) {
	if set.Spec.Selector != nil {
		cache.App = set.Spec.Selector.MatchLabels["k8s-app"]
	}
	cache.MountsUpstreams = slices.ContainsFunc(set.Spec.Template.Spec.Volumes, IsUpstreamVolume)
	for _, c := range set.Spec.Template.Spec.Containers {
		if set.Labels[kube.KubesprayLabel] != "" {
			cache.Image = cmp.Or(cache.Image, c.Image)
		}
		args := strings.FieldsFunc(strings.Join(c.Args, " "), func(r rune) bool { return r == ' ' || r == '=' || r == ',' })
		if i := slices.Index(args, "-localip"); i >= 0 && i+1 < len(args) {
			cache.IP, _ = netip.ParseAddr(args[i+1])
		}
	}
	return cache
}

// IsUpstreamVolume reports whether a DNS pod's volume is the node's list of resolvers outside the cluster.
func IsUpstreamVolume(v corev1.Volume) bool { return v.Name == "upstreams" && v.HostPath != nil }

// readDNS finds the cluster's DNS, and whether spray's objects can take its place.
func (l *Live) readDNS(ctx context.Context) error {
	const system = metav1.NamespaceSystem
	n := &l.Settings.Network
	var deployments *appsv1.DeploymentList
	var listing errgroup.Group
	listing.Go(func() (err error) {
		deployments, err = l.API.AppsV1().Deployments(system).List(ctx, metav1.ListOptions{})
		return err
	})
	service, err := l.API.CoreV1().Services(system).Get(ctx, "coredns", metav1.GetOptions{})
	if err := listing.Wait(); err != nil {
		return err
	}
	for _, d := range deployments.Items {
		switch d.Name {
		case "dns-autoscaler":
			n.Autoscaled = true
		case "coredns":
			l.CoreDNS = podVersion(d.Spec.Template.Spec)
			n.MountsUpstreams = slices.ContainsFunc(d.Spec.Template.Spec.Volumes, IsUpstreamVolume)
			if labels := d.Spec.Selector.MatchLabels; len(labels) == 1 && labels["k8s-app"] != "" && len(d.Spec.Selector.MatchExpressions) == 0 {
				n.DNSApp = labels["k8s-app"]
			} else {
				n.OtherDNS = "the Deployment coredns, which selects its pods by other labels"
			}
		}
	}
	if apierrors.IsNotFound(err) {
		if service, err = l.API.CoreV1().Services(system).Get(ctx, "kube-dns", metav1.GetOptions{}); err == nil {
			n.OtherDNS = "the Service kube-dns"
		}
	}
	l.Settings.DNSServiceIP, _ = netip.ParseAddr(service.Spec.ClusterIP)
	return kube.IgnoreNotFound(err)
}

// podResolvers returns what a surveyed host's kubelet gives to pods.
func (s *Survey) podResolvers(host string) []netip.Addr {
	var kubelet struct {
		ClusterDNS []netip.Addr `json:"clusterDNS"`
	}
	if h := s.Host(host); h.Reachable() {
		_ = yaml.Unmarshal(h.kubeletConfig, &kubelet) // a host without the file has none
	}
	return kubelet.ClusterDNS
}
