//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Scripts that print an aspect of a host, one fact a line.
const (
	files = `find /etc /opt /usr/local /root/.kube /var/backups /var/lib/spray /var/lib/kubelet/pki /var/lib/dpkg/status \
	! -type d -printf '%p size %s time %T@ inode %i mode %m\n' 2>/dev/null || :
`
	services = `for unit in etcd containerd kubelet; do echo "$unit $(systemctl show --property MainPID $unit)"; done
`
	// The container "pause" is that of spray's test pod, which outlives a run by a moment.
	containers = `if systemctl is-active --quiet containerd; then
	ids=$(crictl --runtime-endpoint unix:///run/containerd/containerd.sock --timeout 30s ps --quiet)
	for id in $ids; do echo "container $id $(grep -o '"io.kubernetes.cri.container-name":"[^"]*"' /run/containerd/*/k8s.io/$id/config.json)"; done | sed '/:"pause"$/d'
fi
`
	everything = files + services + containers

	leftovers = `ps -eo stat=,comm= | grep -E '^[^Z ]+ +(kube|etcd|containerd|flannel|nginx|haproxy|coredns|pause|probe)' | sed 's/^/process /'
findmnt -rno TARGET | grep -E '^/(var/lib/kubelet|run/containerd|run/netns/cni|var/lib/containerd/)' | sed 's/^/mount /'
ip -o link | grep -E '^[0-9]+: (flannel|cni|veth|kube|mac0|tun-)' | sed 's/^/interface /'
{ ip route; ip -6 route; ip rule; } | grep -E '10\.233\.|fd85:' | sed 's/^/route /'
for tool in iptables-nft iptables-legacy ip6tables-nft ip6tables-legacy; do
	$tool-save 2>/dev/null | grep -E 'KUBE-|FLANNEL|CNI-|10\.233\.|fd85:' | sed "s/^/$tool /"
done
nft list tables 2>/dev/null | grep -E 'kube|flannel|cni' | sed 's/^/nft /'
find /etc/kubernetes /etc/etcd.env /etc/ssl/etcd /etc/nginx /etc/haproxy /etc/cni /etc/containerd /opt/cni /usr/local/bin /root/.kube/config \
	/var/lib/etcd /var/lib/kubelet /var/lib/containerd /var/lib/cni /var/lib/spray ! -type d ! -name 'operator*' 2>/dev/null | head -n 50
find /etc/systemd/system -name 'kubelet*' -o -name 'etcd*' -o -name 'containerd*'
`
)

func (l *lab) observe(t *testing.T, script string, hosts ...string) map[string][]string {
	t.Helper()
	seen := map[string][]string{}
	for _, host := range hosts {
		seen[host] = slices.Sorted(slices.Values(strings.Split(l.sh(t, host, script), "\n")))
	}
	return seen
}

// watch notes an aspect of the hosts, and returns the check that it is still the same.
func (l *lab) watch(t *testing.T, script string, hosts ...string) (unchanged func()) {
	t.Helper()
	before := l.observe(t, script, hosts...)
	return func() {
		t.Helper()
		equal(t, "hosts that should not have changed", l.observe(t, script, hosts...), before)
	}
}

// objects describes what spray manages in the cluster, without what changes by itself.
func (l *lab) objects(t *testing.T) map[string]string {
	t.Helper()
	api, found := l.api(t), map[string]string{}
	const system = metav1.NamespaceSystem
	for _, o := range list(t, api.AppsV1().DaemonSets(system).List).Items {
		found["DaemonSet "+o.Name] = fmt.Sprint(o.UID, " generation ", o.Generation)
	}
	for _, o := range list(t, api.AppsV1().Deployments(system).List).Items {
		found["Deployment "+o.Name] = fmt.Sprint(o.UID, " generation ", o.Generation)
	}
	for _, o := range list(t, api.CoreV1().ConfigMaps(system).List).Items {
		found["ConfigMap "+o.Name] = o.ResourceVersion
	}
	for _, o := range list(t, api.CoreV1().Services(system).List).Items {
		found["Service "+o.Name] = o.ResourceVersion
	}
	for _, o := range list(t, api.RbacV1().ClusterRoleBindings().List).Items {
		found["ClusterRoleBinding "+o.Name] = o.ResourceVersion
	}
	for name, o := range l.nodes(t) {
		found["Node "+name] = fmt.Sprint(o.UID, o.Labels, o.Annotations, o.Spec.Unschedulable)
	}
	return found
}

