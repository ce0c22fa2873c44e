package dns

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// upstreams says where a DNS pod finds the resolvers outside the cluster.
type upstreams struct {
	// UpstreamFile is the node's file that the pod mounts as its resolv.conf. Without one, the node's own has them.
	UpstreamFile string
}

// upstreamsOf decides for pods that have these volumes now. Only a run that reaches every node changes that.
func upstreamsOf(c *spec.Cluster, volumes []corev1.Volume) upstreams {
	mounted := slices.ContainsFunc(volumes, survey.IsUpstreamVolume)
	if Of(c).MountsUpstreams || mounted && !Of(c).EveryNode {
		return upstreams{UpstreamFile(c.Paths)}
	}
	return upstreams{}
}
