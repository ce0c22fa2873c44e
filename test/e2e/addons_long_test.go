//go:build e2e && long

package e2e

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spray/spray/internal/sharedtest"
)

func TestAddons(t *testing.T) {
	l := newLab(t, shape{name: "addons", controlPlanes: 1, with: []string{"helm"}})
	l.publish(t, "raw/README", "")
	l.setVars(t, "raw", "raw_github_url: http://"+bridge+":8080/raw\n")
	l.step("install", func(t *testing.T) {
		l.setAddons(t, "helm_releases: [{name: first, chart: charts/first}]\naddon_manifests: [{name: first-map, content: "+configMap("first-map", "1")+"}]")
		l.write(t, "charts/first/Chart.yaml", "{apiVersion: v2, name: first, version: 1.0.0}")
		l.write(t, "charts/first/templates/map.yaml", configMap("first", "{{ .Capabilities.KubeVersion.Minor }}"))
		if !l.reused {
			l.spray(t, exitDone, "cluster", "--dry-run")
		}
		l.spray(t, exitDone, "cluster")
		equal(t, "what the new cluster has", l.kube(t, "get cm first first-map -o jsonpath={..data.value}"), "34 1")
	})
	t.Run("manifests", l.ownManifests)
	t.Run("chart", l.ownChart)
	t.Run("publishers", l.publishersManifests)
	t.Run("copy", l.anothersCopy)
	t.Run("reset", func(t *testing.T) {
		if l.owner.Failed() {
			t.Skip("the cluster is kept for a look")
		}
		l.spray(t, exitDone, "reset", "--yes")
		l.wantBlank(t, "cp1")
	})
}

func (l *lab) setAddons(t *testing.T, yaml string) { l.setVars(t, "addons", yaml+"\n") }

func (l *lab) kube(t *testing.T, args string) string {
	t.Helper()
	return l.sh(t, "cp1", "kubectl --kubeconfig /etc/kubernetes/admin.conf "+args)
}

// present returns those of the objects that exist.
func (l *lab) present(t *testing.T, namespace, objects string) []string {
	t.Helper()
	return strings.Fields(l.kube(t, "get -n "+namespace+" --ignore-not-found -o 'jsonpath={.metadata.name} {.items[*].metadata.name}' "+objects))
}

// applyAddons makes a dry run and then the real one, and returns the diffs of the first.
func (l *lab) applyAddons(t *testing.T) (diffs string) {
	t.Helper()
	const records = "get secrets -A -o jsonpath={..resourceVersion}"
	before := l.kube(t, records)
	for _, e := range l.spray(t, exitPending, "cluster", "-t", "addons", "--dry-run", "--exit-code").eventsOf("change") {
		diffs += e.Summary + "\n" + e.Diff
	}
	equal(t, "the records after a dry run", l.kube(t, records), before)
	l.spray(t, exitDone, "cluster", "-t", "addons")
	return diffs
}

// wantAddonsSteady takes the mirror's files away, so that a download would fail.
func (l *lab) wantAddonsSteady(t *testing.T) {
	t.Helper()
	files := filepath.Join(l.dir, "files")
	must(t, os.Rename(files, files+".away"))
	defer func() { must(t, os.Rename(files+".away", files)) }()
	const records = "get secrets -A -o jsonpath={..resourceVersion}"
	before := l.kube(t, records)
	equal(t, "changes of a rerun", l.spray(t, exitDone, "cluster").eventsOf("change"), nil)
	equal(t, "the records after a rerun", l.kube(t, records), before)
}

func configMap(name, value string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {value: '%s'}}", name, value)
}

func definition(kind, note string) string {
	return fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.example.test, labels: {note: %[3]s}},
  spec: {group: example.test, scope: Namespaced, names: {kind: %[2]s, plural: %[1]ss},
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, strings.ToLower(kind), kind, note)
}

func volumeClaim(name string) string {
	return "{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: " + name + "}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Mi}}}}"
}

