package health

import (
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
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

// Add appends findings to the report.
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

	Findings []Finding `json:"-"`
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

// VersionText returns a version as text, or "" if it is unknown.
func VersionText(v release.Version) string {
	if v.IsZero() {
		return ""
	}
	return v.String()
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

// Remarks returns the lines that follow a report's table.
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

// The severities of a Finding.
const (
	SeverityProblem = "problem"
	SeverityWarning = "warning"
)

// Finding is one of a Report's problems or warnings, in parts. A part that does not apply is empty.
type Finding struct {
	Severity  string `json:"severity"`
	Host      string `json:"host"`
	Component string `json:"component"`
	Text      string `json:"text"`
	// Log is the line of the component's log that tells most of the cause.
	Log    string `json:"log"`
	Advice string `json:"advice"`
	// Command is the one in Advice, if that can be run without a decision.
	Command string `json:"command"`

	// Starting says that it may be no more than a start that is under way.
	Starting bool `json:"-"`
	// FixedBy are nodes of the graph of `spray cluster`. If that would change one of them, it becomes the advice.
	FixedBy []graph.Milestone `json:"-"`
}

// Remedy is advice, with the command in it.
type Remedy struct{ Command, Advice string }

// Runs returns the Remedy that runs a command. The command goes into advice at its %s.
func Runs(command, advice string) Remedy {
	return Remedy{command, fmt.Sprintf(advice, "`"+command+"`")}
}

// ClusterCommand is the command that repairs most problems.
const ClusterCommand = "spray cluster"

// ExecOn returns the command that runs a program on a host.
func ExecOn(host string, words ...string) string {
	return "spray exec " + engine.Quote(host) + " -- " + engine.QuoteAll(words)
}

// Problem returns a Finding that makes the cluster unhealthy.
func Problem(host, component, text string, remedy Remedy) Finding {
	return Finding{Severity: SeverityProblem, Host: host, Component: component, Text: text, Advice: remedy.Advice, Command: remedy.Command}
}

// Warning returns a Finding that leaves the cluster healthy.
func Warning(host, component, text string, remedy Remedy) Finding {
	f := Problem(host, component, text, remedy)
	f.Severity = SeverityWarning
	return f
}

// plainCommand finds a sentence's first command, if that erases nothing.
var plainCommand = regexp.MustCompile("^[^`]*`(spray (?:cluster|scale|upgrade|certs|exec|etcd defrag)[^`]*)`")

// FromSentence makes a Finding of a sentence that has its own advice.
func FromSentence(severity, host, component, sentence string) Finding {
	f := Finding{Severity: severity, Host: host, Component: component, Text: sentence}
	if found := plainCommand.FindStringSubmatchIndex(sentence); found != nil {
		f.Command = sentence[found[2]:found[3]]
		if i := strings.LastIndex(sentence[:found[2]], "; "); i >= 0 {
			f.Text, f.Advice = sentence[:i], sentence[i+len("; "):]
		}
	}
	return f
}

// sentence returns the Finding's text and advice, without its log.
func (f Finding) sentence() string {
	if f.Advice == "" {
		return f.Text
	}
	return f.Text + "; " + f.Advice
}

func (f Finding) String() string {
	if f.Log == "" {
		return f.sentence()
	}
	return f.sentence() + "; its log says: " + f.Log
}

// IsProblem reports whether the Finding is more than a warning.
func (f Finding) IsProblem() bool { return f.Severity == SeverityProblem }

var (
	errorLine = regexp.MustCompile(`^[EF]\d{4} |(?i)\b(error|fatal|panic|failed|invalid|unknown|cannot|unable|emerg)\b`)
	// noise is what klog and etcd say by the way, what systemd says of every death, and the heading of a steps.Process's Log.
	noise = regexp.MustCompile(`^I\d{4} |^\{"level":"info"|\.service: (Main process exited|Failed with result|Scheduled restart|Consumed )|^Failed to start |^(the end of|its last words, from) .*:$`)
)

// CauseIn returns the last line of a log that reads as an error, or else the last that may be one.
func CauseIn(log string) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	said := slices.DeleteFunc(slices.Clone(lines), noise.MatchString)
	for _, line := range slices.Backward(said) {
		if errorLine.MatchString(line) {
			return strings.TrimSpace(line)
		}
	}
	if len(said) == 0 {
		said = lines
	}
	return strings.TrimSpace(said[len(said)-1])
}

// lastLine returns the last line of a log.
func lastLine(log string) string {
	log = strings.TrimSpace(log)
	return log[strings.LastIndexByte(log, '\n')+1:]
}
