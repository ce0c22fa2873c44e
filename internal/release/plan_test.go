package release

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func v(s string) Version {
	version, err := ParseVersion(s)
	if err != nil {
		panic(err)
	}
	return version
}

func versions(list string) []Version {
	var out []Version
	for _, s := range commaList(list) {
		out = append(out, v(s))
	}
	return out
}

func wantError(t *testing.T, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if err == nil || !strings.Contains(err.Error(), part) {
			t.Errorf("got error %v, want one with %q", err, part)
		}
	}
}

// cluster has the control planes cp1 and cp2, with etcd, and the workers w1 and w2.
func cluster(kubernetes, etcd, containerd string, changes ...func(*State)) State {
	k, c := v(kubernetes), v(containerd)
	s := State{KubeProxy: k, Hosts: []Host{
		{Name: "cp1", APIServer: k, Kubelet: k, Containerd: c, Etcd: v(etcd)},
		{Name: "cp2", APIServer: k, Kubelet: k, Containerd: c, Etcd: v(etcd)},
		{Name: "w1", Kubelet: k, Containerd: c},
		{Name: "w2", Kubelet: k, Containerd: c},
	}}
	for _, change := range changes {
		change(&s)
	}
	return s
}

func separateEtcd(s *State) {
	s.Hosts = append(s.Hosts, Host{Name: "etcd1", Etcd: s.Hosts[0].Etcd})
	s.Hosts[0].Etcd, s.Hosts[1].Etcd = Version{}, Version{}
}

// outline writes a hop as "from>to etcd(steps) api(hosts) kubelet(hosts) containerd(host:steps)".
func outline(hops []Hop) []string {
	var lines []string
	for _, h := range hops {
		var kubelets, runtimes []string
		for _, n := range h.Nodes {
			if n.KubeletMoves {
				kubelets = append(kubelets, n.Name)
			}
			if len(n.ContainerdSteps) > 0 {
				runtimes = append(runtimes, n.Name+":"+joinVersions(n.ContainerdSteps, ","))
			}
		}
		line := h.From.Bare() + ">" + h.To.Bare()
		for _, part := range [][2]string{
			{"etcd", joinVersions(h.EtcdSteps, " ")}, {"api", strings.Join(h.ControlPlanes, " ")},
			{"kubelet", strings.Join(kubelets, " ")}, {"containerd", strings.Join(runtimes, " ")},
		} {
			if part[1] != "" {
				line += fmt.Sprintf(" %s(%s)", part[0], part[1])
			}
		}
		lines = append(lines, line)
	}
	return lines
}

