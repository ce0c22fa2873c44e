package etcd

import (
	"errors"
	"fmt"
	neturl "net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/sharedtest"
	"github.com/spray/spray/internal/spec"
)

// trialHost has two lines of etcd as if they had been downloaded, and data of the older.
type trialHost struct {
	*stepstest.Sandbox
	from, to trialStart
}

// withTwoLines calls test for each two directories of SPRAY_TEST_ETCD whose lines follow each other.
func withTwoLines(t *testing.T, test func(*testing.T, trialHost)) {
	dirs := filepath.SplitList(os.Getenv("SPRAY_TEST_ETCD"))
	if len(dirs) < 2 {
		sharedtest.Lacks(t, "two directories with etcd's programs in SPRAY_TEST_ETCD, oldest first")
	}
	for i, dir := range dirs[1:] {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			host := stepstest.New(t, "cut", "du", "truncate", "uniq", "curl")
			h := trialHost{host, downloaded(t, host, dirs[i], "/old"), downloaded(t, host, dir, "/new")}
			if h.to.Host.Release.Etcd.Minor != h.from.Host.Release.Etcd.Minor+1 {
				t.Skip("its line does not follow that of the directory before it")
			}
			test(t, h)
			host.Want("ls -A '/data/my etcd'; ! grep -lsa ETCD_FORCE_NEW_CLUSTER /proc/[0-9]*/environ", "member")
		})
	}
}

func downloaded(t *testing.T, host *stepstest.Sandbox, dir, bin string) trialStart {
	h := member()
	h.Paths.Bin, h.Facts = bin, &facts.Facts{}
	host.Sh("mkdir " + bin)
	for _, program := range []string{"etcd", "etcdctl"} {
		copyProgram(t, filepath.Join(dir, program), host.Path(bin+"/"+program))
	}
	var err error
	if h.Release.Etcd, err = release.ParseVersion(strings.Fields(host.Sh(bin + "/etcd --version"))[2]); err != nil {
		t.Fatal(err)
	}
	h.Downloads.Etcd.Name, h.Downloads.Etcd.Version = name, h.Release.Etcd.Bare()
	h.Downloads.Etcd.Members = map[string]string{"etcd": "etcd", "etcdctl": "etcdctl"}
	stamps := host.Sh(engine.Sh(`for f in %s/*; do stat -L --printf %s "$f"; echo " $f"; done`, bin, engine.StampFormat).Script)
	host.Write(map[string]string{steps.StateDir + "/downloads/" + neturl.PathEscape(Download(h).ID): "sha256:0\n" + stamps + "\n"})
	return trialStart{Steps: Steps{Cluster: &spec.Cluster{}, Members: &etcdclient.State{}}, Host: h}
}

// use runs a script beside the old etcd, which serves v2. The member that is added last leaves it without a quorum.
func (h trialHost) use(script string) {
	h.Sh(`mkdir -p /tmp/use; cd /tmp/use; rm -f client:0 peer:0
unshare --net /old/etcd --name e1 --data-dir '/data/my etcd' --enable-v2=true --heartbeat-interval 20 --election-timeout 200 \
	--listen-client-urls unix://client:0 --advertise-client-urls unix://client:0 --listen-peer-urls unix://peer:0 >log 2>&1 &
ctl() { ETCDCTL_API=3 /old/etcdctl --endpoints unix://client:0 "$@"; }
web() { path=$1; shift; curl -fsS --unix-socket client:0 "$@" "http://localhost$path"; }
until [ -S client:0 ] && ctl put key value && web /version | grep -q 'etcdcluster":"3'; do sleep 0.1; done
` + script + `
ctl member add other --peer-urls http://127.0.0.1:1
kill $!; wait $! || :`)
}

func (h trialHost) sums() string { return h.Sh("cd '/data/my etcd/member'; sha256sum */*") }

func (h trialHost) clearing() trialStart {
	s := h.from
	s.Steps.ClearingV2 = true
	return s
}

func (h trialHost) wantV2(t *testing.T, used bool, keys ...string) {
	t.Helper()
	if got, err := readV2Store(t.Context(), h, h.from.Host.Machine); err != nil || got.Used != used || !slices.Equal(got.Keys, keys) {
		t.Errorf("the v2 store is %+v, %v; want %q, %t", got, err, keys, used)
	}
}

