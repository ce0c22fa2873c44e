package playbooks_test

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/playbooks"
	"github.com/spray/spray/playbooks/upgrade"
	"github.com/spray/spray/roles/hooks"
)

// scenario is a cluster whose graphs are recorded.
type scenario struct {
	roster
	// spare are hosts that the cluster can do without.
	spare string
	// inherited says that another installer built it.
	inherited bool
	// state, if set, changes the running cluster.
	state func(world)
}

const everyFeature = `
kube_encrypt_secret_data: true
enable_nodelocaldns: true
resolvconf_mode: host_resolvconf
nameservers: [192.0.2.53]
kubelet_rotate_server_certificates: true
auto_renew_certificates: true
etcd_backup_schedule: daily
kubeconfig_localhost: true
kubectl_localhost: true
helm_enabled: true
metrics_server_enabled: true
local_path_provisioner_enabled: true
kube_vip_enabled: true
kube_vip_controlplane_enabled: true
kube_vip_arp_enabled: true
kube_vip_address: 10.0.0.100
addon_manifests: [{name: one, content: "{apiVersion: v1, kind: Namespace, metadata: {name: one}}"}, {name: two, url: "https://example.org/two.yaml"}]
`

func withCache(w world) { w.Live.Settings.Network.Cache.IP = netip.MustParseAddr("169.254.25.10") }

var scenarios = map[string]scenario{
	"one-host":           {roster: roster{"n1", "n1", "n1", ""}},
	"usual":              {roster: usual(""), spare: "cp1 w2"},
	"all-roles-on-three": {roster: roster{"n1 n2 n3", "n1 n2 n3", "n1 n2 n3", "kube_network_plugin: calico"}, spare: "n2"},
	"separate-etcd":      {roster: roster{"cp1 cp2", "e1 e2 e3", "w1", "kube_network_plugin: cilium\ndownload_localhost: true"}, spare: "e1"},
	"etcd-on-workers":    {roster: roster{"cp1", "cp1 w1 w2", "w1 w2", "kube_network_plugin: weave"}, spare: "w1"},
	"load-balancer": {roster: usual("loadbalancer_apiserver: {address: 10.0.0.100, port: 8443}\n" +
		"kube_network_plugin: custom_cni\ncustom_cni_manifests: ['https://example.org/cni.yaml']"), spare: "cp3"},
	"no-add-ons":    {roster: usual("kube_network_plugin: cni\nkube_proxy_remove: true\ndns_mode: none"), spare: "w1"},
	"stacked-etcd":  {roster: usual("etcd_deployment_type: kubeadm"), spare: "cp3"},
	"every-feature": {roster: usual(everyFeature), spare: "cp3", state: withCache},
	"cache-off":     {roster: usual("enable_nodelocaldns: false"), state: withCache},
	"hooks":         {roster: roster{"cp1 cp2", "cp1 cp2 e1", "w1 w2", everyHook}, spare: "cp2"},
	"takeover": {roster: usual(""), spare: "cp3 w2", inherited: true, state: func(w world) {
		w.Live.Settings.NetworkPlugin, w.Live.Settings.Network.Others = "cni", []string{"calico"}
	}},
	"stacked-takeover": {roster: usual("etcd_deployment_type: kubeadm"), inherited: true},
	"one-api-server-down": {roster: roster{"cp1 cp2", "cp1 cp2", "w1", "etcd_deployment_type: kubeadm"}, state: func(w world) {
		delete(w.Live.APIServers, "cp2")
	}},
}

func (s scenario) running(t *testing.T, kubernetes string, fresh ...string) world {
	build := running
	if s.inherited {
		build = inheritedWorld
	}
	w := build(t, s.roster, kubernetes, fresh...)
	if s.state != nil {
		s.state(w)
	}
	return w
}

// graphs builds that of each command.
func (s scenario) graphs(t *testing.T, record func(command string, nodes []engine.Node)) {
	const from, to = "1.33.1", "1.34.3"
	if !s.inherited && s.state == nil || s.vars == everyFeature {
		record("cluster, on blank hosts", blank(t, s.roster).founding())
	}
	w := s.running(t, from)
	record("cluster", testkit.Must(playbooks.ClusterGraph(w.Run, w.spec())))
	hops := w.hops(to)
	if s.vars == everyHook {
		spec.SetPart(hops[0], hooks.Marks{"w2": {Upgrade: hooks.Upgrade{From: hops[0].From, To: hops[0].To, Containerd: hops[0].Components.Containerd}, Owed: true}})
	}
	record("upgrade: gates", testkit.Must(upgrade.GateGraph(w.Run, hops)))
	record("upgrade: a hop", testkit.Must(upgrade.HopGraph(w.Run, hops[0])))
	record("upgrade: nothing to move", testkit.Must(upgrade.HopGraph(w.Run, w.hops(from)[0])))
	record("reboot", w.rebooting())
	record("reset", w.resetGraph())
	record("certs renew", w.renewing())
	record("etcd restore: start", s.running(t, from).restoring(graph.Resume, false))
	if !s.inherited {
		record("etcd restore: converge", s.running(t, from).restoring(graph.Converge, true))
	}
	for spare := range strings.FieldsSeq(s.spare) {
		record("scale, adding "+spare, s.running(t, from, spare).scaling())
		if !s.inherited || spare[0] == 'w' { // a takeover runs gates on the hosts
			record("remove-node "+spare, s.running(t, from).removing(spare))
		}
	}
	if s.vars == "" && len(s.spare) > 0 {
		record("scale at 1.14, adding a member", s.running(t, "1.14.10", strings.Fields(s.spare)[0]).scaling())
		w := s.running(t, from)
		w.Limit, w.SkipGates = []string{"cp1", "cp2", "cp3"}, graph.Gates()
		record("upgrade: a hop of the control planes, without gates", testkit.Must(upgrade.HopGraph(w.Run, w.hops(to)[0])))
	}
}

func (w world) resetGraph() []engine.Node {
	g := graph.New(w.State, nil)
	for _, h := range w.Survey.Hosts() {
		g.Reset(h, playbooks.Teardown...)
	}
	return g.Build()
}

func (w world) renewing() []engine.Node {
	b := testkit.Must(playbooks.RenewalGraph(w.Run, pki.Renewal{}))
	for _, role := range playbooks.Renewers {
		role.Renew(b)
	}
	return b.Build()
}

// restoring returns the graph that starts a restored cluster, or the one that then converges it. nodes is what it does with those that have joined.
func (w world) restoring(nodes graph.Intent, converge bool) []engine.Node {
	w.Survey.Recovering = true
	g := testkit.Must(w.SteadyGraph(w.spec(), nil))
	g.Intents, g.Recovery = map[string]graph.Intent{"": graph.Converge}, graph.Recovery{Seed: g.EtcdHosts()[0].Name}
	if converge {
		g.Recovery = graph.Recovery{Reconnect: true}
	}
	for _, h := range w.Survey.Hosts() {
		g.Intents[h.Name] = vars.If(h.Joined, nodes, graph.Converge)
		if converge && h.Joined && !h.ControlPlane {
			g.Recovery.Restart = append(g.Recovery.Restart, h.Name)
		}
	}
	g.Install(playbooks.Install...)
	return g.Build()
}
