//go:build e2e && long

package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	encryptionFile = "/etc/kubernetes/ssl/secrets_encryption.yaml"
	// ownAddon is an add-on with a Deployment and a StatefulSet, whose pods both go to cp2 while it is there.
	ownAddon = `addon_manifests:
- name: own
  content:
    apiVersion: v1
    kind: List
    items:
    - apiVersion: apps/v1
      kind: Deployment
      metadata: {name: addon-web, namespace: default}
      spec:
        selector: {matchLabels: {app: addon-web}}
        template:
          metadata: {labels: {app: addon-web}}
          spec: &pod
            containers: [{name: probe, image: "` + probeImage + `"}]
            affinity:
              nodeAffinity:
                preferredDuringSchedulingIgnoredDuringExecution:
                - weight: 100
                  preference: {matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [cp2]}]}
    - apiVersion: apps/v1
      kind: StatefulSet
      metadata: {name: addon-store, namespace: default}
      spec:
        serviceName: addon-store
        selector: {matchLabels: {app: addon-store}}
        template:
          metadata: {labels: {app: addon-store}}
          spec: *pod
`
)

// lastTwo are the cluster, except while it needs three control planes.
var lastTwo = []string{"cp2", "cp3"}

// TestRecoveryAdvice follows what spray advises after a recovery or a restore. The host that survives is the last by name.
func TestRecoveryAdvice(t *testing.T) {
	l := newLab(t, shape{name: "advice", controlPlanes: 3})
	l.step("install", func(t *testing.T) {
		l.enlist(t, lastTwo...)
		l.spray(t, exitDone, "cluster")
		l.writeSecret(t, "first")
	})
	l.step("undo", l.undoKilledRestore)
	l.step("restore_dead", l.restoreWithoutOneAndGoBack)
	l.step("recover_dead", l.recoverWithoutTheDNSHosts)
	l.step("returned", l.deadHostsReturn)
}

func (l *lab) writeSecret(t *testing.T, name string) {
	t.Helper()
	create(t, l.api(t).CoreV1().Secrets(namespace).Create, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name}, StringData: map[string]string{"password": loginPassword}})
}

// secrets returns the names of those that writeSecret has written, as the API server of that host reads them.
func (l *lab) secrets(t *testing.T, host string) (names []string) {
	t.Helper()
	for _, secret := range list(t, newClient(t, l.config(t, host)).CoreV1().Secrets(namespace).List).Items {
		equal(t, "the Secret "+secret.Name, string(secret.Data["password"]), loginPassword)
		names = append(names, secret.Name)
	}
	return names
}

// wantEtcdServers checks which members the API server of a host is pointed at.
func (l *lab) wantEtcdServers(t *testing.T, host string, members ...string) {
	t.Helper()
	var urls []string
	for _, member := range members {
		urls = append(urls, "https://"+address(member)+":2379")
	}
	equal(t, "the etcd servers of "+host, l.sh(t, host, "sed -n 's/.*--etcd-servers=//p' "+apiServerManifest), strings.Join(urls, ","))
}

// podsOf returns the pods with that label.
func (l *lab) podsOf(t *testing.T, label string) []corev1.Pod {
	t.Helper()
	return obtain(t, "the pods "+label, func(ctx context.Context) (*corev1.PodList, error) {
		return l.api(t).CoreV1().Pods("").List(ctx, metav1.ListOptions{LabelSelector: label})
	}).Items
}

// placeDNS moves the pods of CoreDNS to these nodes.
func (l *lab) placeDNS(t *testing.T, nodes ...string) {
	t.Helper()
	for _, other := range without(l.hosts(), nodes...) {
		kubectl := "kubectl --kubeconfig " + adminConf
		l.sh(t, other, kubectl+" cordon "+other+"; "+kubectl+" -n kube-system delete pod -l k8s-app=kube-dns --now --field-selector spec.nodeName="+other)
		defer l.sh(t, other, kubectl+" uncordon "+other)
	}
	eventually(t, "CoreDNS to be on "+strings.Join(nodes, ", "), func(context.Context) error {
		var on []string
		for _, pod := range l.podsOf(t, "k8s-app=kube-dns") {
			on = append(on, pod.Spec.NodeName)
		}
		if slices.Sort(on); !slices.Equal(on, nodes) {
			return fmt.Errorf("it is on %q", on)
		}
		return nil
	})
}

