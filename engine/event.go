package engine

import (
	"encoding/json"
	"slices"
	"time"
)

// EventKind says what happened.
type EventKind string

// A node's last event is done, failed, skipped or unreachable. One that never began has no start.
const (
	EventStart       EventKind = "start"
	EventDone        EventKind = "done"
	EventChange      EventKind = "change"  // made, or in a dry run planned
	EventPending     EventKind = "pending" // a step that a dry run cannot plan yet
	EventWaiting     EventKind = "waiting" // repeated when the reason changes
	EventWaited      EventKind = "waited"  // that wait is over, however it ended
	EventWarning     EventKind = "warning"
	EventFailed      EventKind = "failed"
	EventSkipped     EventKind = "skipped"
	EventUnreachable EventKind = "unreachable" // once for a host
)

// Event is one thing that happened to a node. Its texts are already redacted.
type Event struct {
	Kind EventKind `json:"event"`
	Time time.Time `json:"time"`
	Host string    `json:"host,omitempty"` // empty for the cluster
	Step string    `json:"step,omitempty"` // the node's name

	Summary    string `json:"summary,omitempty"`
	Diff       string `json:"diff,omitempty"`
	DryRun     bool   `json:"dry_run,omitempty"`
	Disruptive bool   `json:"disruptive,omitempty"`
	// Effects are those of the Change.
	Effects []string `json:"effects,omitempty"`

	What string `json:"what,omitempty"` // what is awaited
	// Queued marks a wait for the node's turn in a roll, which is no sign of trouble.
	Queued bool `json:"queued,omitempty"`
	// Message is the warning, the error, or the reason for waiting, pending or skipping.
	Message  string  `json:"message,omitempty"`
	Duration Seconds `json:"duration,omitempty"`
}

// Seconds is a duration that JSON carries as a number of seconds.
type Seconds time.Duration

// MarshalJSON encodes the duration in seconds, to the millisecond.
func (s Seconds) MarshalJSON() ([]byte, error) {
	return json.Marshal(float64(time.Duration(s).Milliseconds()) / 1000)
}

// UnmarshalJSON undoes MarshalJSON.
func (s *Seconds) UnmarshalJSON(data []byte) error {
	var seconds float64
	err := json.Unmarshal(data, &seconds)
	*s = Seconds(time.Duration(seconds * float64(time.Second)).Round(time.Millisecond))
	return err
}

// String rounds the duration for display: 40ms, 2.5s, 3m10s.
func (s Seconds) String() string {
	switch d := time.Duration(s); {
	case d < time.Second:
		return d.Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	default:
		return d.Round(time.Second).String()
	}
}

// emit redacts an event and sends it. It needs r.mu, which keeps events serial and in causal order.
func (r *run) emit(v *vertex, e Event) {
	if r.Events == nil || v.state == ended {
		return
	}
	e.Time, e.Host, e.Step = time.Now(), v.node.Host, v.node.Name
	e.Summary, e.Diff, e.What, e.Message = r.redact(e.Summary), r.redact(e.Diff), r.redact(e.What), r.redact(e.Message)
	e.Effects = slices.Clone(e.Effects)
	for i, effect := range e.Effects {
		e.Effects[i] = r.redact(effect)
	}
	r.Events(e)
}

func (r *run) redact(text string) string {
	if r.Redact == nil || text == "" {
		return text
	}
	return r.Redact(text)
}

// redactedError has a safe text, and still answers errors.Is and errors.As.
type redactedError struct {
	text  string
	cause error
}

func (e *redactedError) Error() string { return e.text }
func (e *redactedError) Unwrap() error { return e.cause }
