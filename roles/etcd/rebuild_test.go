package etcd

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/sharedtest"
	"github.com/spray/spray/internal/spec"
)

func attempt(id string) Rebuild {
	return Rebuild{Steps: Steps{Members: &etcdclient.State{}}, ID: id}
}

func TestNewest(t *testing.T) {
	for want, survivors := range map[string][]*Survivor{
		"":         {{Condition: Unreadable, Revision: 9}, {Condition: Unreplayed}, {Condition: Whole, Revision: 1}},
		"later":    {{Condition: Whole, Revision: 8}, {Dir: "later", Condition: Unreplayed, Revision: 9}, {Condition: Corrupt, Revision: 10}},
		"replayed": {{Condition: Unreplayed, Revision: 9}, {Dir: "replayed", Condition: Whole, Revision: 9}},
		"the last": {{Condition: Unreadable}, {Dir: "the last", Condition: Corrupt, Revision: 5}},
	} {
		if got := Newest(survivors); (got == nil) != (want == "") || got != nil && got.Dir != want {
			t.Errorf("got %+v, want %q", got, want)
		}
	}
}

func TestSetAsideReplacesNothing(t *testing.T) {
	host, h := stepstest.New(t, "du"), member()
	const data = "cd '/data/my etcd'; "
	host.Write(map[string]string{"/data/my etcd/member/snap/db": "first", "/var/lib/spray/v1/revival.json": ""})
	host.Converge(SetAside(h.Machine, "1"))
	host.Write(map[string]string{"/data/my etcd/member/snap/db": "second"})
	host.Fails(SetAside(h.Machine, "1"), "exists already")

	host.Sh(data + "setsid flock -o member/snap/db sh -c ': >held; while [ -e held ]; do sleep 0.05; done' >/dev/null 2>&1 & until [ -e held ]; do sleep 0.05; done")
	host.Fails(SetAside(h.Machine, "2"), "is using")
	host.Sh(data + "rm held; flock member/snap/db true")
	host.Converge(SetAside(h.Machine, "2"))
	host.Want(data+"grep -r . | sort", "member.aside-1/snap/db:first\nmember.aside-2/snap/db:second")

	found, err := Survivors(t.Context(), host, h, "member", "member.aside-0", "member.aside-2")
	if err != nil || len(found) != 1 || found[0].Dir != "member.aside-2" || found[0].Size == 0 {
		t.Errorf("the survivors are %v, %v", found, err)
	}
}

// withEtcd calls test with each directory of etcd's programs that SPRAY_TEST_ETCD lists.
func withEtcd(t *testing.T, test func(*testing.T, *stepstest.Sandbox, *spec.Host)) {
	dirs := filepath.SplitList(os.Getenv("SPRAY_TEST_ETCD"))
	if len(dirs) == 0 {
		sharedtest.Lacks(t, "directories with etcd's programs in SPRAY_TEST_ETCD")
	}
	for _, dir := range dirs {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			host, h := stepstest.New(t, "cut", "du", "od", "tr"), member()
			programs, _ := filepath.Glob(filepath.Join(dir, "etcd*"))
			for _, program := range programs {
				copyProgram(t, program, host.Path("/usr/local/bin/"+filepath.Base(program)))
			}
			var err error
			if h.Release.Etcd, err = release.ParseVersion(strings.Fields(host.Sh("etcd --version"))[2]); err != nil {
				t.Fatal(err)
			}
			host.Write(map[string]string{"/var/lib/spray/v1/revival.json": ""})
			test(t, host, h)
		})
	}
}

func copyProgram(t *testing.T, from, to string) {
	source, err := os.Open(from)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = source.Close() }()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE, 0o755)
	if err == nil {
		_, err = io.Copy(target, source)
	}
	if closing := target.Close(); err != nil || closing != nil {
		t.Fatal(err, closing)
	}
}

// serve runs a script beside an etcd on the host's data, and then kills that.
func serve(host *stepstest.Sandbox, h *spec.Host, script string) string {
	cmd := attempt("test").call(h, "mkdir", "-p", "/tmp/serve")
	return host.Sh(cmd.Script + "cd /tmp/serve; alone \"$data\" || { cat why; exit 1; }\n" + script + "\nkill -9 $pid")
}

