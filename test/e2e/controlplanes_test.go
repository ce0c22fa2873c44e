//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

// TestReplaceFounder grows one control plane to three, and then loses and replaces the first.
func TestReplaceFounder(t *testing.T) {
	l := newLab(t, shape{name: "founder", controlPlanes: 3, workers: 2})
	controlPlanes, survivors := numbered("cp", 3), []string{"cp2", "cp3", "worker1"}

	l.step("install", func(t *testing.T) {
		l.enlist(t, "cp1", "worker1")
		l.spray(t, exitDone, "cluster")
		l.wantNodes(t, "cp1", "worker1")
	})
	noWriteLost := l.keepWriting(t)

	l.step("last_control_plane_stays", func(t *testing.T) {
		l.wantNoChange(t, files+services, []string{"cp1", "worker1"}, exitFailed, "remove-node", "cp1", "--yes").says(t, "last control plane")
	})
	l.step("grow_to_three", func(t *testing.T) {
		const keys = "cd /etc/kubernetes/ssl; sha256sum ca.crt ca.key sa.key front-proxy-ca.key /etc/ssl/etcd/ssl/ca.pem"
		founded := l.sh(t, "cp1", keys)
		l.enlist(t, without(l.hosts(), "worker2")...)
		l.spray(t, exitDone, "scale")
		l.wantNodes(t, without(l.hosts(), "worker2")...)
		l.wantEtcd(t, controlPlanes...)
		l.wantWiredTo(t, controlPlanes, "worker1")
		for _, host := range controlPlanes {
			equal(t, "the keys of "+host, l.sh(t, host, keys), founded)
		}
		l.wantNoJoinCredentials(t, "cp2", "cp3")
	})
	l.step("founder_loses_its_etcd_data", func(t *testing.T) {
		id := l.wantEtcd(t, controlPlanes...)[0].Header.ClusterID
		l.sh(t, "cp1", "systemctl stop etcd; rm -r /var/lib/etcd/member; systemctl start --no-block etcd")
		if h := l.status(t, exitFailed).host(t, "cp1"); h.Etcd.Healthy {
			t.Errorf("status of the emptied member: %+v", h)
		}
		if out, err := l.etcdctl("cp1", "--command-timeout 2s endpoint status"); err == nil {
			t.Fatalf("the emptied member serves: %s", out)
		}
		othersUnchanged := l.watch(t, services, "cp2", "cp3")
		l.spray(t, exitDone, "cluster")
		othersUnchanged()
		equal(t, "etcd's cluster", l.wantEtcd(t, controlPlanes...)[0].Header.ClusterID, id)
	})
	l.step("a_plugin_keeps_its_last_member", l.pluginKeepsItsLastMember)
	l.step("remove_the_dead_founder", func(t *testing.T) {
		l.do(t, "stop", "cp1")
		l.spray(t, exitDone, "remove-node", "cp1", "--yes", "--timeout", "5").says(t, "even number")
		l.enlist(t, survivors...)
		l.wantEtcd(t, "cp2", "cp3")
		l.wantWiredTo(t, []string{"cp2", "cp3"}, "worker1")
		l.awaitHealth(t)
		l.wantNodes(t, survivors...)
	})
	l.step("add_a_worker", func(t *testing.T) {
		l.enlist(t, without(l.hosts(), "cp1")...)
		l.spray(t, exitDone, "scale")
		l.wantNodes(t, without(l.hosts(), "cp1")...)
		l.wantTraffic(t, "worker2", "worker1")
	})
	l.step("nothing_names_the_founder", func(t *testing.T) {
		for _, host := range without(l.hosts(), "cp1") {
			equal(t, "files on "+host+" that name cp1", l.sh(t, host, "grep -rIwF -e cp1 -e "+address("cp1")+
				" /etc/kubernetes /etc/nginx /etc/etcd.env /etc/hosts -l 2>/dev/null || :"), "")
		}
		l.wantForgotten(t, "cp1", "cp2", "cp3")
	})
	l.step("blank_machine_takes_its_place", func(t *testing.T) {
		l.do(t, "wipe", "cp1")
		l.enlist(t, l.hosts()...)
		l.spray(t, exitDone, "scale")
		l.wantNodes(t, l.hosts()...)
		l.wantEtcd(t, controlPlanes...)
		l.wantWiredTo(t, controlPlanes, "worker1", "worker2")
		l.wantConverged(t, l.hosts())
	})
	l.step("no_write_is_lost", noWriteLost)
}

