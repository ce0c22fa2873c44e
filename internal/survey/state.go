package survey

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
)

// Request is what the operator asks of a command.
type Request struct {
	Source                    *spec.Source
	Forks                     int
	DryRun                    bool
	Tags, SkipTags, SkipGates []string
	Limit                     []string // host names; nil is all
	Caller                    kube.Caller
}

// Skips reports whether the operator has asked to skip the gate.
func (r *Request) Skips(gate string) bool { return slices.Contains(r.SkipGates, gate) }

// Selects reports whether the host is within the limit.
func (r *Request) Selects(host string) bool { return r.Limit == nil || slices.Contains(r.Limit, host) }

// Selected reports whether the machine is a control plane, an etcd host, or within the limit.
func (r *Request) Selected(m spec.Machine) bool { return m.IsCore() || r.Selects(m.Name) }

// Machines returns the inventory's machines that keep holds for.
func (r *Request) Machines(keep func(spec.Machine) bool) []spec.Machine {
	return slices.DeleteFunc(r.Source.Machines(), func(m spec.Machine) bool { return !keep(m) })
}

// RefuseTags refuses tags for a command that is not safe in parts.
func (r *Request) RefuseTags(command string) error {
	if len(r.SkipTags) > 0 || slices.ContainsFunc(r.Tags, func(tag string) bool { return tag != command && tag != "all" }) {
		return spec.Usage(fmt.Errorf("%s does not take --tags or --skip-tags: it is not safe in parts", command))
	}
	return nil
}

// Operator is whoever runs the command.
type Operator interface {
	Info(text string)
	Warn(text string)
	// Ask puts a question, and returns whether the answer is yes.
	Ask(question string) (bool, error)
	// Hide keeps a secret out of all output.
	Hide(secret string)
}

// State is what one run knows of the hosts and of their cluster, beside what it was asked.
type State struct {
	Request
	Operator

	Survey   *Survey
	Live     *Live
	Versions map[string]release.Host
	// Declared returns the spec as far as the inventory alone gives it.
	Declared func() (*spec.Cluster, error)
	// Dropped are workers that have failed their checks, and are left alone.
	Dropped []string
	// AdoptsDefaults says that the run gives the safe defaults to a cluster from before them.
	AdoptsDefaults bool
	// Undoing, if set, makes Versions those from before the last hop.
	Undoing *Undoing
	// everyNode says that the run converges every node of the cluster.
	everyNode bool
}

// NewState returns the State of a run that has surveyed nothing yet.
func NewState(request Request, operator Operator, connect func(spec.Machine) engine.Conn) *State {
	survey := &Survey{Forks: request.Forks, Caller: request.Caller, Connect: connect}
	if request.Source != nil {
		survey.Directories = request.Source.Directories
	}
	return &State{
		Request: request, Operator: operator, Survey: survey,
		Declared: sync.OnceValues(func() (*spec.Cluster, error) { return request.Source.Build(spec.Observed{}) }),
	}
}

// Identify checks that the surveyed hosts are one cluster, and keeps its keys out of all output.
func (r *State) Identify() error {
	err := r.Survey.identify()
	for _, secret := range r.Source.Secrets() {
		r.Hide(secret)
	}
	return err
}

// LookAgain surveys the control planes, the etcd hosts and the cluster again.
func (r *State) LookAgain(ctx context.Context) error {
	r.Survey.Refresh(ctx, func(h *Host) bool { return h.IsCore() && r.Versions[h.Name].Name != "" })
	r.Live = r.Survey.Look(ctx)
	for name := range r.Versions {
		if err := r.Survey.Host(name).Err; err != nil {
			return err
		}
	}
	r.ReadVersions(ctx, false)
	return r.Live.APIErr
}

// CountNodes records whether the run converges every node of the cluster.
func (r *State) CountNodes() {
	r.everyNode = len(r.Tags)+len(r.SkipTags) == 0 && !slices.ContainsFunc(r.Strays(), func(s Stray) bool { return s.Node }) &&
		len(r.Machines(func(m spec.Machine) bool {
			return m.IsNode() && (!r.Selects(m.Name) || !r.Survey.Host(m.Name).Reachable())
		})) == 0
}

// SilentMembers returns the hosts that have etcd data, and whose member does not answer.
func (r *State) SilentMembers() []*Host {
	return r.Survey.Reachable(func(h *Host) bool {
		m := r.Live.Etcd.Member(h.Name, "")
		return h.EtcdMember && h.EtcdData && r.Selects(h.Name) && (m == nil || m.Version.IsZero())
	})
}

// Starting returns an error that names something which does not work although its unit runs, or nil. What an interrupted run has
// left half-changed does not count.
func (r *State) Starting(ctx context.Context, nodes bool) error {
	for _, h := range r.Survey.Reachable(nil) {
		var fault error
		unit := "kubelet.service"
		member, node := r.Live.Etcd.Member(h.Name, ""), r.Live.Nodes[h.NodeName]
		switch {
		case h.EtcdData && !r.Interrupted(h, "etcd") && (member != nil && !member.Healthy() || !r.Live.Etcd.HasQuorum()):
			if fault = errors.New("etcd"); h.EtcdPod == nil {
				unit = "etcd.service"
			}
		case h.APIServer != nil && r.Live.API != nil && h.Started[release.APIServer]:
			if r.Live.APIErr != nil || !r.apiServerReady(ctx, h.Name) {
				fault = errors.New("the API server")
			}
		}
		if nodes && node != nil && kube.NodeReady(node) != nil && !r.Interrupted(h, "kubelet") {
			fault = cmp.Or(fault, errors.New("the node"))
		}
		if fault == nil {
			continue
		}
		if _, err := h.Target.Query(ctx, engine.Sh("systemctl is-active %s | grep -qE '^(de)?activating|^active'", unit)); err == nil {
			return fmt.Errorf("%w on %s may be starting", fault, h.Name)
		}
	}
	return nil
}

func (r *State) apiServerReady(ctx context.Context, host string) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	rel, err := release.For(r.Live.APIServers[host])
	return err == nil && r.Live.API.Ready(ctx, host, rel) == nil
}

// Inherited returns the selected hosts that still run something from another installer's files.
func (r *State) Inherited(c *spec.Cluster) []*spec.Host {
	return slices.DeleteFunc(spec.Surveyed(c.Hosts), func(h *spec.Host) bool { return !r.Selects(h.Name) || !r.Survey.Host(h.Name).NotTakenOver() })
}

// Members returns those of the hosts that are surveyed and in the cluster. One that has yet to join is for `spray scale`.
func (r *State) Members(hosts []*spec.Host) []*spec.Host {
	return slices.DeleteFunc(spec.Surveyed(hosts), func(h *spec.Host) bool {
		has := r.Survey.Host(h.Name)
		return !has.Joined && !has.EtcdData
	})
}

// Interrupted reports whether an interrupted run was changing the host, which excuses it from the gates: this run finishes it.
func (r *State) Interrupted(h *Host, services ...string) bool {
	return h.Reachable() && slices.ContainsFunc(services, func(service string) bool {
		confirmed, begun := h.Started[service]
		return begun && !confirmed
	})
}
