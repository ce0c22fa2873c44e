package cli

import (
	"fmt"
	"time"

	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/release"
)

func (c *call) versions() error {
	if c.json {
		type entry struct {
			release.Components
			EndOfLife string `json:"endOfLife"`
		}
		var entries []entry
		for _, r := range release.All() {
			entries = append(entries, entry{r.Components, r.EndOfLife.Format(time.DateOnly)})
		}
		return c.document(struct {
			Default  release.Version `json:"default"`
			Versions []entry         `json:"versions"`
		}{release.Default(), entries})
	}
	header := []string{"KUBERNETES", "ETCD", "CONTAINERD", "RUNC", "COREDNS", "FLANNEL", "END OF LIFE"}
	if c.verbosity > 0 {
		header = append(header, "CNI", "CRICTL", "PAUSE", "NGINX")
	}
	var rows [][]string
	for _, r := range release.All() {
		row := []string{
			r.Kubernetes.String(), r.Etcd.Bare(), r.Containerd.Bare(), r.Runc.Bare(), r.CoreDNS.Bare(), r.Flannel.Bare(),
			r.EndOfLife.Format(time.DateOnly), r.CNI.Bare(), r.Crictl.Bare(), r.Pause, r.Nginx,
		}
		rows = append(rows, row[:len(header)])
	}
	if err := prose.Table(c.stdout, header, rows); err != nil {
		return err
	}
	c.ui.Info(fmt.Sprintf("\nA new cluster gets %s, unless kube_version names any patch of these minors.", release.Default()))
	return nil
}
