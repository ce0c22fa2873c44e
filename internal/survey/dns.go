package survey

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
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
