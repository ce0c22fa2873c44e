package removal

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/internal/etcdclient"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/survey"
)

var gateEtcdClients = graph.NewGate("etcd-clients")

// CheckPlugins refuses to remove the last etcd member that a network plugin knows. Another installer has written those lists,
// and spray does not change them.
func CheckPlugins(ctx context.Context, r *survey.State, leavers []*Leaver) error {
	var leaving, staying []*etcdclient.Member
	for _, m := range r.Live.Etcd.Members {
		if slices.ContainsFunc(leavers, func(l *Leaver) bool { return l.Member != nil && l.Member.ID == m.ID }) {
			leaving = append(leaving, m)
		} else {
			staying = append(staying, m)
		}
	}
	if len(leaving) == 0 || r.Skips(gateEtcdClients) || r.Live.APIErr != nil { // without the API, the removal is refused anyway
		return nil
	}
	plugins, err := kube.PluginsOnEtcd(ctx, r.Live.API.CoreV1())
	for _, name := range slices.Sorted(maps.Keys(plugins)) {
		lost := listedIn(plugins[name], leaving)
		if len(lost) == 0 {
			continue
		}
		what := fmt.Sprintf("the network plugin uses etcd on %s", strings.Join(lost, ", "))
		remedy := fmt.Sprintf("list the members that stay in the ConfigMap %s and in the nodes' /etc/cni/net.d, and restart the plugin's pods", name)
		if len(listedIn(plugins[name], staying)) == 0 {
			return fmt.Errorf("%s and knows no member that stays, so no new pod would get an address; first %s\n(to go on regardless: --skip-gate %s)", what, remedy, gateEtcdClients)
		}
		r.Warn(what + "; " + remedy)
	}
	return err
}

var endpoint = regexp.MustCompile(`://([^\s,"'/]+)`)

// listedIn returns the names of the members that a URL in the text leads to, by address or by name.
func listedIn(text string, members []*etcdclient.Member) (names []string) {
	for _, m := range members {
		peer, _, _ := net.SplitHostPort(etcdclient.HostPort(m.PeerURL)) // etcd has accepted it
		if slices.ContainsFunc(endpoint.FindAllStringSubmatch(text, -1), func(url []string) bool {
			host, _, err := net.SplitHostPort(url[1])
			return err == nil && (host == peer || host == m.Host)
		}) {
			names = append(names, cmp.Or(m.Host, m.Name, peer))
		}
	}
	return names
}
