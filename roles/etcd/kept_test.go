package etcd

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// three returns a role of three members, e1 to e3, of which the first has those files.
func three(first survey.EtcdFiles) (Steps, []*spec.Host) {
	r := Steps{Cluster: &spec.Cluster{}, Members: &etcdclient.State{}, Hosts: map[string]*survey.Host{}}
	r.Cluster.Release.Kubernetes = release.Version{Major: 1, Minor: 33}
	for i := 1; i <= 3; i++ {
		h := member()
		h.Name, h.NodeName, h.IP = fmt.Sprint("e", i), fmt.Sprint("e", i), netip.MustParseAddr(fmt.Sprint("10.0.0.", i))
		h.AccessIP, h.Release.Etcd = h.IP, release.Version{Major: 3, Minor: 5, Patch: 37}
		r.Cluster.Hosts, r.Hosts[h.Name] = append(r.Cluster.Hosts, h), &survey.Host{Machine: h.Machine}
	}
	r.Hosts["e1"].Etcd = first
	return r, r.Cluster.Hosts
}

func parseSettings(text string) map[string]string {
	env := map[string]string{}
	for _, word := range strings.Fields(text) {
		name, value, _ := strings.Cut(word, "=")
		env["ETCD_"+name] = value
	}
	return env
}

func inheritedWith(text string) survey.EtcdFiles {
	return survey.EtcdFiles{Settings: parseSettings(text)}
}

func wantTuning(t *testing.T, r Steps, h *spec.Host, want string) {
	t.Helper()
	if diff := cmp.Diff(parseSettings(want), r.tuning(h)); diff != "" {
		t.Errorf("the settings of %s at %s (-want +got):\n%s", h.Name, h.Release.Etcd, diff)
	}
}

func TestTakeoverKeepsWhatTheInventoryLeavesOpen(t *testing.T) {
	r, hosts := three(inheritedWith(`NAME=etcd1 INITIAL_CLUSTER=etcd1=https://10.0.0.1:2380 PROXY=off ENABLE_V2=true SNAPSHOT_COUNT=10000 MAX_WALS=9
		LISTEN_METRICS_URLS=http://10.0.0.1:2381 EXPERIMENTAL_COMPACT_HASH_CHECK_ENABLED=True EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL=9s`))
	for _, h := range hosts {
		Of(h).Env, Of(h).Given = parseSettings("SNAPSHOT_COUNT=100000 MAX_WALS=7"), map[string]bool{"ETCD_MAX_WALS": true}
	}
	const shared = "PROXY=off ENABLE_V2=true SNAPSHOT_COUNT=10000 MAX_WALS=7 EXPERIMENTAL_COMPACT_HASH_CHECK_ENABLED=True EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL=9s"
	wantTuning(t, r, hosts[0], shared+" LISTEN_METRICS_URLS=http://10.0.0.1:2381")
	wantTuning(t, r, hosts[1], shared) // it is new

	hosts[0].Release.Etcd = release.Version{Major: 3, Minor: 6}
	Of(hosts[0]).Env[release.EtcdGates] = "InitialCorruptCheck=true"
	wantTuning(t, r, hosts[0], `SNAPSHOT_COUNT=10000 MAX_WALS=7 LISTEN_METRICS_URLS=http://10.0.0.1:2381
		FEATURE_GATES=CompactHashCheck=true,InitialCorruptCheck=true WATCH_PROGRESS_NOTIFY_INTERVAL=9s`)
}

func TestV2StaysOnUntilAMemberRefusesIt(t *testing.T) {
	r, hosts := three(inheritedWith("NAME=etcd1"))
	r.Members.Members = []*etcdclient.Member{{Host: "e1", PeerURL: "a", Version: release.Version{Major: 3, Minor: 3}}}
	wantTuning(t, r, hosts[0], "ENABLE_V2=true")

	Of(hosts[0]).Env, Of(hosts[0]).Given = parseSettings("ENABLE_V2=true"), map[string]bool{enableV2: true}
	r.Members.Members = append(r.Members.Members, &etcdclient.Member{Host: "e2", PeerURL: "b", Version: release.Version{Major: 3, Minor: 6}})
	wantTuning(t, r, hosts[0], "")
}

func TestNoQuotaIsBelowTheDatabase(t *testing.T) {
	const gb = 1 << 30
	for name, c := range map[string]struct {
		size, present, given, want int64
		refused                    bool
	}{
		"the default has room":         {size: gb, present: 8 * gb, want: 2 * gb},
		"the default has hardly any":   {size: 2*gb - 1, present: 8 * gb, want: 8 * gb},
		"the default has none":         {size: 5 * gb, present: 8 * gb, want: 8 * gb},
		"a large snapshot is put in":   {size: 5 * gb, present: 2 * gb, want: 8 * gb},
		"the inventory lowers it":      {size: 5 * gb, present: 8 * gb, given: 6 * gb, want: 6 * gb},
		"the inventory goes too far":   {size: 5 * gb, present: 8 * gb, given: 4 * gb, want: 4 * gb, refused: true},
		"the database has hit its own": {size: 4 * gb, present: 4 * gb, given: 4 * gb, want: 4 * gb},
	} {
		r, hosts := three(survey.EtcdFiles{Size: c.size, Settings: parseSettings(fmt.Sprint("QUOTA_BACKEND_BYTES=", c.present))})
		r.Hosts["e1"].Started = map[string]bool{"etcd": true}
		for _, h := range hosts[:2] { // a member, and a new one
			Of(h).Env = parseSettings(fmt.Sprint("QUOTA_BACKEND_BYTES=", max(c.given, 2*gb)))
			Of(h).Given = map[string]bool{quotaSetting: c.given != 0}
			if got, err := quotaOf(r.tuning(h)), r.checkQuota(h); got != c.want || (err != nil) != c.refused {
				t.Errorf("%s: %s gets %d, %v; want %d", name, h.Name, got, err, c.want)
			}
		}
	}
}

func TestOldAPIServersNeedEveryMembersAddress(t *testing.T) {
	r, hosts := three(survey.EtcdFiles{})
	keys, err := pki.Generate(time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	hasThird := func() bool { return slices.Contains(r.memberCertificates(hosts[0])[0].Request.Names, "10.0.0.3") }
	if hasThird() {
		t.Error("a member names another without need")
	}
	// As in the hop that leaves them behind.
	r.OldestAPIServer = release.Version{Major: 1, Minor: 15, Patch: 4}
	if !hasThird() {
		t.Error("a member lacks another's address")
	}
	issued, err := keys.Etcd.Issue(r.memberCertificates(hosts[0])[0].Request)
	if err != nil {
		t.Fatal(err)
	}
	r.OldestAPIServer = release.Version{Major: 1, Minor: 16}
	if r.Hosts["e1"].EtcdCert, _ = pki.Leaf(issued.Cert); !hasThird() {
		t.Error("a member would restart only to lose an address")
	}
}

func TestModesStayAsTight(t *testing.T) {
	host := stepstest.New(t)
	host.Sh("cd /etc; : >tight; : >loose; : >key; chmod 640 tight; chmod 666 loose; chmod 750 key")
	files, err := keepStricterModes(t.Context(), host, steps.Files{
		{Path: "/etc/tight", Content: []byte("a")}, {Path: "/etc/loose", Mode: 0o640}, {Path: "/etc/key", Secret: true}, {Path: "/etc/new"},
	})
	if err != nil {
		t.Fatal(err)
	}
	host.Converge(files)
	host.Want("cd /etc; stat -c %a tight loose key new", "640\n640\n600\n644")
}
