package release

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spray/spray/internal/prose"
)

// checkRequest refuses a request that no route can meet: a downgrade, or a host that is unknown or listed twice.
func checkRequest(state State, req Request) error {
	known := make(map[string]bool, len(state.Hosts))
	for _, h := range state.Hosts {
		if known[h.Name] {
			return fmt.Errorf("the host %q is listed twice", h.Name)
		}
		known[h.Name] = true
	}
	for _, name := range req.Limit {
		if !known[name] {
			return fmt.Errorf("--limit names %s, which is not in the cluster", name)
		}
	}

	newest, where := state.KubeProxy, "kube-proxy"
	for _, h := range state.Hosts {
		for _, c := range []struct {
			name    string
			version Version
		}{{"API server", h.APIServer}, {"controller manager", h.ControllerManager}, {"scheduler", h.Scheduler}, {"kubelet", h.Kubelet}} {
			if newest.Before(c.version) || (where == "kube-proxy" && newest == c.version) {
				newest, where = c.version, "the "+c.name+" on "+h.Name
			}
		}
	}
	if req.To.Before(newest) {
		return fmt.Errorf("%s would be a downgrade, which Kubernetes does not support: %s runs %s, so ask for that or later", req.To, where, newest)
	}

	for _, h := range state.Hosts {
		for _, c := range []struct {
			name         string
			running, pin Version
		}{{"etcd", h.Etcd, req.Pins.Etcd}, {"containerd", h.Containerd, req.Pins.Containerd}} {
			if !c.pin.IsZero() && c.pin.Before(c.running) {
				return fmt.Errorf("%s is pinned to %s, which would be a downgrade: %s runs %s, so raise the pin or remove it",
					c.name, c.pin.Bare(), h.Name, c.running.Bare())
			}
		}
	}
	return nil
}

// route returns the versions that the control plane stands at, from its oldest member's
// to the target. Where some member has gone ahead, the rest follow to the same patch.
func route(state State, req Request) ([]Version, error) {
	from, _ := state.span(Host.controlPlane)
	if from.IsZero() {
		return nil, errors.New("no host runs an API server, so there is no cluster to upgrade")
	}
	if !supported(from) {
		return nil, fmt.Errorf("the control plane runs %s, and spray upgrades only from %s: take it to %s with the tool that installed it",
			from, supportedRange(), releases[0].Kubernetes.Line())
	}
	if err := checkVia(req); err != nil {
		return nil, err
	}

	running := map[int]Version{}
	for _, h := range state.Hosts {
		if h.isControlPlane() {
			for _, v := range []Version{h.APIServer, h.ControllerManager, h.Scheduler} {
				running[v.Minor] = Newer(running[v.Minor], v)
			}
		}
	}
	_, furthest := state.span(func(h Host) Version { return h.APIServer })
	stops := []Version{from}
	add := func(v Version) {
		if stops[len(stops)-1].Before(v) {
			stops = append(stops, v)
		}
	}
	var skipped []string
	for _, r := range releases {
		newest := r.Kubernetes
		if lineBefore(newest, from) || lineBefore(req.To, newest) {
			continue
		}
		// Members that differ in the first minor's patch need no levelling if another has left that minor.
		if !newest.SameLine(from) || furthest.SameLine(from) {
			add(running[newest.Minor])
		}
		for _, v := range req.Via {
			if v.SameLine(newest) {
				add(v)
			}
		}
		if newest.SameLine(req.To) {
			add(req.To)
		} else if !stops[len(stops)-1].SameLine(newest) {
			add(req.Stock.Patch(newest))
			skipped = append(skipped, newest.Line())
		}
	}
	if len(req.Via) > 0 && len(skipped) > 0 {
		return nil, fmt.Errorf("--via skips %s, and a control plane must take every minor in turn: the path is %s, so use --via %s or leave --via out",
			strings.Join(skipped, ", "), joinVersions(stops, " -> "), joinVersions(stops[1:len(stops)-1], ","))
	}
	return stops, nil
}

func checkVia(req Request) error {
	for _, v := range req.Via {
		if _, err := lookup(v); err != nil {
			return fmt.Errorf("--via %s: %w", v, err)
		}
		if req.To.Before(v) {
			return fmt.Errorf("--via %s lies beyond the target %s, and a control plane never goes down: leave it out", v, req.To)
		}
	}
	if !slices.IsSortedFunc(req.Via, Version.compare) {
		return fmt.Errorf("--via goes down, which a control plane never does: give the versions in order, %s",
			joinVersions(slices.SortedFunc(slices.Values(req.Via), Version.compare), ","))
	}
	return nil
}

// skewWarnings reports how the cluster is already outside the supported skew.
func skewWarnings(state State) []string {
	oldest, newest := state.span(func(h Host) Version { return h.APIServer })
	var ahead, behind, warnings []string
	for _, h := range state.Hosts {
		switch {
		case h.Kubelet.IsZero():
		case lineBefore(oldest, h.Kubelet):
			ahead = append(ahead, h.Name)
		case newest.Minor > newestSupportedMinor(h.Kubelet):
			behind = append(behind, h.Name)
		}
	}
	if newest.Minor > oldest.Minor+1 {
		warnings = append(warnings, fmt.Sprintf("the API servers range from %s to %s, more than one minor: the oldest catch up first", oldest, newest))
	}
	if len(ahead) > 0 {
		warnings = append(warnings, fmt.Sprintf("the kubelet on %s is newer than an API server at %s: it waits until the control plane has caught up", prose.Some(ahead, 5), oldest))
	}
	if len(behind) > 0 {
		warnings = append(warnings, fmt.Sprintf("the kubelet on %s is further behind the API server at %s than Kubernetes supports", prose.Some(behind, 5), newest))
	}
	return warnings
}
