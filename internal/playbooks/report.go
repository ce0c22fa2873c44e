package playbooks

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/ui"
)

// Report is the state of a cluster.
type Report struct {
	// Healthy says that there are no Problems.
	Healthy  bool         `json:"healthy"`
	Version  string       `json:"version"` // of the oldest API server
	Hosts    []HostReport `json:"hosts"`
	Strays   []string     `json:"strays"` // members that the inventory lacks
	Problems []string     `json:"problems"`
	Warnings []string     `json:"warnings"`
}

// HostReport is the state of one host. What could not be found out is empty or null.
type HostReport struct {
	Name      string      `json:"name"`
	Roles     []string    `json:"roles"`
	Reachable bool        `json:"reachable"`
	Joined    bool        `json:"joined"`
	Ready     bool        `json:"ready"`
	Kubelet   string      `json:"kubelet"`
	APIServer string      `json:"api_server"`
	Etcd      *EtcdReport `json:"etcd"`
	// CertificateDays is how long its first certificate to expire has left.
	CertificateDays *int  `json:"certificate_days"`
	NeedsUpdate     *bool `json:"needs_update"`

	problems []string
}

// EtcdReport is the state of a host's etcd member.
type EtcdReport struct {
	Version string `json:"version"`
	Healthy bool   `json:"healthy"`
	Leader  bool   `json:"leader"`
}

func versionText(v release.Version) string {
	if v.IsZero() {
		return ""
	}
	return v.String()
}

// Write prints the report for people.
func (r *Report) Write(w io.Writer) error {
	var rows [][]string
	for _, h := range r.Hosts {
		days, update := "-", "-"
		if h.CertificateDays != nil {
			days = strconv.Itoa(*h.CertificateDays) + "d"
		}
		if h.NeedsUpdate != nil {
			update = map[bool]string{true: "needed", false: "no"}[*h.NeedsUpdate]
		}
		rows = append(rows, []string{h.Name, strings.ReplaceAll(strings.Join(h.Roles, ","), "control-plane", "cp"), h.state(),
			cmp.Or(h.Kubelet, "-"), cmp.Or(h.APIServer, "-"), h.Etcd.text(), days, update})
	}
	if err := ui.Table(w, []string{"HOST", "ROLES", "STATE", "KUBELET", "API", "ETCD", "CERTS", "UPDATE"}, rows); err != nil {
		return err
	}
	text := remarks(r.Warnings, r.Problems)
	if r.Healthy {
		text += fmt.Sprintf("The cluster is healthy, at %s.\n", r.Version)
	}
	_, err := io.WriteString(w, text)
	return err
}

// remarks is what follows a report's table.
func remarks(warnings, problems []string) string {
	text := "\n"
	for _, warning := range warnings {
		text += "warning: " + warning + "\n"
	}
	for _, problem := range problems {
		text += "problem: " + problem + "\n"
	}
	return text
}

func (h HostReport) state() string {
	switch {
	case !h.Reachable:
		return "no SSH"
	case !h.Joined:
		return "unjoined"
	case h.Ready:
		return "Ready"
	case h.Kubelet == "":
		return "-"
	}
	return "NotReady"
}

func (e *EtcdReport) text() string {
	switch {
	case e == nil:
		return "-"
	case !e.Healthy:
		return strings.TrimSpace(e.Version + " DOWN")
	case e.Leader:
		return e.Version + " leader"
	}
	return e.Version + " ok"
}