func TestTrialMeetsWhatTheLogHolds(t *testing.T) {
	withTwoLines(t, func(t *testing.T, h trialHost) {
		h.use("web /health; web /v2/keys/gone/key -X PUT -d value=1; web '/v2/keys/gone?recursive=true' -X DELETE")
		h.wantV2(t, true)
		before := h.sums()
		_, err := h.Try(tryUpgrade(h.to))
		if refuses := release.EtcdTraits(h.to.Host.Release.Etcd).RefusesV2; refuses != (err != nil) ||
			refuses && (!errors.Is(err, errCannotStart) || !strings.Contains(err.Error(), "disallowed v2 WAL")) {
			t.Errorf("without clearing: %v", err)
		}
		if _, err := h.Try(tryUpgrade(h.clearing(), h.to)); err != nil {
			t.Errorf("with clearing: %v", err)
		}
		if h.sums() != before {
			t.Error("the member's data has changed")
		}
	})
}

func TestTrialClearsNoKey(t *testing.T) {
	withTwoLines(t, func(t *testing.T, h trialHost) {
		h.use("web /v2/keys/calico/v1/ready -X PUT -d value=true")
		h.wantV2(t, true, "/calico")
		if release.EtcdTraits(h.to.Host.Release.Etcd).RefusesV2 {
			h.Fails(tryUpgrade(h.clearing(), h.to), "does not start on a copy", "custom content in v2store")
		}
	})
}

func TestTrialHasTheSettingsButNotThePlaces(t *testing.T) {
	withTwoLines(t, func(t *testing.T, h trialHost) {
		h.use("")
		h.wantV2(t, false)
		check := release.EtcdTraits(h.to.Host.Release.Etcd).CorruptCheck
		Of(h.to.Host).Env = map[string]string{check.Name: check.Value, "ETCD_WAL_DIR": "/data/my etcd/member/wal", "ETCD_LOG_OUTPUTS": "/data/my etcd/log"}
		before := h.sums()
		if _, err := h.Try(tryUpgrade(h.to)); err != nil || h.sums() != before {
			t.Errorf("it has failed, or changed the member's data: %v", err)
		}
		Of(h.to.Host).Env["ETCD_MAX_WALS"] = "many"
		h.Fails(tryUpgrade(h.to), "does not start on a copy", "many")

		unusable := true
		if _, err := h.Try(h.to.Steps.Diagnose(h.to.Host, &unusable)); err != nil || unusable {
			t.Errorf("a bad setting is taken for bad data: %v", err)
		}
		h.Sh(`for f in '/data/my etcd'/member/wal/*.wal; do echo damaged beyond repair >"$f"; done`)
		if _, err := h.Try(h.to.Steps.Diagnose(h.to.Host, &unusable)); err != nil || !unusable {
			t.Errorf("bad data is not found: %v", err)
		}
	})
}

func TestTrialIsAloneAndCleansUpAfterAKill(t *testing.T) {
	withTwoLines(t, func(t *testing.T, h trialHost) {
		h.use("")
		cmd, err := trialCommand(t.Context(), h, []trialStart{h.to})
		if err != nil {
			t.Fatal(err)
		}
		cmd.Script = strings.TrimSuffix(cmd.Script, "stop\n") + `echo $pid >/tmp/pid; [ /proc/$pid/ns/net -ef /proc/$$/ns/net ] || : >/tmp/alone; kill -9 $$`
		if _, err := h.Run(t.Context(), cmd); err == nil {
			t.Fatal("the shell was not killed")
		}
		h.Want(fmt.Sprintf(`timeout 20 sh -c 'while [ -e "$0" ] || [ -e /proc/$(cat /tmp/pid)/exe ]; do sleep 0.1; done' '%s'; ls /tmp/alone`, trialDir(h.to.Host.Machine)), "/tmp/alone")
	})
}

func TestTrialNeedsRoom(t *testing.T) {
	host, h := stepstest.New(t, "du"), member()
	host.Sh("mkdir -p '/data/my etcd'; mount -t tmpfs -o size=100m small '/data/my etcd'; mkdir '/data/my etcd/member'")
	host.Fails(tryUpgrade(trialStart{Host: h}), "has 100 MB free", "needs 400 MB")
	host.Want("ls -A '/data/my etcd'", "member")
}
