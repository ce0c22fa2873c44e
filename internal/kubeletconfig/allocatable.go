package kubeletconfig

import (
	"cmp"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/kubelet/config/v1beta1"
)

// Shrinks reports whether a kubelet would, or might, have less to give to pods with these settings than with old.
func (d Document) Shrinks(old Document) bool {
	now, errNow := d.Decode()
	before, errBefore := old.Decode()
	if errNow != nil || errBefore != nil {
		return errNow == nil // nothing shows that there is as much room as before
	}
	const standardPods = 110
	if cmp.Or(now.MaxPods, standardPods) < cmp.Or(before.MaxPods, standardPods) ||
		now.PodsPerCore > 0 && (before.PodsPerCore == 0 || now.PodsPerCore < before.PodsPerCore) ||
		now.ReservedSystemCPUs != "" && now.ReservedSystemCPUs != before.ReservedSystemCPUs {
		return true
	}
	for name, signal := range map[string]string{"cpu": "", "memory": "memory.available", "ephemeral-storage": "nodefs.available"} {
		amount, percent := withheld(now, name, signal)
		oldAmount, oldPercent := withheld(before, name, signal)
		if amount.Cmp(oldAmount) > 0 || percent > oldPercent {
			return true
		}
	}
	return false
}

// withheld returns how much of a resource pods cannot have: an amount, and a percentage of the capacity on top of that.
func withheld(c *v1beta1.KubeletConfiguration, name, signal string) (amount resource.Quantity, percent float64) {
	threshold, named := c.EvictionHard[signal]
	if !named && (c.EvictionHard == nil || c.MergeDefaultEvictionSettings != nil && *c.MergeDefaultEvictionSettings) {
		threshold = map[string]string{"memory.available": "100Mi", "nodefs.available": "10%"}[signal]
	}
	if share, isShare := strings.CutSuffix(threshold, "%"); isShare {
		percent, _ = strconv.ParseFloat(share, 64) // what cannot be read is nothing, here and below
	}
	for _, part := range []string{c.KubeReserved[name], c.SystemReserved[name], threshold} {
		q, _ := resource.ParseQuantity(part)
		amount.Add(q)
	}
	return amount, percent
}
