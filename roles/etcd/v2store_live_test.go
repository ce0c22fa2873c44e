package etcd

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/release"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

// run starts a member as its unit would, but on the loopback address, and returns what stops it.
func (h trialHost) run(t *testing.T, s trialStart, more string) (stop func()) {
	t.Helper()
	h.Write(map[string]string{"/tmp/env": string(envFile(s.Steps.env(s.Host))) + more})
	h.Sh(`set -a; . /tmp/env; ETCD_INITIAL_CLUSTER_STATE=new ETCD_HEARTBEAT_INTERVAL=50 ETCD_ELECTION_TIMEOUT=500
setsid ` + s.Host.Paths.Bin + `/etcd >/tmp/log 2>&1 & echo $! >/tmp/member`)
	err := engine.Await(t.Context(), "etcd", time.Minute, func(ctx context.Context) error {
		_, err := s.Steps.Client.ClusterVersion(ctx)
		return errors.Join(err, s.Steps.Client.Serves(ctx, s.Host.Name))
	})
	if err != nil {
		t.Fatal(err, h.Sh("tail -n 5 /tmp/log"))
	}
	return func() { h.Sh("p=$(cat /tmp/member); kill $p; while [ -e /proc/$p/exe ]; do sleep 0.1; done") }
}

// onLoopback gives the member keys and a client, for run.
func (h *trialHost) onLoopback(t *testing.T) (Steps, *spec.Host) {
	keys, err := pki.Generate(time.Hour)
	if err != nil {
		t.Fatal(err)
	}
	survey := &survey.Survey{Keys: keys, Connect: func(spec.Machine) engine.Conn { return nil }}
	survey.AddFailed(h.from.Host.Machine, nil)
	survey.Host("e1").Target = *h
	client, err := survey.EtcdClient()
	if err != nil {
		t.Fatal(err)
	}
	for _, s := range []*trialStart{&h.from, &h.to} {
		s.Steps.Client, s.Steps.CA = client, keys.Etcd
		s.Host.IP, s.Host.AccessIP = netip.MustParseAddr("127.0.0.1"), netip.MustParseAddr("127.0.0.1")
	}
	r, host := h.from.Steps, h.from.Host
	h.Converge(append(r.Keys(host), r.memberCertificates(host)[0])...)
	return r, host
}

// TestClearingARunningMember needs the loopback ports 2379 and 2380.
func TestClearingARunningMember(t *testing.T) {
	withTwoLines(t, func(t *testing.T, h trialHost) {
		r, host := h.onLoopback(t)
		web := func(args string) {
			h.Sh("cd /etc/ssl/etcd/ssl; curl -fsS --cacert ca.pem --cert admin-e1.pem --key admin-e1-key.pem https://127.0.0.1:2379" + args)
		}
		wantKeys := func(want ...string) {
			t.Helper()
			if got, err := r.V2Keys(t.Context(), h, host.Machine); err != nil || !slices.Equal(got, want) {
				t.Errorf("the v2 keys are %q, %v; want %q", got, err, want)
			}
		}

		stop := h.run(t, h.from, "ETCD_ENABLE_V2=true")
		web("/health")
		web("/v2/keys/calico/ready -X PUT -d value=true")
		web("'/v2/keys/refused?prevExist=true' -X PUT -d value=true || :")
		wantKeys("/calico")
		web("'/v2/keys/calico?recursive=true' -X DELETE")
		wantKeys()
		h.Sh(`set -a; . /tmp/env; : >/tmp/writing; setsid sh -c 'while [ -e /tmp/writing ]; do /old/etcdctl put key value; done' >/dev/null 2>&1 &`)
		if _, err := h.Try(tryUpgrade(h.clearing(), h.to)); err != nil {
			t.Fatal(err)
		}
		h.Sh("rm /tmp/writing")
		stop()

		stop = h.run(t, h.clearing(), "")
		if _, err := h.Try(tryUpgrade(h.to)); (err != nil) != release.EtcdTraits(h.to.Host.Release.Etcd).RefusesV2 {
			t.Errorf("with v2 off, but no raft snapshot: %v", err)
		}
		if _, err := h.Try(r.clearV2Log(host), tryUpgrade(h.to)); err != nil {
			t.Fatal(err)
		}
		if err := r.mayGoBack(t.Context(), h, h.to.Host); err != nil {
			t.Errorf("before the new line has run: %v", err)
		}
		stop()

		stop = h.run(t, h.to, "")
		h.to.Steps.Cluster.StartTimeout = time.Minute
		h.Converge(h.to.Steps.awaitAgreed(h.to.Host.Release.Etcd))
		stop()
		if r.mayGoBack(t.Context(), h, h.to.Host) == nil {
			t.Error("it may go back after the new line has served")
		}
	})
}
