package release

import "slices"

// State is what really runs in a cluster.
type State struct {
	Hosts []Host
	// KubeProxy and CoreDNS are the oldest that run, or zero where the add-on is not spray's to
	// upgrade. They are how a plan learns that a hop was cut short just before its end.
	KubeProxy, CoreDNS Version
}

// Host is what runs on one host. A zero Version means that the host has no such component.
type Host struct {
	Name string
	// APIServer makes the host a control plane. Where ControllerManager or Scheduler is
	// zero, it is taken to be level with the API server.
	APIServer, ControllerManager, Scheduler Version
	Kubelet, Containerd, Etcd               Version
	// Runc, Crictl and CNI are known only where another installer chose them.
	Runc, Crictl, CNI Version
}

func (h Host) isControlPlane() bool { return !h.APIServer.IsZero() }

// controlPlane is the version that all of the host's control plane has reached.
func (h Host) controlPlane() Version {
	if !h.isControlPlane() {
		return Version{}
	}
	return Older(h.APIServer, Older(h.ControllerManager, h.Scheduler))
}

// Uniform returns the state to plan from when there are no hosts to ask: a control plane with
// etcd, and a worker, with that version's default components or the pinned ones if they are older.
func Uniform(kubernetes Version, pins Pins) (State, error) {
	r, err := For(kubernetes)
	if err != nil {
		return State{}, err
	}
	containerd := Older(r.Containerd, pins.Containerd)
	return State{
		Hosts: []Host{
			{Name: "control-plane", APIServer: kubernetes, Kubelet: kubernetes, Containerd: containerd, Etcd: Older(r.Etcd, pins.Etcd)},
			{Name: "worker", Kubelet: kubernetes, Containerd: containerd},
		},
		KubeProxy: kubernetes,
	}, nil
}

// span returns the oldest and newest of one component, or zeros if no host has it.
func (s State) span(component func(Host) Version) (oldest, newest Version) {
	for _, h := range s.Hosts {
		oldest, newest = Older(oldest, component(h)), Newer(newest, component(h))
	}
	return oldest, newest
}

// After returns the state once the hop is over.
func (s State) After(hop Hop) State {
	raise := func(v *Version, to Version) {
		if !v.IsZero() {
			*v = Newer(*v, to)
		}
	}
	nodes := make(map[string]Node, len(hop.Nodes))
	for _, n := range hop.Nodes {
		nodes[n.Name] = n
	}
	s.Hosts = slices.Clone(s.Hosts)
	for i := range s.Hosts {
		h := &s.Hosts[i]
		if len(hop.EtcdSteps) > 0 {
			raise(&h.Etcd, hop.Components.Etcd)
		}
		raise(&h.APIServer, hop.To)
		raise(&h.ControllerManager, hop.To)
		raise(&h.Scheduler, hop.To)
		raise(&h.Kubelet, nodes[h.Name].Kubelet)
		raise(&h.Containerd, nodes[h.Name].Containerd)
	}
	raise(&s.KubeProxy, hop.To)
	if !s.CoreDNS.IsZero() {
		s.CoreDNS = hop.Components.CoreDNS
	}
	return s
}
