package playbooks_test

import (
	"strings"
	"testing"

	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/roles/controlplane"
)

func TestANewClusterGetsThePinOrTheDefault(t *testing.T) {
	testkit.Same(t, blank(t, usual("")).spec().Release.Kubernetes, release.Default())
	c := blank(t, usual("kube_version: 1.32.3\netcd_version: 3.5.19")).spec()
	testkit.Same(t, c.Release.Kubernetes, version("1.32.3"))
	testkit.Same(t, c.Host("cp1").Release.Etcd, version("3.5.19"))
}

func TestOnlyAnUpgradeMovesVersions(t *testing.T) {
	for vars, want := range map[string]string{
		"":                     "v1.32.3 v3.5.16 v1.7.20",
		"kube_version: 1.33.1": "v1.32.3 v3.5.16 v1.7.20",
		"etcd_version: 3.5.21\ncontainerd_version: 1.7.28": "v1.32.3 v3.5.21 v1.7.28",
		"etcd_version: 3.6.5\ncontainerd_version: 2.1.4":   "v1.32.3 v3.5.16 v1.7.20",
	} {
		w := running(t, usual(vars), "1.32.3")
		for name := range w.Versions {
			w.runs(name, func(v *release.Host) { v.Containerd = version("1.7.20") })
		}
		for _, m := range w.Live.Etcd.Members {
			w.runs(m.Host, func(v *release.Host) { v.Etcd = version("3.5.16") })
		}
		w.Live.CoreDNS = version("1.11.1")
		c := w.spec()
		r := c.Host("cp1").Release
		testkit.Same(t, r.Kubernetes.String()+" "+r.Etcd.String()+" "+r.Containerd.String(), want)
		testkit.Same(t, c.Release.CoreDNS, version("1.11.1"))
		w.WarnOfVersions(c)
		testkit.Same(t, strings.Contains(w.said.String(), "another line is pinned"), strings.Contains(vars, "3.6.5"))
	}
}

func TestAHalfUpgradedClusterStaysAsItIs(t *testing.T) {
	w := running(t, usual(""), "1.32.3", "cp3", "w2")
	w.runs("cp1", func(v *release.Host) { v.APIServer, v.Etcd = version("1.33.1"), version("3.6.5") })
	w.runs("cp2", func(v *release.Host) { v.Etcd = version("3.5.21") })
	w.runs("w1", func(v *release.Host) { v.Kubelet = version("1.31.2") })
	c := w.spec()
	b := testkit.Must(w.SteadyGraph(c, nil))
	got := map[string]string{}
	for _, h := range c.Hosts {
		got[h.Name] = "kubelet " + h.Release.Kubernetes.Bare()
		if h.ControlPlane {
			role, _ := controlplane.On(b, h)
			got[h.Name] += ", API " + role.Cluster.Release.Kubernetes.Bare() + ", etcd " + h.Release.Etcd.Bare()
		}
	}
	testkit.Same(t, got, map[string]string{
		"cp1": "kubelet 1.32.3, API 1.33.1, etcd 3.6.5",
		"cp2": "kubelet 1.32.3, API 1.32.3, etcd 3.5.21",
		"cp3": "kubelet 1.32.3, API 1.32.3, etcd 3.5.21", // new hosts get the oldest that runs
		"w1":  "kubelet 1.31.2",
		"w2":  "kubelet 1.32.3",
	})
	w.WarnOfVersions(c)
	testkit.Same(t, strings.Contains(w.said.String(), "finish with `spray upgrade --to v1.33.1`"), true)
}

func TestStaleVersion(t *testing.T) {
	stale := func(vars string) error { return running(t, usual(vars), "1.32.3").StaleVersion() }
	testkit.Fails(t, stale(""))
	testkit.Fails(t, stale("kube_version: v1.32.3"))
	testkit.Fails(t, blank(t, usual("kube_version: 1.33.1")).StaleVersion())
	testkit.Fails(t, stale("kube_version: 1.32.4"), "all.yml:1", "write `kube_version: 1.32.3`", "`spray upgrade --to v1.32.4`")
	err := stale("kube_version: 1.31.2")
	testkit.Fails(t, err, "kube_version is v1.31.2, but the cluster runs v1.32.3")
	testkit.Same(t, strings.Contains(err.Error(), "--to"), false)
}

func TestTheVersionIsNeverGuessed(t *testing.T) {
	w := running(t, roster{"n1", "n1", "n1", "kube_version: 1.31.2"}, "1.33.1")
	w.runs("n1", func(v *release.Host) { v.APIServer = release.Version{} })
	_, err := w.SteadySpec(nil)
	testkit.Fails(t, err, "does not guess", "/etc/kubernetes/kubeadm-config.yaml")

	// An installation that was cut short before its first API server goes on.
	w.Survey.Host("n1").Started[release.APIServer] = false
	w.Live.Etcd.Members[0].Revision = 1
	testkit.Same(t, w.spec().Release.Kubernetes, version("1.31.2"))
	w.Live.Etcd.Members[0].Revision = 2
	_, err = w.SteadySpec(nil)
	testkit.Fails(t, err, "does not guess")
}

func TestTheClustersRecordIsAtTheAPIServersVersion(t *testing.T) {
	w := running(t, usual(""), "1.35.1")
	w.runs("cp1", func(v *release.Host) { v.Kubelet = version("1.34.3") })
	g := testkit.Must(w.SteadyGraph(w.spec(), nil))
	testkit.Same(t, controlplane.For(g).Cluster.Host("cp1").Release.Kubernetes, version("1.35.1"))
}

func TestOnlyAPinLowersRunc(t *testing.T) {
	for vars, want := range map[string]string{"": "1.4.4 1.4.3", "runc_version: 1.4.1": "1.4.1 1.4.1"} {
		w := running(t, usual(vars), "1.34.3")
		w.runs("w1", func(v *release.Host) { v.Runc = version("1.4.4") })
		w.runs("w2", func(v *release.Host) { v.Runc = version("1.4.0") })
		c := w.spec()
		testkit.Same(t, c.Host("w1").Release.Runc.Bare()+" "+c.Host("w2").Release.Runc.Bare(), want)
	}
}

func TestWhatIsNotPinnedFollowsTheBundle(t *testing.T) {
	stock := release.Stock{"kubelet": {version("1.36.6"), version("1.37.2")}, "etcd": {version("3.6.17"), version("3.7.5")}, "runc": {version("1.4.4")}}
	for vars, want := range map[string]string{
		"":                     "1.37.2 3.7.5 1.4.4",
		"kube_version: '1.36'": "1.36.6 3.6.17 1.4.4",
		"kube_version: 1.36.4\nrunc_version: 1.4.3": "1.36.4 3.6.17 1.4.3",
	} {
		w := blank(t, usual(vars))
		w.Source.Follow(stock)
		r := w.spec().Host("cp1").Release
		testkit.Same(t, r.Kubernetes.Bare()+" "+r.Etcd.Bare()+" "+r.Runc.Bare(), want)
	}
}

func TestABareMinorCoversALaterPatch(t *testing.T) {
	testkit.Fails(t, running(t, usual("kube_version: '1.36'"), "1.36.6").StaleVersion())
	testkit.Fails(t, running(t, usual("kube_version: 1.36.4"), "1.36.6").StaleVersion(), "the cluster runs v1.36.6")
}
