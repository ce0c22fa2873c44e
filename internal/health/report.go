package health

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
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
	// Findings are the Problems and Warnings in parts.
	Findings []Finding `json:"findings"`
}

func (r *Report) Add(findings ...Finding) { r.Findings = append(r.Findings, findings...) }

// Conclude masks the Findings' secrets, and fills in what follows from them.
func (r *Report) Conclude(redact func(string) string) {
	r.Problems, r.Warnings = []string{}, []string{}
	for i := range r.Findings {
		f := &r.Findings[i]
		f.Text, f.Log, f.Advice, f.Command = redact(f.Text), redact(f.Log), redact(f.Advice), redact(f.Command)
		if f.IsProblem() {
			r.Problems = append(r.Problems, f.String())
		} else {
			r.Warnings = append(r.Warnings, f.String())
		}
	}
	r.Healthy = len(r.Problems) == 0
}

// OnlyStarting returns one of the problems if all of them may be starts that are under way, or else nil.
func (r *Report) OnlyStarting() (first *Finding) {
	for i, f := range r.Findings {
		if f.IsProblem() && !f.Starting {
			return nil
		}
		if f.IsProblem() && first == nil {
			first = &r.Findings[i]
		}
	}
	return first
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
	// Node is "Ready", "NotReady", "unknown" while the API is down, or empty for a host that has no Node.
	Node     string   `json:"node"`
	Cordoned bool     `json:"cordoned"`
	DropIns  []string `json:"drop_ins"` // the foreign ones

	Findings []Finding
}

func nodeState(unknown, registered, ready bool) string {
	switch {
	case unknown:
		return "unknown"
	case ready:
		return "Ready"
	case registered:
		return "NotReady"
	}
	return ""
}

// EtcdReport is the state of a host's etcd member.
type EtcdReport struct {
	Version string `json:"version"`
	Healthy bool   `json:"healthy"`
	Leader  bool   `json:"leader"`
	Size    int64  `json:"size_bytes"`
	Quota   int64  `json:"quota_bytes"`
	// BackupAge is that of its newest scheduled backup.
	BackupAge *int64 `json:"backup_age_seconds"`
}

func VersionText(v release.Version) string {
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
	if err := prose.Table(w, []string{"HOST", "ROLES", "STATE", "KUBELET", "API", "ETCD", "CERTS", "UPDATE"}, rows); err != nil {
		return err
	}
	var warnings, problems []string
	for _, f := range r.Findings {
		lines := f.sentence()
		if f.Log != "" {
			lines += "\n  log: " + f.Log
		}
		if f.IsProblem() {
			problems = append(problems, lines)
		} else {
			warnings = append(warnings, lines)
		}
	}
	text := Remarks(warnings, problems)
	if r.Healthy {
		text += fmt.Sprintf("The cluster is healthy, at %s.\n", r.Version)
	}
	_, err := io.WriteString(w, text)
	return err
}

// Remarks is what follows a report's table.
func Remarks(warnings, problems []string) string {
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
	case h.Cordoned:
		return h.Node + ",cordoned"
	}
	return cmp.Or(h.Node, "-")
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

func roleNames(m spec.Machine) []string {
	var roles []string
	for role, has := range map[string]bool{"control-plane": m.ControlPlane, "etcd": m.EtcdMember, "worker": m.Worker} {
		if has {
			roles = append(roles, role)
		}
	}
	slices.Sort(roles)
	return roles
}