// wantMoved checks that the pods with that label have left the dead nodes, and that one serves. It does not wait: spray has to.
func (l *lab) wantMoved(t *testing.T, label string, dead ...string) {
	t.Helper()
	pods := l.podsOf(t, label)
	for _, pod := range pods {
		if slices.Contains(dead, pod.Spec.NodeName) {
			t.Errorf("%s is still on %s", pod.Name, pod.Spec.NodeName)
		}
	}
	if !slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.Status.Phase == corev1.PodRunning }) {
		t.Errorf("no pod with %s runs", label)
	}
}

func (l *lab) recoverWithoutTheDNSHosts(t *testing.T) {
	l.setVars(t, "addon", ownAddon)
	l.enlist(t, l.hosts()...)
	l.spray(t, exitDone, "cluster")
	web := server("user", 1, "cp1")
	create(t, l.api(t).AppsV1().Deployments(namespace).Create, web)
	web.Spec.Template.Labels, web.Spec.Selector = appLabels("store"), &metav1.LabelSelector{MatchLabels: appLabels("store")}
	create(t, l.api(t).AppsV1().StatefulSets(namespace).Create, &appsv1.StatefulSet{
		ObjectMeta: metav1.ObjectMeta{Name: "store"}, Spec: appsv1.StatefulSetSpec{Selector: web.Spec.Selector, Template: web.Spec.Template},
	})
	l.placeDNS(t, "cp1", "cp2")
	l.settle(t)
	equal(t, "the node of the add-on's pod", l.podsOf(t, "app=addon-web")[0].Spec.NodeName, "cp2")
	const others = "app in (user, store, addon-store)"
	identities := func() (all []string) {
		for _, pod := range l.podsOf(t, others) {
			all = append(all, fmt.Sprint(pod.Name, " ", pod.UID, " on ", pod.Spec.NodeName))
		}
		return all
	}
	before := identities()
	equal(t, "the pods that must stay", len(before), 3)

	l.do(t, "stop", "cp1", "cp2")
	l.spray(t, exitDone, "etcd", "recover", "--dead", "cp1,cp2", "--yes").advises(t, "%s starts again only when its node is back", "If one does start, run `spray cluster` at once").has(t, "addon-store-0 on cp2")
	l.client = newClient(t, l.config(t, "cp3"))
	l.wantMoved(t, "k8s-app=kube-dns", "cp1", "cp2")
	l.wantMoved(t, "app=addon-web", "cp1", "cp2")
	equal(t, "the pods that must stay", identities(), before)
	for _, pod := range l.podsOf(t, others) {
		if slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue }) {
			t.Errorf("%s still counts as ready", pod.Name)
		}
	}
	contains(t, "an answer by name", l.probe(t, "cp3", corev1.DNSClusterFirst, "get", "http://"+strings.ReplaceAll(l.podsOf(t, "app=addon-web")[0].Status.PodIP, ".", "-")+".default.pod.cluster.local:8080/"), "addon-web")

	// The inventory still has the dead, and they may come back at any time.
	l.spray(t, exitFailed, "cluster")
	l.wantEtcdServers(t, "cp3", "cp3")
}

func (l *lab) deadHostsReturn(t *testing.T) {
	l.writeSecret(t, "recovered")
	before := l.secrets(t, "cp3")
	l.do(t, "start", "cp1", "cp2")
	eventually(t, "the old members to have their quorum", func(context.Context) error {
		_, err := l.etcdctl("cp1", "endpoint health")
		return err
	})
	said := toldBy(l.findings(t, "cp1 has come back with etcd data from before", "cp2 has come back with etcd data from before")...)
	for _, command := range [][]string{{"scale"}, {"cluster", "--limit", "cp3"}, {"cluster", "--dry-run"}, {"upgrade", "--to", defaultVersion, "--yes"}} {
		<-l.start(t, command...).ended // it may refuse, or do its work without them
		l.wantEtcdServers(t, "cp3", "cp3")
	}
	// A stopped member is still the cluster, although the others have a quorum.
	l.sh(t, "cp3", "systemctl stop etcd")
	l.spray(t, exitFailed, "etcd", "backup", l.file("wrong.tar.gz")).says(t, "no etcd member answers")
	l.sh(t, "cp3", "systemctl start etcd")

	l.spray(t, exitDone, "remove-node", "cp1", "--yes")
	l.wantEtcdServers(t, "cp3", "cp3")
	l.wantBlank(t, "cp1")
	l.enlist(t, lastTwo...)

	aside := strings.Count(l.sh(t, "cp2", asideData), "member.aside-")
	l.follow(t, said.advises(t, "stops that, sets the data aside and joins the host again"), "cluster")
	l.wantWhole(t, lastTwo, before...)
	equal(t, "the data set aside on cp2", strings.Count(l.sh(t, "cp2", asideData), "member.aside-"), aside+1)
}

