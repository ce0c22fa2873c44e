package dns

import (
	"net/netip"
	"strings"
	"testing"

	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/spec"
)

var (
	addr   = netip.MustParseAddr
	inside = &spec.Cluster{DNS: spec.DNS{Domain: "cluster.local"}}
)

func resolver(manager facts.Manager) *Resolver {
	return &Resolver{
		Own:     facts.Resolver{Manager: manager, Servers: []netip.Addr{addr("192.0.2.1")}, Search: []string{"corp.example"}},
		Cluster: addr("10.233.0.3"), Search: []string{"svc.cluster.local"}, Dots: 2, Timeout: 2, Attempts: 2, Obsolete: []netip.Addr{addr("169.254.25.10")},
	}
}

func TestAPlainFileGetsItsLinesBack(t *testing.T) {
	const own = "# site\nsearch corp.example\nnameserver 192.0.2.1\noptions rotate edns0 ndots:5"
	host := stepstest.New(t)
	host.Write(map[string]string{facts.ResolvConf: "nameserver 169.254.25.10\n" + own + "\n"})
	host.Changes("edit /etc/resolv.conf", steerResolver(inside, resolver(facts.PlainFile)))
	host.Want("grep -v '^#' /etc/resolv.conf", "nameserver 10.233.0.3\nsearch svc.cluster.local corp.example\noptions ndots:2 timeout:2 attempts:2 edns0\nnameserver 192.0.2.1")
	host.Changes("edit /etc/resolv.conf", restoreResolver())
	host.Want("cat /etc/resolv.conf", own)
}

func TestAReloadThatFailedIsMadeUpFor(t *testing.T) {
	host, step := stepstest.New(t), steerResolver(inside, resolver(facts.NetworkManager))
	host.Stub("systemctl", `[ "$1" = is-active ]`)
	if _, err := host.Try(step); err == nil {
		t.Fatal("the reload has not failed")
	}
	host.Want("grep servers "+facts.NetworkManagerDropIn, "servers=10.233.0.3,192.0.2.1")
	host.Stub("systemctl", "echo nameserver 10.233.0.3 > /etc/resolv.conf")
	if got := host.Converge(step); !strings.Contains(got, "have the resolver read") {
		t.Errorf("the rerun did %q", got)
	}
	host.Converge(restoreResolver())
	host.Want("ls /etc/NetworkManager/conf.d; ls "+steps.StateDir+" | grep -c owed || :", "0")
}

func TestTheCacheLeadsToCoreDNSsZones(t *testing.T) {
	zone := func(server string, names ...string) []Zone {
		return []Zone{{Names: names, Servers: []string{server}}}
	}
	var got []string
	for _, b := range cacheBlocks(Settings{
		DNS: spec.DNS{Domain: "cluster.local"}, Resolvers: []netip.Addr{addr("10.233.0.3")}, Zones: zone("192.0.2.1", "a.example", "b.example.", "c.example:1053"),
		Cache: &Cache{Zones: zone("192.0.2.2", "b.example")},
	}) {
		got = append(got, strings.Join(b.Names, " ")+" -> "+strings.Join(b.Servers, " "))
	}
	if want := "cluster.local -> 10.233.0.3; in-addr.arpa ip6.arpa a.example -> 10.233.0.3; b.example -> 192.0.2.2; . -> /etc/resolv.conf"; strings.Join(got, "; ") != want {
		t.Errorf("got %q", got)
	}
}

func TestAHostsOwnServersCanBeLeftOut(t *testing.T) {
	host, r := stepstest.New(t), resolver(facts.PlainFile)
	r.Only, r.Own, r.Servers, r.Timeout, r.Attempts = true, facts.Resolver{}, []netip.Addr{addr("2001:db8::53")}, 1, 4
	host.Write(map[string]string{facts.ResolvConf: "nameserver 192.0.2.1\n"})
	host.Converge(steerResolver(inside, r))
	host.Want("grep -v '^#' /etc/resolv.conf", "nameserver 10.233.0.3\nnameserver 2001:db8::53\nsearch svc.cluster.local\noptions ndots:2 timeout:1 attempts:4")
	host.Converge(restoreResolver())
	host.Want("cat /etc/resolv.conf", "nameserver 192.0.2.1")
}

func TestTheStubStaysWhereTheHostNeedsIt(t *testing.T) {
	host, r := stepstest.New(t), resolver(facts.Resolved)
	r.NoStub = true
	host.Write(map[string]string{"/run/systemd/resolve/stub-resolv.conf": "nameserver 127.0.0.53\n", facts.ResolvedServers: "nameserver 10.233.0.3\n"})
	host.Sh("ln -s ../run/systemd/resolve/stub-resolv.conf /etc/resolv.conf")
	host.Stub("systemctl", "echo systemd 245")
	host.Fails(steerResolver(inside, r), "without a resolver")
	host.Stub("systemctl", "echo systemd 252")
	host.Converge(steerResolver(inside, r))
	host.Want("tail -n 1 "+facts.ResolvedDropIn, "DNSStubListener=no")
}