func TestRebuildFromASurvivor(t *testing.T) {
	withEtcd(t, func(t *testing.T, host *stepstest.Sandbox, h *spec.Host) {
		// The write is only in the log when etcd dies, and the member that is added then costs the quorum.
		serve(host, h, "ctl put early 1; cp \"$data/member/snap/db\" /tmp/stale; ctl put late 2; ctl member add lost --peer-urls http://127.0.0.1:1")
		const sums = "cd '/data/my etcd'/%; sha256sum */*"
		before := host.Sh("cp /tmp/stale '/data/my etcd/member/snap/db'; " + strings.Replace(sums, "%", "member", 1))

		r, built, began := attempt("1"), Built{}, time.Now()
		survivors, err := Survivors(t.Context(), host, h, "member")
		if err != nil || len(survivors) != 1 {
			t.Fatal(survivors, err)
		}
		s := survivors[0]
		if _, err := host.Try(r.Salvage(s)); err != nil || s.Condition != Whole || s.Revision != 3 {
			t.Fatalf("%+v, %v", *s, err)
		}
		if _, err := host.Try(r.From(s, &built), SetAside(h.Machine, r.ID), r.Place(h), ClearScratch(h.Machine)); err != nil {
			t.Fatal(err)
		}
		host.Want(strings.Replace(sums, "%", "member.aside-1", 1), before)
		got := strings.Fields(serve(host, h, `ctl get late --print-value-only; ctl member list | grep -c .; ctl endpoint status -w json | number revision
ctl get early --rev 2 2>&1 | grep -q compacted && echo compacted || echo readable
ctl endpoint status -w json | number cluster_id`))
		if id, _ := strconv.ParseUint(got[4], 10, 64); string(built.Cluster) != strconv.FormatUint(id, 16) {
			t.Errorf("the log names the cluster %q, and etcd %x", built.Cluster, id)
		}
		bumped := built.Bumped
		revision, _ := strconv.ParseInt(got[2], 10, 64)
		if got[0] != "2" || got[1] != "1" || bumped != (revision >= began.UnixMicro()) || bumped != (got[3] == "compacted") {
			t.Errorf("value, members, revision and history are %q; bumped is %t", got, bumped)
		}
		if !h.Release.Etcd.Before(release.Version{Major: 3, Minor: 5, Patch: 10}) && !bumped {
			t.Error("the revision was not bumped")
		}
	})
}

func TestSalvageOfDamagedData(t *testing.T) {
	withEtcd(t, func(t *testing.T, host *stepstest.Sandbox, h *spec.Host) {
		serve(host, h, "ctl put key value; exit 0")
		r, s := attempt("1"), &Survivor{Host: h, Dir: "member"}
		host.Sh("for f in '/data/my etcd'/member/wal/*.wal; do echo damaged beyond repair >\"$f\"; done")
		if _, err := host.Try(r.Salvage(s)); err != nil || s.Condition != Unreplayed || s.Revision != 2 || s.Fault == "" {
			t.Fatalf("with a damaged log: %+v, %v", *s, err)
		}
		if _, err := host.Try(r.From(s, new(Built))); err != nil {
			t.Fatal(err)
		}
		host.Sh("echo damaged >'/data/my etcd/member/snap/db'")
		if _, err := host.Try(r.Salvage(s)); err != nil || s.Condition != Unreadable {
			t.Fatalf("with a damaged database: %+v, %v", *s, err)
		}
	})
}

func TestRebuildDropsAlarms(t *testing.T) {
	withEtcd(t, func(t *testing.T, host *stepstest.Sandbox, h *spec.Host) {
		host.Sh(attempt("0").call(h, "true").Script + `mkdir /tmp/full; cd /tmp/full
alone "$data"; ctl put key value; stop
unshare --net "$bin/etcd" --data-dir "$data" --quota-backend-bytes 1 --heartbeat-interval 20 --election-timeout 200 \
	--listen-client-urls unix://client:0 --advertise-client-urls unix://client:0 --listen-peer-urls unix://peer:0 >log 2>&1 &
pid=$!
until ctl put key full 2>&1 | grep -q 'space exceeded'; do sleep 0.1; done
ctl alarm list | grep NOSPACE`)
		r, s := attempt("1"), &Survivor{Host: h, Dir: "member"}
		if _, err := host.Try(r.Salvage(s)); err != nil {
			t.Fatal(err)
		}
		if _, err := host.Try(r.From(s, new(Built)), SetAside(h.Machine, r.ID), r.Place(h)); err != nil {
			t.Fatal(err)
		}
		if got := serve(host, h, "ctl alarm list; ctl put key new"); got != "OK" {
			t.Errorf("a write gives %q", got)
		}
	})
}