func probeDeployment(name, container string) string {
	return fmt.Sprintf(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: %[1]s, creationTimestamp: null}, status: {}, spec: {selector: {matchLabels: {app: %[1]s}},
  template: {metadata: {labels: {app: %[1]s}}, spec: {hostNetwork: false, terminationGracePeriodSeconds: 1, containers: [{name: probe, image: '%[2]s', %[3]s}]}}}}`, name, probeImage, container)
}

func documents(objects ...string) string { return "---\n" + strings.Join(objects, "\n---\n") + "\n" }

func (l *lab) ownManifests(t *testing.T) {
	const secret = "correct-horse"
	precious := []string{
		"{apiVersion: example.test/v1, kind: Gateway, metadata: {name: door}, spec: {open: true}}", definition("Gateway", "a"),
		"{apiVersion: v1, kind: Namespace, metadata: {name: shop}}", volumeClaim("stock"),
		"{apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: default, labels: {borrowed: 'yes'}}}",
	}
	// An API server gives none of these back as they are written.
	first := documents(append(precious, configMap("dropped", "1"), configMap("moved", "1"),
		probeDeployment("shop", "env: [{name: EMPTY, value: ''}], args: [], resources: {requests: {cpu: 0.01}}"),
		"{apiVersion: v1, kind: Secret, metadata: {name: login}, stringData: {password: "+secret+"}}",
		"{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: shop}, provisioner: example.test/a}",
		`{apiVersion: batch/v1, kind: Job, metadata: {name: once}, spec: {ttlSecondsAfterFinished: 0,
  template: {spec: {restartPolicy: Never, containers: [{name: probe, image: '`+probeImage+`', args: [sleep, '0']}]}}}}`)...)
	l.setAddons(t, "addon_manifests: [{name: shop, namespace: shop, url: '"+l.publish(t, "shop/1.yaml", first)+"'}]")
	diffs := l.applyAddons(t)
	contains(t, "the dry run", diffs, "create Gateway shop/door", "+  open: true", "create Secret shop/login", "uninstall the Helm release default/first", "delete ConfigMap default/first-map")
	if strings.Contains(diffs, secret) || strings.Contains(diffs, "Y29ycmVjdC1ob3JzZQ") {
		t.Errorf("the dry run shows a secret:\n%s", diffs)
	}
	equal(t, "ready pods", l.kube(t, "get -n shop deploy/shop -o jsonpath={.status.readyReplicas}"), "1")
	equal(t, "what is left of the first two", l.present(t, "default", "cm first first-map"), nil)
	l.wantAddonsSteady(t)

	l.kube(t, "set image -n shop deploy/shop probe=absent")
	second := documents(append(precious, probeDeployment("shop", ""), "{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: shop}, provisioner: example.test/b}")...)
	url := l.publish(t, "shop/2.yaml", second)
	l.setAddons(t, "addon_manifests: [{name: shop, namespace: shop, url: '"+url+"', checksum: 'sha256:"+strings.Repeat("0", 64)+"'}]")
	l.spray(t, exitFailed, "cluster", "-t", "addons").says(t, "2.yaml is damaged")
	l.setAddons(t, "addon_manifests: [{name: shop, namespace: shop, url: '"+url+"'}, {name: other, namespace: shop, content: "+configMap("moved", "1")+"}]")
	uid := l.kube(t, "get -n shop cm/moved -o jsonpath={.metadata.uid}")
	contains(t, "the dry run", l.applyAddons(t), "image: absent", "delete ConfigMap shop/dropped", "+provisioner: example.test/b")
	equal(t, "after the change", l.present(t, "shop", "cm/dropped cm/moved secret/login"), []string{"moved"})
	equal(t, "the object that moved", l.kube(t, "get -n shop cm/moved -o jsonpath={.metadata.uid}"), uid)
	equal(t, "a field that cannot be changed", l.kube(t, "get sc/shop -o jsonpath={.provisioner}"), "example.test/b")

	l.kube(t, `patch -n shop pvc/stock -p '{"metadata": {"ownerReferences": [{"apiVersion": "example.test/v1", "kind": "Gateway", "name": "door", "uid": "`+
		l.kube(t, "get -n shop gateways/door -o jsonpath={.metadata.uid}")+`"}]}}'`)
	l.setAddons(t, "")
	l.applyAddons(t)
	equal(t, "after the removal", l.present(t, "shop", "deploy/shop cm/moved sc/shop gateways/door ns/shop pvc/stock crd/gateways.example.test"), []string{"shop", "stock", "gateways.example.test"})
	equal(t, "the claim's owners", l.kube(t, "get -n shop pvc/stock -o jsonpath={.metadata.ownerReferences}"), "")
	equal(t, "an object that was there before", l.kube(t, "get sa/default -o jsonpath={.metadata.labels.borrowed}"), "yes")
	equal(t, "records", l.kube(t, "get secrets -n kube-system -l spray/addon -o name"), "")
}

// publishersManifest puts one of the files from ../shared on the mirror.
func (l *lab) publishersManifest(t *testing.T, name, path string) string {
	t.Helper()
	content := sharedtest.Read(t, "manifests/"+name)
	return l.publish(t, "raw/"+path, string(content))
}

func (l *lab) localPathManifest(t *testing.T) string {
	return l.publishersManifest(t, "local-path-storage-v0.0.37.yaml", "rancher/local-path-provisioner/v0.0.37/deploy/local-path-storage.yaml")
}

