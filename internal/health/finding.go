package health

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
)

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
	Starting bool
	// MendedBy are nodes of the graph of `spray cluster`. If that would change one of them, it becomes the advice.
	MendedBy []graph.Milestone
}

// Remedy is advice, with the command in it.
type Remedy struct{ Command, Advice string }

// Runs puts a command into advice, at its %s.
func Runs(command, advice string) Remedy {
	return Remedy{command, fmt.Sprintf(advice, "`"+command+"`")}
}

const ClusterCommand = "spray cluster"

// ExecOn returns the command that runs a program on a host.
func ExecOn(host string, words ...string) string {
	return "spray exec " + engine.Quote(host) + " -- " + engine.QuoteAll(words)
}

func Problem(host, component, text string, way Remedy) Finding {
	return Finding{Severity: SeverityProblem, Host: host, Component: component, Text: text, Advice: way.Advice, Command: way.Command}
}

func Warning(host, component, text string, way Remedy) Finding {
	f := Problem(host, component, text, way)
	f.Severity = SeverityWarning
	return f
}

// plainCommand finds a sentence's first command, if that erases nothing.
var plainCommand = regexp.MustCompile("^[^`]*`(spray (?:cluster|scale|upgrade|certs|exec)[^`]*)`")

// Worded makes a Finding of a sentence that has its own advice.
func Worded(severity, host, component, sentence string) Finding {
	f := Finding{Severity: severity, Host: host, Component: component, Text: sentence}
	if found := plainCommand.FindStringSubmatchIndex(sentence); found != nil {
		f.Command = sentence[found[2]:found[3]]
		if i := strings.LastIndex(sentence[:found[2]], "; "); i >= 0 {
			f.Text, f.Advice = sentence[:i], sentence[i+len("; "):]
		}
	}
	return f
}

// sentence is the Finding without its log.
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

func (f Finding) IsProblem() bool { return f.Severity == SeverityProblem }

var (
	complaint = regexp.MustCompile(`^[EF]\d{4} |(?i)\b(error|fatal|panic|failed|invalid|unknown|cannot|unable|emerg)\b`)
	// noCause is what klog and etcd say by the way, what systemd says of every death, and the heading of a steps.Process's Log.
	noCause = regexp.MustCompile(`^I\d{4} |^\{"level":"info"|\.service: (Main process exited|Failed with result|Scheduled restart|Consumed )|^Failed to start |^(the end of|its last words, from) .*:$`)
)

// CauseIn picks the last complaint among a log's lines, or else the last that may be one.
func CauseIn(log string) string {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	said := slices.DeleteFunc(slices.Clone(lines), noCause.MatchString)
	for _, line := range slices.Backward(said) {
		if complaint.MatchString(line) {
			return strings.TrimSpace(line)
		}
	}
	if len(said) == 0 {
		said = lines
	}
	return strings.TrimSpace(said[len(said)-1])
}

// lastLine is for a log that ends with the cause.
func lastLine(log string) string {
	log = strings.TrimSpace(log)
	return log[strings.LastIndexByte(log, '\n')+1:]
}