func TestUpgrade(t *testing.T) {
	for _, tc := range []struct {
		name    string
		state   State
		req     Request
		want    []string
		warning string
	}{
		{name: "nothing to do", state: cluster("1.34.3", "3.6.17", "2.3.4"), req: Request{To: v("1.34.3")}},
		{name: "newer components stay", state: cluster("1.34.3", "3.7.9", "2.9.0"), req: Request{To: v("1.34.3")}},
		{
			name: "a patch newer than the table", state: cluster("1.34.3", "3.6.17", "2.3.4"), req: Request{To: v("1.34.99")},
			want: []string{"1.34.3>1.34.99 api(cp1 cp2) kubelet(cp1 cp2 w1 w2)"},
		},
		{
			name: "etcd takes its minimum patch before the next line", state: cluster("1.33.4", "3.5.21", "2.3.4"), req: Request{To: v("1.34.3")},
			want: []string{"1.33.4>1.34.3 etcd(v3.5.33 v3.6.14) api(cp1 cp2) kubelet(cp1 cp2 w1 w2)"},
		},
		{
			name: "workers move when the skew runs out", state: cluster("1.20.3", "3.4.16", "1.6.20"),
			req: Request{To: v("1.25.3"), Via: versions("1.21.2,1.22.4,1.23.6,1.24.3"), Pins: Pins{Etcd: v("3.5.37"), Containerd: v("1.6.20")}},
			want: []string{
				"1.20.3>1.21.2 api(cp1 cp2) kubelet(cp1 cp2)",
				"1.21.2>1.22.4 etcd(v3.5.33) api(cp1 cp2) kubelet(cp1 cp2 w1 w2)",
				"1.22.4>1.23.6 api(cp1 cp2) kubelet(cp1 cp2)",
				"1.23.6>1.24.3 api(cp1 cp2) kubelet(cp1 cp2 w1 w2)",
				"1.24.3>1.25.3 etcd(v3.5.37) api(cp1 cp2) kubelet(cp1 cp2 w1 w2)",
			},
		},
		{
			name: "etcd waits for API servers that can talk to it", state: cluster("1.23.6", "3.5.33", "1.7.35"),
			req:  Request{To: v("1.24.3"), Pins: Pins{Etcd: v("3.5.37")}},
			want: []string{"1.23.6>1.24.3 api(cp1 cp2) kubelet(cp1 cp2 w1 w2)", "1.24.3>1.24.3 etcd(v3.5.37)"},
		},
		{
			name: "a worker's containerd catches up in one drain", state: cluster("1.34.3", "3.6.17", "2.1.9"), req: Request{To: v("1.37.2")},
			want: []string{
				"1.34.3>1.35.8 api(cp1 cp2) kubelet(cp1 cp2) containerd(cp1:v2.2.7,v2.3.4 cp2:v2.2.7,v2.3.4)",
				"1.35.8>1.36.4 api(cp1 cp2) kubelet(cp1 cp2)",
				"1.36.4>1.37.2 etcd(v3.7.5) api(cp1 cp2) kubelet(cp1 cp2 w1 w2) containerd(w1:v2.2.7,v2.3.4 w2:v2.2.7,v2.3.4)",
			},
		},
		{
			name:  "a half-upgraded control plane is finished at its own patch",
			state: cluster("1.32.3", "3.5.37", "2.3.4", func(s *State) { s.Hosts[1].APIServer = v("1.33.4") }), req: Request{To: v("1.34.3")},
			want: []string{"1.32.3>1.33.4 api(cp1) kubelet(cp1 cp2)", "1.33.4>1.34.3 etcd(v3.6.14) api(cp1 cp2) kubelet(cp1 cp2 w1 w2)"},
		},
		{
			name: "an API server left under newer kubelets",
			state: cluster("1.15.3", "3.3.27", "1.6.39", func(s *State) {
				s.Hosts[0].APIServer, s.Hosts[1].APIServer = v("1.12.7"), v("1.12.7")
			}),
			req:     Request{To: v("1.15.3")},
			want:    []string{"1.12.7>1.13.12 api(cp1 cp2)", "1.13.12>1.14.10 api(cp1 cp2)", "1.14.10>1.15.3 api(cp1 cp2)"},
			warning: "the kubelet on cp1, cp2, w1, w2 is newer than an API server at v1.12.7",
		},
		{
			name:  "a scheduler left behind",
			state: cluster("1.34.3", "3.6.17", "2.3.4", func(s *State) { s.Hosts[1].Scheduler = v("1.33.4") }), req: Request{To: v("1.34.3")},
			want: []string{"1.33.4>1.34.3 api(cp2)"},
		},
		{
			name:  "kube-proxy left behind",
			state: cluster("1.34.3", "3.6.17", "2.3.4", func(s *State) { s.KubeProxy = v("1.33.4") }), req: Request{To: v("1.34.3")},
			want: []string{"1.34.3>1.34.3"},
		},
		{
			name:  "CoreDNS left behind",
			state: cluster("1.34.3", "3.6.17", "2.3.4", func(s *State) { s.CoreDNS = v("1.12.0") }), req: Request{To: v("1.34.3")},
			want: []string{"1.34.3>1.34.3"},
		},
		{
			name:  "a worker at the edge of the skew goes first",
			state: cluster("1.32.3", "3.5.37", "2.3.4", func(s *State) { s.Hosts[3].Kubelet = v("1.29.4") }), req: Request{To: v("1.33.4")},
			want: []string{"1.32.3>1.32.3 kubelet(w2)", "1.32.3>1.33.4 api(cp1 cp2) kubelet(cp1 cp2 w1 w2)"},
		},
		{
			name: "the control plane alone", state: cluster("1.33.4", "3.5.37", "2.3.4", separateEtcd),
			req:  Request{To: v("1.34.3"), Limit: []string{"cp1", "cp2"}},
			want: []string{"1.33.4>1.34.3 api(cp1 cp2) kubelet(cp1 cp2)"}, warning: "--limit leaves w1, w2 behind v1.34.3",
		},
		{
			name: "a chosen worker",
			state: cluster("1.34.3", "3.5.21", "2.3.4", func(s *State) {
				s.Hosts[2].Kubelet, s.Hosts[3].Kubelet = v("1.32.3"), v("1.32.3")
			}),
			req:  Request{To: v("1.34.3"), Limit: []string{"w2"}},
			want: []string{"1.34.3>1.34.3 kubelet(w2)"}, warning: "--limit leaves w1 behind",
		},
		{
			name: "a new pin alone", state: cluster("1.34.3", "3.6.17", "2.3.4"), req: Request{To: v("1.34.3"), Pins: Pins{Etcd: v("3.7.5")}},
			want: []string{"1.34.3>1.34.3 etcd(v3.7.5)"}, warning: "etcd is pinned to 3.7.5",
		},
	} {
		t.Run(tc.name, func(t *testing.T) {
			plan, err := Upgrade(tc.state, tc.req)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(tc.want, outline(plan.Hops)); diff != "" {
				t.Errorf("hops (-want +got):\n%s", diff)
			}
			if got := strings.Join(plan.Warnings, "\n"); !strings.Contains(got, tc.warning) || (got == "") != (tc.warning == "") {
				t.Errorf("got warnings %q, want %q", got, tc.warning)
			}
		})
	}
}