// wantNoChange runs a command that must leave the hosts and the cluster's objects as they are.
func (l *lab) wantNoChange(t *testing.T, aspects string, hosts []string, status int, args ...string) *run {
	t.Helper()
	unchanged, objects := l.watch(t, aspects, hosts...), l.objects(t)
	r := l.spray(t, status, args...)
	unchanged()
	equal(t, "the cluster's objects", l.objects(t), objects)
	if !slices.Contains(args, "--dry-run") {
		equal(t, "changes in the recap", r.recap(t).Changed, 0)
	}
	return r
}

// wantConverged checks that `spray cluster` has nothing to do.
func (l *lab) wantConverged(t *testing.T, hosts []string, args ...string) {
	t.Helper()
	l.settle(t)
	l.wantNoChange(t, everything, hosts, exitDone, append([]string{"cluster"}, args...)...)
}

func (l *lab) wantBlank(t *testing.T, hosts ...string) {
	t.Helper()
	for _, host := range hosts {
		if left := l.sh(t, host, leftovers); left != "" {
			t.Errorf("left on %s:\n%s", host, left)
		}
	}
}

func (l *lab) etcdctl(host, args string) (string, error) {
	return l.try(host, `if cd /etc/kubernetes/ssl/etcd 2>/dev/null; then set -- ca.crt healthcheck-client.crt healthcheck-client.key
else cd /etc/ssl/etcd/ssl; set -- ca.pem admin-`+host+`.pem admin-`+host+`-key.pem; fi
etcdctl --endpoints https://127.0.0.1:2379 --cacert $1 --cert $2 --key $3 `+args)
}

type etcdStatus struct {
	Header struct {
		ClusterID uint64 `json:"cluster_id"`
		MemberID  uint64 `json:"member_id"`
	}
	Version   string
	IsLearner bool
}

// wantEtcd checks that just these hosts are the healthy, voting members of one cluster, and returns what each says.
func (l *lab) wantEtcd(t *testing.T, hosts ...string) []etcdStatus {
	t.Helper()
	var all []etcdStatus
	for _, host := range hosts {
		_, err := l.etcdctl(host, "endpoint health")
		must(t, err)
		out, err := l.etcdctl(host, "endpoint status -w json")
		must(t, err)
		var answers []struct{ Status etcdStatus }
		if err := json.Unmarshal([]byte(out), &answers); err != nil || len(answers) != 1 {
			t.Fatalf("etcd's status on %s: %v in %s", host, err, out)
		}
		all = append(all, answers[0].Status)
		if s := answers[0].Status; s.IsLearner || s.Header.ClusterID != all[0].Header.ClusterID {
			t.Errorf("%s is no voter in the cluster of %s: %s", host, hosts[0], out)
		}
	}
	out, err := l.etcdctl(hosts[0], "member list -w json")
	must(t, err)
	var listing struct{ Members []struct{ Name string } }
	must(t, json.Unmarshal([]byte(out), &listing))
	var names []string
	for _, m := range listing.Members {
		names = append(names, m.Name)
	}
	want := slices.Clone(hosts)
	if l.memberName != nil {
		for i, host := range hosts {
			want[i] = l.memberName(host)
		}
	}
	equal(t, "etcd's members", slices.Sorted(slices.Values(names)), slices.Sorted(slices.Values(want)))
	return all
}