// pluginKeepsItsLastMember has Calico's settings name only cp1's etcd, and then follows the refusal's advice.
func (l *lab) pluginKeepsItsLastMember(t *testing.T) {
	configMaps := l.api(t).CoreV1().ConfigMaps(metav1.NamespaceSystem)
	endpoints := "https://" + address("cp1") + ":2379"
	config := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "calico-config"}, Data: map[string]string{"etcd_endpoints": endpoints}}
	_, err := configMaps.Create(t.Context(), config, metav1.CreateOptions{})
	must(t, err)
	l.spray(t, exitFailed, "remove-node", "cp1", "--yes").says(t, "kube-system/calico-config", "--skip-gate etcd-clients")
	l.wantEtcd(t, numbered("cp", 3)...)

	config.Data["etcd_endpoints"] += ",https://" + address("cp2") + ":2379"
	_, err = configMaps.Update(t.Context(), config, metav1.UpdateOptions{})
	must(t, err)
	l.spray(t, exitDone, "remove-node", "cp1", "--dry-run").says(t, "the network plugin uses etcd on cp1")
	must(t, configMaps.Delete(t.Context(), config.Name, metav1.DeleteOptions{}))
}

// wantWiredTo checks that the running API servers use just these hosts' etcd, and the workers just their API servers.
func (l *lab) wantWiredTo(t *testing.T, controlPlanes []string, workers ...string) {
	t.Helper()
	check := func(what, text, port string) {
		t.Helper()
		var want []string
		for _, host := range controlPlanes {
			want = append(want, address(host)+port)
		}
		found := regexp.MustCompile(`10\.77\.0\.\d+`+port).FindAllString(text, -1)
		equal(t, what, slices.Sorted(slices.Values(found)), want)
	}
	for _, host := range controlPlanes {
		check("the etcd endpoints of "+host, l.sh(t, host, "pgrep -ax kube-apiserver"), ":2379")
	}
	for _, host := range workers {
		check("the upstreams of "+host, l.sh(t, host, "cat /etc/nginx/nginx.conf"), ":6443")
	}
}

// wantForgotten searches every object but Events for a host's name and address. Controllers get time to collect what is theirs.
func (l *lab) wantForgotten(t *testing.T, host string, controlPlanes ...string) {
	t.Helper()
	config := l.config(t, controlPlanes...)
	client, err := dynamic.NewForConfig(config)
	must(t, err)
	groups := obtain(t, "the API's resources", func(context.Context) ([]*metav1.APIResourceList, error) {
		return newClient(t, config).Discovery().ServerPreferredResources()
	})
	mention := regexp.MustCompile(`[^a-zA-Z0-9](` + host + `|` + regexp.QuoteMeta(address(host)) + `)[^a-zA-Z0-9]`)
	eventually(t, "the cluster to forget "+host, func(ctx context.Context) error {
		var found []error
		for _, group := range groups {
			version, err := schema.ParseGroupVersion(group.GroupVersion)
			must(t, err)
			for _, resource := range group.APIResources {
				if resource.Name == "events" || strings.Contains(resource.Name, "/") || !slices.Contains(resource.Verbs, "list") {
					continue
				}
				objects, err := client.Resource(version.WithResource(resource.Name)).List(ctx, metav1.ListOptions{})
				if err != nil {
					return err
				}
				for _, object := range objects.Items {
					text, err := object.MarshalJSON()
					must(t, err)
					if at := mention.FindIndex(text); at != nil {
						found = append(found, fmt.Errorf("%s %s/%s: %s", resource.Name, object.GetNamespace(), object.GetName(), text[max(0, at[0]-60):at[1]]))
					}
				}
			}
		}
		return errors.Join(found...)
	})
}