func TestUpgradeRefusals(t *testing.T) {
	old, recent := cluster("1.12.7", "3.2.24", "1.6.39"), cluster("1.33.4", "3.5.21", "2.1.9")
	for _, tc := range []struct {
		state State
		req   Request
		want  string
	}{
		{recent, Request{To: v("1.33.3")}, "downgrade, which Kubernetes does not support: the API server on cp1 runs v1.33.4"},
		{cluster("1.33.4", "3.5.21", "2.1.9", func(s *State) { s.Hosts[2].Kubelet = v("1.35.0") }), Request{To: v("1.34.3")}, "the kubelet on w1 runs v1.35.0"},
		{recent, Request{To: v("1.38.0")}, "unsupported Kubernetes version 1.38"},
		{cluster("1.11.5", "3.2.24", "1.6.39"), Request{To: v("1.13.5")}, "the control plane runs v1.11.5"},
		{State{}, Request{To: v("1.34.3")}, "no host runs an API server"},
		{old, Request{To: v("1.15.3"), Via: versions("1.14.6")}, "skips 1.13, and a control plane must take every minor in turn: the path is v1.12.7 -> v1.13.12 -> v1.14.6 -> v1.15.3, so use --via v1.13.12,v1.14.6 "},
		{old, Request{To: v("1.15.3"), Via: versions("1.13.5")}, "--via v1.13.5,v1.14.10 "},
		{old, Request{To: v("1.15.3"), Via: versions("1.14.6,1.13.5")}, "in order, v1.13.5,v1.14.6"},
		{old, Request{To: v("1.14.6"), Via: versions("1.13.5,1.15.3")}, "--via v1.15.3 lies beyond"},
		{recent, Request{To: v("1.34.3"), Pins: Pins{Etcd: v("3.5.16")}}, "etcd is pinned to 3.5.16, which would be a downgrade: cp1 runs 3.5.21"},
		{recent, Request{To: v("1.34.3"), Pins: Pins{Etcd: v("3.9.0")}}, "no way from etcd 3.5.21 to 3.9.0"},
		{old, Request{To: v("1.14.6"), Pins: Pins{Containerd: v("2.1.9")}}, "containerd 2.1.9 cannot serve the kubelet of Kubernetes 1.14"},
		{recent, Request{To: v("1.34.3"), Limit: []string{"w9"}}, "w9, which is not in the cluster"},
		{recent, Request{To: v("1.34.3"), Limit: []string{"w1"}}, "leaves out cp1, cp2, but every control plane must reach v1.34.3"},
		{recent, Request{To: v("1.34.3"), Limit: []string{"cp1"}}, "leaves out cp2"},
		{recent, Request{To: v("1.37.2"), Limit: []string{"cp1", "cp2", "w1"}}, "leaves out w2, but a kubelet at v1.33.4 works with API servers up to 1.36 only"},
		{cluster("1.33.4", "3.5.21", "2.1.9", separateEtcd), Request{To: v("1.34.3"), Limit: []string{"cp1", "cp2"}}, "leaves out etcd1, but every etcd member must go to 3.6.14"},
	} {
		_, err := Upgrade(tc.state, tc.req)
		wantError(t, err, tc.want)
	}
}

func TestPlanWithoutHostsAsJSON(t *testing.T) {
	for to, want := range map[string]string{"1.15.3": `"hops":[{"from":"v1.12.7","to":"v1.13.5","components":{"kubernetes":"v1.13.5","etcd":"v3.2.32"`, "1.12.7": `"hops":[]`} {
		state, err := Uniform(v("1.12.7"), Pins{})
		if err != nil {
			t.Fatal(err)
		}
		req := Request{To: v(to)}
		if to != "1.12.7" {
			req.Via = versions("1.13.5,1.14.6")
		}
		plan, err := Upgrade(state, req)
		if err != nil {
			t.Fatal(err)
		}
		out, err := json.Marshal(plan)
		if err != nil || !strings.Contains(string(out), want) {
			t.Errorf("got %s, %v; want %s in it", out, err, want)
		}
		var back Plan
		if err := json.Unmarshal(out, &back); err != nil || !cmp.Equal(plan, back) {
			t.Errorf("round trip: %v\n%s", err, cmp.Diff(plan, back))
		}
	}
}

func TestPinsWaitForAMinorThatCanRunThem(t *testing.T) {
	plan, err := Upgrade(cluster("1.19.7", "3.4.45", "1.6.39"), Request{To: v("1.24.3"), Pins: Pins{CoreDNS: v("1.14.7"), Containerd: v("2.0.13")}})
	if err != nil {
		t.Fatal(err)
	}
	for _, hop := range plan.Hops {
		r, err := hop.Release()
		if err != nil {
			t.Fatal(err)
		}
		if err := r.Workable(); err != nil {
			t.Errorf("%s: %v", hop.To, err)
		}
	}
	if last := plan.Hops[len(plan.Hops)-1].Components; last.CoreDNS != v("1.14.7") || last.Containerd != v("2.0.13") {
		t.Errorf("the last hop has %+v, not the pins", last)
	}
}
