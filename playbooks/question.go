package playbooks

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/survey"
)

// identity names the cluster that a question is about. Its name alone would not: most are called cluster.local.
func (r *run) identity() string {
	if !r.survey.Exists() {
		return "No cluster's keys were found on the hosts of " + r.Source.Path() + "."
	}
	text := "Cluster"
	if r.live.Settings != nil && r.live.Settings.Name != "" {
		text += " " + r.live.Settings.Name
	}
	text += " of " + r.Source.Path()
	own := r.survey.Reachable(func(h *survey.Host) bool { return !h.StrangerTo(r.survey.Keys) })
	if planes := slices.DeleteFunc(slices.Clone(own), func(h *survey.Host) bool { return !h.RanControlPlane() }); len(planes) > 0 {
		own = planes
	}
	text += describeEndpoints(own...) + ", with the authority " + authorityOf(r.survey.Keys.Cluster.Cert, r.survey.Keys.Etcd.Cert)
	if oldest, _ := r.planeVersions(); !oldest.IsZero() {
		text += ", at " + oldest.String()
	}
	if r.live.APIErr == nil {
		text += ", " + prose.Count(len(r.live.Nodes), "node")
	}
	return text + "."
}

// describeOrigin names the cluster of a host by what the host itself says.
func describeOrigin(h *survey.Host) string {
	text := "the cluster"
	if h.Origin.Inventory != "" {
		text += " of " + h.Origin.Inventory
	}
	text += describeEndpoints(h)
	if len(h.Keys.Cluster.Cert)+len(h.Keys.Etcd.Cert) > 0 {
		text += ", with the authority " + authorityOf(h.Keys.Cluster.Cert, h.Keys.Etcd.Cert)
	}
	return text
}

func describeEndpoints(hosts ...*survey.Host) string {
	var all []string
	for _, h := range hosts {
		all = append(all, h.Origin.Endpoints...)
	}
	if len(all) == 0 {
		return ""
	}
	return " at " + prose.Some(slices.Compact(slices.Sorted(slices.Values(all))), 3)
}

func authorityOf(kubernetes, etcd []byte) string {
	return survey.Fingerprint([]byte(cmp.Or(string(kubernetes), string(etcd))))
}

// describeErasure lists each directory of data that a reset of the hosts deletes, once for the hosts that share it.
func describeErasure(hosts []*survey.Host) []string {
	var order []string
	holders := map[string][]string{}
	for _, h := range hosts {
		for _, data := range erasedData(h) {
			if holders[data] = append(holders[data], h.Name); len(holders[data]) == 1 {
				order = append(order, data)
			}
		}
	}
	if len(order) == 0 {
		return nil
	}
	lines := []string{"This data is deleted:"}
	for _, data := range order {
		lines = append(lines, fmt.Sprintf("  %s, on %s", data, prose.Some(holders[data], 5)))
	}
	return lines
}

func erasedData(h *survey.Host) (all []string) {
	m := teardownRoles(h)
	if m.EtcdMember && h.EtcdData {
		all = append(all, "etcd's data in "+path.Join(m.Paths.EtcdData, "member"))
	}
	if len(h.Keys.Etcd.Key) > 0 {
		all = append(all, "etcd's CA and keys in "+path.Dir(layout.EtcdAuthority(m.Paths).Key))
	}
	if len(h.Keys.Cluster.Key) > 0 {
		all = append(all, "the cluster's CA and keys, with any encryption key, in "+m.Paths.Certs)
	}
	if !m.IsNode() {
		return all
	}
	all = append(all, "pods' files, emptyDir volumes and logs in "+layout.KubeletDir+" and /var/log/pods")
	if runtime, foreign := h.ForeignRuntime(); foreign {
		return append(all, "Kubernetes' containers in "+runtime.Name)
	}
	return append(all, "Kubernetes' containers and images in "+strings.Join([]string{m.Paths.ContainerdRoot, m.Paths.ContainerdState}, " and "))
}