// publishersManifests has no images to run, so nothing is awaited.
func (l *lab) publishersManifests(t *testing.T) {
	l.localPathManifest(t)
	l.publishersManifest(t, "metallb-native-v0.16.1.yaml", "metallb/metallb/v0.16.1/config/manifests/metallb-native.yaml")
	const settings = `addons_wait: false
quay_image_repo: quay.io/mirror
local_path_provisioner_enabled: true
local_path_provisioner_namespace: storage
local_path_provisioner_storage_class: disks
local_path_provisioner_claim_root: /srv/volumes
metallb_enabled: true
metallb_config:
  controller: {tolerations: [{key: edge, operator: Exists}]}
  address_pools:
    near: {ip_range: [10.77.0.200-10.77.0.210], auto_assign: false}
    far: {ip_range: [192.0.2.0/28], avoid_buggy_ips: true}
  layer2: [near]
  layer3:
    defaults: {peer_port: 179, hold_time: 120s}
    communities: {vpn-only: "1234:1"}
    metallb_peers:
      router: {peer_address: 10.77.0.1, peer_asn: 64512, my_asn: 4200000000, address_pool: [far], aggregation_length: 28, communities: [vpn-only], localpref: 100}
`
	l.setAddons(t, settings)
	contains(t, "the dry run", l.applyAddons(t), "create IPAddressPool metallb-system/near", "+  - 10.77.0.200-10.77.0.210")
	contains(t, "MetalLB", l.kube(t, "get -n metallb-system deploy,ds,ipaddresspools,l2advertisements,bgppeers,bgpadvertisements,communities -o yaml --show-managed-fields=false | grep -v apiVersion.:"),
		"image: quay.io/mirror/metallb/speaker:v0.16.1", "key: edge", "- 10.77.0.200-10.77.0.210", "autoAssign: false", "myASN: 4200000000", "aggregationLength: 28", "value: \"1234:1\"")
	contains(t, "local-path", l.kube(t, "get -n storage cm/local-path-config sc/disks -o jsonpath={.items}"), "/srv/volumes", "busybox:1.37.0", `is-default-class":"true"`)
	l.kube(t, `patch validatingwebhookconfiguration metallb-webhook-configuration --type json -p '[{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": "YQ=="}]'`)
	l.wantAddonsSteady(t)

	l.setAddons(t, settings+"metallb_speaker_enabled: false\nlocal_path_provisioner_reclaim_policy: Retain")
	contains(t, "the dry run", l.applyAddons(t), "delete DaemonSet metallb-system/speaker", "+reclaimPolicy: Retain")
	equal(t, "the policy", l.kube(t, "get sc/disks -o jsonpath={.reclaimPolicy}"), "Retain")

	l.setAddons(t, "")
	l.applyAddons(t)
	equal(t, "after the removal", l.present(t, "metallb-system", "deploy/controller ipaddresspools/near validatingwebhookconfiguration/metallb-webhook-configuration sc/disks "+
		"ns/metallb-system crd/ipaddresspools.metallb.io"), []string{"metallb-system", "ipaddresspools.metallb.io"})
}

func (l *lab) anothersCopy(t *testing.T) {
	const count = "get deploy -A --field-selector metadata.name=local-path-provisioner -o jsonpath={..selector}"
	l.sh(t, "cp1", "curl -s "+l.localPathManifest(t)+" | sed 's/app: local-path-provisioner/k8s-app: theirs/' | kubectl --kubeconfig /etc/kubernetes/admin.conf apply -f -")
	const on, elsewhere, adopt = "addons_wait: false\nlocal_path_provisioner_enabled: true\n", "local_path_provisioner_namespace: storage\n", "addons_adopt: [local-path-provisioner]\n"
	l.setAddons(t, on+elsewhere)
	run := l.spray(t, exitDone, "cluster", "-t", "addons")
	run.says(t, "runs already, as Deployment local-path-storage/local-path-provisioner", "addons_adopt")
	equal(t, "changes", run.eventsOf("change"), nil)

	l.setAddons(t, on+elsewhere+adopt)
	l.spray(t, exitFailed, "cluster", "-t", "addons").says(t, "would run beside it")
	l.setAddons(t, on+adopt)
	contains(t, "the dry run", l.applyAddons(t), "update Deployment local-path-storage/local-path-provisioner")
	equal(t, "the copies", l.kube(t, count), `{"matchLabels":{"k8s-app":"theirs"}}`)
	l.wantAddonsSteady(t)
	l.setAddons(t, "")
	l.spray(t, exitDone, "cluster", "-t", "addons")
	eventually(t, "the adopted copy to go", func(context.Context) error {
		if left := l.kube(t, count); left != "" {
			return errors.New(left)
		}
		return nil
	})
}