// wantWhole checks that the hosts are one healthy cluster, whose API servers all have just those Secrets.
func (l *lab) wantWhole(t *testing.T, hosts []string, secrets ...string) {
	t.Helper()
	l.client = newClient(t, l.config(t, hosts...))
	l.wantEtcd(t, hosts...)
	for _, host := range hosts {
		l.wantEtcdServers(t, host, hosts...)
		equal(t, "the Secrets on "+host, l.secrets(t, host), secrets)
	}
	l.awaitHealth(t)
}

// killAt runs a command until it has made the change that is looked for.
func (l *lab) killAt(t *testing.T, is func(event) bool, args ...string) {
	t.Helper()
	r := l.start(t, append(args, "-o", "json")...)
	for !slices.ContainsFunc(r.eventsOf("change"), is) {
		if r.lasts(5 * time.Millisecond); isClosed(r.ended) {
			t.Fatalf("%s ended before it could be killed", r.title)
		}
	}
	r.kill(t)
}

// undoKilledRestore writes a Secret after the backup, and with a key that the backup lacks.
func (l *lab) undoKilledRestore(t *testing.T) {
	l.spray(t, exitDone, "etcd", "backup", l.file("backup.tar.gz"))
	for _, host := range lastTwo {
		l.sh(t, host, `sed -i -E 's/^( *)- name: key$/\1- name: newer\n\1  secret: `+strings.Repeat("A", 43)+`=\n&/' `+encryptionFile+"; grep -q newer "+encryptionFile)
	}
	l.spray(t, exitDone, "cluster")
	l.writeSecret(t, "written-later")
	before := l.secrets(t, "cp3")

	l.killAt(t, func(e event) bool { return e.Step == "revival/placed" }, "etcd", "restore", l.file("backup.tar.gz"), "--yes")
	l.follow(t, l.spray(t, exitFailed, "cluster").advises(t, "again, or undo it with `%s`"), "etcd recover").says(t, "undoes the unfinished restore")
	l.wantWhole(t, lastTwo, before...)
}

// restoreWithoutOneAndGoBack takes the way back that a restore names, once the host that it has left out is up again.
func (l *lab) restoreWithoutOneAndGoBack(t *testing.T) {
	before := l.secrets(t, "cp3")
	l.do(t, "stop", "cp2")
	restore := []string{"etcd", "restore", l.file("backup.tar.gz"), "--dead", "cp2", "--yes"}
	l.killAfter(t, "start kube-apiserver", restore...)
	l.spray(t, exitFailed, "etcd", "recover", "--dead", "cp2", "--yes").
		advises(t, "has begun to run on its data; finish it with", ", or go back to the data from before with").has(t, "`spray etcd restore FILE --dead cp2`", "--from member.aside-")
	r := l.spray(t, exitDone, restore...)
	l.client = newClient(t, l.config(t, "cp3"))
	l.wantMoved(t, "k8s-app=kube-dns", "cp2")
	equal(t, "the restored Secrets", l.secrets(t, "cp3"), without(before, "written-later"))

	l.do(t, "start", "cp2")
	contains(t, "status", l.spray(t, exitFailed, "status").stdout.String(), "cp2 has come back with etcd data from before")
	l.spray(t, exitUsage, "etcd", "recover", "--from", "member.aside-1", "--yes").says(t, "member.aside-20")
	l.spray(t, exitDone, append(without(r.advises(t, "The data from before is set aside, and").command(t, "etcd recover --from"), "--dead", "cp2"), "--yes")...)
	l.wantWhole(t, lastTwo, before...)
}
