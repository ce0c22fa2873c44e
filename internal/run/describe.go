package run

import (
	"fmt"
	"path"

	"github.com/spray/spray/internal/backup"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// DescribeReset returns the lines that tell the operator what a reset of the hosts will do.
func DescribeReset(r *survey.State, hosts []*survey.Host, limited bool) []string {
	if len(hosts) == 0 {
		return []string{"There is nothing of a cluster to erase."}
	}
	var lines, left []string
	for _, h := range hosts {
		if h.InOtherCluster(r.Survey.Keys) {
			lines = append(lines, fmt.Sprintf("%s belongs to another cluster: %s.", h.Name, survey.DescribeOrigin(h)))
		} else if name := h.KubeletName(); name != "" && name != h.NodeName {
			lines = append(lines, fmt.Sprintf("%s is running as the node %s.", h.Name, name))
		}
	}
	for _, s := range r.NotInInventory() {
		left = append(left, s.Name)
	}
	if len(left) > 0 && !limited {
		lines = append(lines, fmt.Sprintf("The inventory lacks %s, which will be left without a cluster.", prose.Some(left, 12)))
	}
	lines = append(lines, "Reset erases Kubernetes, etcd's data and all containers from "+prose.Some(spec.Names(hosts), len(hosts))+".")
	return append(lines, DescribeErasure(hosts)...)
}

// DescribeErasure lists each directory of data that a reset of the hosts deletes, once for the hosts that share it.
func DescribeErasure(hosts []*survey.Host) []string {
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
	m := graph.TeardownRoles(h)
	if m.EtcdMember && h.EtcdData {
		all = append(all, "etcd's data in "+path.Join(m.Paths.EtcdData, "member"))
	}
	if len(h.Keys.Etcd.Key) > 0 {
		all = append(all, "etcd's CA and keys in "+path.Dir(layout.EtcdCA(m.Paths).Key))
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
	return append(all, "Kubernetes' containers and images in "+m.Paths.ContainerdRoot+" and "+m.Paths.ContainerdState)
}

// DescribeBackup returns a backup's revision and size, and its cluster and time where they are known.
func DescribeBackup(file string, b *backup.Backup) string {
	text := fmt.Sprintf("%s has revision %d, %.1f MB", file, b.Revision, float64(b.Size)/(1<<20))
	if !b.Kubernetes.IsZero() {
		text += fmt.Sprintf(", of the cluster %s at %s", b.Name, b.Kubernetes)
	}
	if !b.Plain {
		text += ", from " + b.Taken.UTC().Format("2006-01-02 15:04:05 UTC")
	}
	return text
}
