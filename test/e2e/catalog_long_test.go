//go:build e2e && long

package e2e

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/crypto/bcrypt"
)

// catalogPart is one add-on of TestCatalog.
type catalogPart struct {
	name string
	// files are its publisher's, as HOST/PATH.
	files             []string
	settings, patches string
	// has maps kubectl's arguments to parts of its answer while the add-on is on.
	has map[string][]string
	// stays and goes are objects of the namespace after it is turned off.
	namespace, stays, goes string
}

func under(dir string, names ...string) (paths []string) {
	for _, name := range names {
		paths = append(paths, dir+name+".yaml")
	}
	return paths
}

const argoPassword = `an "admin's" pass`

var catalogParts = []catalogPart{{
	name: "gateway-api", files: under("github.com/kubernetes-sigs/gateway-api/releases/download/v1.5.1/", "experimental-install", "standard-install"),
	settings: "gateway_api_enabled: true\ngateway_api_channel: experimental",
	patches:  "{addon: gateway-api, kind: CustomResourceDefinition, name: 'gateways.*', patch: {metadata: {labels: {team: edge}}}}",
	has:      map[string][]string{"get crd -l team=edge -o name": {"gateways.gateway"}, "api-resources -o name": {"tcproutes.gateway.networking.k8s.io"}},
	stays:    "crd/httproutes.gateway.networking.k8s.io gatewayclass/mine", goes: "validatingadmissionpolicy/safe-upgrades.gateway.networking.k8s.io",
}, {
	name: "prometheus-operator-crds", files: under("github.com/prometheus-operator/prometheus-operator/releases/download/v0.88.1/", "stripped-down-crds"),
	settings: "prometheus_operator_crds_enabled: true",
	has:      map[string][]string{"api-resources -o name": {"servicemonitors.monitoring.coreos.com", "prometheuses.monitoring.coreos.com"}},
	stays:    "crd/servicemonitors.monitoring.coreos.com",
}, {
	name: "node-feature-discovery", files: []string{"github.com/kubernetes-sigs/node-feature-discovery/releases/download/v0.19.0/node-feature-discovery-chart-0.19.0.tgz"},
	settings: `node_feature_discovery_enabled: true
node_feature_discovery_namespace: features
node_feature_discovery_gc_interval: 2h
node_feature_discovery_gc_replicas: 3
node_feature_discovery_worker_sa_name: finder
node_feature_discovery_worker_tolerations: [{key: gpu, operator: Exists}]
node_feature_discovery_worker_config: {core: {sleepInterval: 90s}}`,
	patches: "{addon: node-feature-discovery, kind: DaemonSet, patch: {spec: {template: {spec: {containers: [{name: worker, resources: {limits: {memory: 99Mi}}}]}}}}}",
	has: map[string][]string{"get -n features deploy,ds,cm -o yaml": {
		"-gc-interval=2h0m0s", "replicas: 3", "serviceAccountName: finder", "key: gpu", "sleepInterval: 90s", "memory: 99Mi", "image: registry.k8s.io/nfd/node-feature-discovery:v0.19.0",
	}},
	namespace: "features", stays: "crd/nodefeaturerules.nfd.k8s-sigs.io", goes: "ds/node-feature-discovery-worker",
}, {
	name:  "local-volume-provisioner",
	files: under("raw.githubusercontent.com/kubernetes-sigs/sig-storage-local-static-provisioner/v2.8.0/helm/generated_examples/", "baremetal-default-storage"),
	settings: `local_volume_provisioner_enabled: true
local_volume_provisioner_nodelabels: [topology.kubernetes.io/zone]
local_volume_provisioner_directory_mode: "0750"
local_volume_provisioner_storage_classes:
  fast: {host_dir: /srv/fast, mount_dir: /mnt/fast, volume_mode: Block, block_cleaner_command: [/scripts/shred.sh, "2"], reclaim_policy: Retain}
  slow: {host_dir: /srv/slow, mount_dir: /mnt/slow}`,
	patches: "{addon: local-volume-provisioner, kind: ConfigMap, patch: {data: {minResyncPeriod: 7m}}}",
	has: map[string][]string{
		"get -n kube-system cm/local-volume-provisioner -o jsonpath={.data}": {"hostDir: /srv/fast", "volumeMode: Block", "/scripts/shred.sh", "topology.kubernetes.io/zone", "7m"},
		"get -n kube-system ds/local-volume-provisioner -o jsonpath={.spec}": {`"path":"/srv/slow"`, `"mountPath":"/mnt/slow"`, "--v=2", "v1.spray/patched"},
		"get sc/fast sc/slow -o jsonpath={..reclaimPolicy}":                  {"Retain Delete"},
	},
	namespace: "kube-system", stays: "pv/disk", goes: "ds/local-volume-provisioner sc/fast",
}, {
	name: "cinder-csi",
	files: slices.Concat(
		under("raw.githubusercontent.com/kubernetes/cloud-provider-openstack/v1.34.0/manifests/cinder-csi-plugin/",
			"cinder-csi-controllerplugin-rbac", "cinder-csi-controllerplugin", "cinder-csi-nodeplugin-rbac", "cinder-csi-nodeplugin", "csi-cinder-driver"),
		under("raw.githubusercontent.com/kubernetes-csi/external-snapshotter/v8.4.0/", "client/config/crd/snapshot.storage.k8s.io_volumesnapshotclasses",
			"client/config/crd/snapshot.storage.k8s.io_volumesnapshotcontents", "client/config/crd/snapshot.storage.k8s.io_volumesnapshots",
			"deploy/kubernetes/snapshot-controller/rbac-snapshot-controller", "deploy/kubernetes/snapshot-controller/setup-snapshot-controller")),
	settings: `cinder_csi_enabled: true
cinder_auth_url: https://keystone.test/v3
cinder_username: kube
cinder_password: a-cinder-password
cinder_csi_rescan_on_resize: true
cinder_csi_attacher_extra_args: {timeout: 9m}
cinder_csi_resizer_image_tag: v9.9.9
cinder_topology: true
cinder_topology_zones: [east]
persistent_volumes_enabled: true
expand_persistent_volumes: true
storage_classes: [{name: ssd, parameters: {type: ssd}}]
snapshot_controller_namespace: snapshots`,
	patches: "{addon: cinder-csi, kind: DaemonSet, patch: [{op: add, path: /spec/template/spec/priorityClassName, value: system-node-critical}]}",
	has: map[string][]string{
		"get -n kube-system deploy/csi-cinder-controllerplugin -o jsonpath={.spec}":                       {"--timeout=9m", "csi-resizer:v9.9.9", "Topology=true", "cinder-csi-cloud-config"},
		"get -n kube-system ds/csi-cinder-nodeplugin -o jsonpath={.spec}":                                 {"system-node-critical", "cinder-csi-cloud-config"},
		`get -n kube-system secret/cinder-csi-cloud-config -o 'jsonpath={.data.cloud\.conf}' | base64 -d`: {`username="kube"`, "rescan-on-resize=true"},
		"get sc/ssd -o 'jsonpath={.parameters.type} {.allowVolumeExpansion} {..values}'":                  {`ssd true ["east"]`},
		"get -n snapshots deploy/snapshot-controller volumesnapshotclass/cinder-csi-snapshot -o yaml":     {"snapshot-controller:v8.4.0", `force-create: "true"`},
	},
	namespace: "kube-system", stays: "crd/volumesnapshots.snapshot.storage.k8s.io", goes: "ds/csi-cinder-nodeplugin sc/ssd secret/cinder-csi-cloud-config csidriver/cinder.csi.openstack.org",
}, {
	name: "registry",
	settings: `registry_enabled: true
registry_namespace: images
registry_storage_class: later
registry_disk_size: 1Gi
registry_service_type: NodePort
registry_service_nodeport: 30500
registry_htpasswd: "me:a-hash-of-mine"
registry_ingress_host: images.example.test`,
	patches: "{addon: registry, kind: Ingress, patch: {spec: {ingressClassName: edge}}}",
	has: map[string][]string{"get -n images deploy,svc,pvc,ingress -o yaml": {
		"image: docker.io/library/registry:2.8.3", "REGISTRY_AUTH_HTPASSWD_PATH", "nodePort: 30500", "storage: 1Gi", "host: images.example.test", "ingressClassName: edge",
	}},
	namespace: "images", stays: "pvc/registry-pvc", goes: "deploy/registry svc/registry",
}, {
	name: "argocd", files: under("raw.githubusercontent.com/argoproj/argo-cd/v3.5.1/manifests/", "install"),
	settings: "argocd_enabled: true\nargocd_namespace: delivery\nargocd_redis_image_repo: docker.io/mirror/redis",
	patches:  "{addon: argocd, kind: '*', name: 'argocd-dex-server*', type: delete}",
	has: map[string][]string{
		"get clusterrolebinding/argocd-server -o jsonpath={.subjects}": {`"namespace":"delivery"`},
		"get -n delivery deploy -o jsonpath={..image}":                 {"quay.io/argoproj/argocd:v3.5.1", "docker.io/mirror/redis:8."},
		"get -n delivery deploy -o name | grep -c argocd":              {"5"},
	},
	namespace: "delivery", stays: "crd/applications.argoproj.io appproject/mine cm/argocd-cm secret/argocd-secret", goes: "deploy/argocd-server sts/argocd-application-controller",
}, {
	name: "metallb", files: under("raw.githubusercontent.com/metallb/metallb/v0.16.1/config/manifests/", "metallb-native"),
	settings: `metallb_enabled: true
metallb_port: 7472
metallb_memberlist_port: 7947
metallb_speaker_nodeselector: {edge: "true"}
metallb_protocol: bgp
metallb_ip_range: [192.0.2.0/28]
metallb_additional_address_pools: {near_by: {ip_range: [192.0.2.16/28], protocol: layer2, auto_assign: false}}
metallb_peers: [{peer_address: 10.77.0.1, peer_asn: 64512, my_asn: 64513, node_selectors: [{match-labels: {rack: a}}]}]`,
	has: map[string][]string{
		"get -n metallb-system ds/speaker -o jsonpath={.spec}":                          {"--port=7472", `"containerPort":7947`, `"edge":"true"`},
		"get -n metallb-system bgppeers/peer-1 -o jsonpath={.spec}":                     {`"matchLabels":{"rack":"a"}`},
		"get -n metallb-system l2advertisements,bgpadvertisements -o jsonpath={..spec}": {`["near-by"]`, `["loadbalanced"]`},
	},
	namespace: "metallb-system", stays: "crd/bgppeers.metallb.io", goes: "ds/speaker bgppeers/peer-1",
}}

// ownPatches are for spray's own objects, whose pods do run.
const ownPatches = `- {addon: coredns, kind: Deployment, patch: {spec: {template: {spec: {containers: [{name: coredns, env: [{name: NOTE, value: patched}]}]}}}}}
- {addon: kube-proxy, kind: DaemonSet, patch: {spec: {template: {metadata: {labels: {note: patched}}}}}}
`

// catalog is the lab of TestCatalog, with the parts whose files are at hand.
type catalog struct {
	*lab
	// missing has the first file that a part lacks.
	missing map[string]string
}

// TestCatalog applies the add-ons whose images the lab lacks. SPRAY_MANIFESTS names a directory with their publishers' files, as HOST/PATH.
func TestCatalog(t *testing.T) {
	c := catalog{newLab(t, shape{name: "catalog", controlPlanes: 1, with: []string{"helm"}}), map[string]string{}}
	for _, part := range catalogParts {
		for _, name := range part.files {
			content, err := os.ReadFile(filepath.Join(os.Getenv("SPRAY_MANIFESTS"), name))
			if err != nil {
				c.missing[part.name] = cmp.Or(c.missing[part.name], name)
				continue
			}
			c.publish(t, name, string(content))
		}
	}
	c.setVars(t, "mirror", "addons_wait: false\nraw_github_url: http://"+bridge+":8080/raw.githubusercontent.com\n")
	c.step("install", c.install)
	c.step("use", c.use)
	c.step("mistakes", c.mistakes)
	c.step("off", c.turnOff)
	c.step("copies", c.copies)
	c.step("reset", func(t *testing.T) {
		c.spray(t, exitDone, "reset", "--yes")
		if c.has("local-volume-provisioner") {
			equal(t, "the disks' directories after a reset", c.sh(t, "cp1", "find /srv/fast /srv/slow 2>/dev/null || :"), "/srv/fast\n/srv/fast/data")
		}
	})
}

func (c catalog) has(name string) bool { return c.missing[name] == "" }

// eachPart runs a subtest for each part, and skips those that lack a file.
func (c catalog) eachPart(t *testing.T, test func(*testing.T, catalogPart)) {
	for _, part := range catalogParts {
		t.Run(part.name, func(t *testing.T) {
			if !c.has(part.name) {
				t.Skipf("download https://%s to $SPRAY_MANIFESTS/%[1]s", c.missing[part.name])
			}
			test(t, part)
		})
	}
}

// turnOn sets the variables and patches of all parts, and more.
func (c catalog) turnOn(t *testing.T, more string) {
	settings, patches := "", "addons_patches:\n"+ownPatches
	for _, part := range catalogParts {
		if c.has(part.name) {
			if settings += part.settings + "\n"; part.patches != "" {
				patches += "- " + part.patches + "\n"
			}
		}
	}
	c.setAddons(t, settings+patches+more)
}

// publishKrew puts a script in krew's place on the mirror, and returns the variables that install it.
func (c catalog) publishKrew(t *testing.T) string {
	const script = "#!/bin/sh\necho \"$KREW_ROOT\"\n"
	var packed strings.Builder
	compressed := gzip.NewWriter(&packed)
	archive, program := tar.NewWriter(compressed), "krew-linux_"+c.sh(t, "cp1", "dpkg --print-architecture")
	must(t, archive.WriteHeader(&tar.Header{Name: "./" + program, Mode: 0o755, Size: int64(len(script))}))
	_, err := archive.Write([]byte(script))
	must(t, errors.Join(err, archive.Close(), compressed.Close()))
	c.publish(t, "github.com/kubernetes-sigs/krew/releases/download/v0.4.5/"+program+".tar.gz", packed.String())
	return fmt.Sprintf("krew_enabled: true\nkrew_root_dir: /opt/krew\nkrew_archive_checksum: sha256:%x\n", sha256.Sum256([]byte(packed.String())))
}

func (c catalog) install(t *testing.T) {
	c.turnOn(t, c.publishKrew(t)+"argocd_admin_password: |\n  "+argoPassword)
	c.spray(t, exitDone, "cluster")
	c.eachPart(t, func(t *testing.T, part catalogPart) {
		for args, parts := range part.has {
			contains(t, args, c.kube(t, args), parts...)
		}
	})
	contains(t, "CoreDNS's pods", c.kube(t, "get -n kube-system pods -l k8s-app=kube-dns -o jsonpath={..env}"), "patched")
	contains(t, "the patched pods", c.kube(t, "get -n kube-system pods -l note=patched -o name"), "kube-proxy")
	equal(t, "krew's answer in a login shell", c.sh(t, "cp1", "sh -lc 'kubectl krew'"), "/opt/krew")
	if c.has("local-volume-provisioner") {
		equal(t, "the modes of the disks' directories", c.sh(t, "cp1", "stat -c %a /srv/fast /srv/slow"), "750\n750")
	}
	c.wantArgoPassword(t, argoPassword)
	c.wantAddonsSteady(t)
}

func (c catalog) wantArgoPassword(t *testing.T, password string) {
	t.Helper()
	if c.has("argocd") {
		hash := c.kube(t, `get -n delivery secret/argocd-secret -o 'jsonpath={.data.admin\.password}' | base64 -d`)
		must(t, bcrypt.CompareHashAndPassword([]byte(hash), []byte(password)))
	}
}

func (c catalog) create(t *testing.T, objects ...string) {
	t.Helper()
	c.kube(t, "apply -f - <<'END'\n"+documents(objects...)+"END")
}

// use gives the add-ons what their users would, which no run may take away.
func (c catalog) use(t *testing.T) {
	if c.has("gateway-api") {
		c.create(t, "{apiVersion: gateway.networking.k8s.io/v1, kind: GatewayClass, metadata: {name: mine}, spec: {controllerName: example.test/a}}")
	}
	if c.has("local-volume-provisioner") {
		c.sh(t, "cp1", "echo precious >/srv/fast/data")
		c.create(t, "{apiVersion: v1, kind: PersistentVolume, metadata: {name: disk}, spec: {storageClassName: fast, capacity: {storage: 1Mi}, accessModes: [ReadWriteOnce], hostPath: {path: /srv/fast}}}")
	}
	if c.has("argocd") {
		c.create(t, "{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: mine, namespace: delivery}, spec: {}}")
		c.kube(t, `patch -n delivery secret/argocd-secret -p '{"stringData": {"server.secretkey": "mine"}}'`)
		c.kube(t, `patch -n delivery cm/argocd-ssh-known-hosts-cm -p '{"data": {"ssh_known_hosts": "mine"}}'`)
	}
	c.turnOn(t, "argocd_admin_password: another-password")
	c.spray(t, exitDone, "cluster", "-t", "argocd")
	c.wantArgoPassword(t, "another-password")

	c.turnOn(t, "")
	c.spray(t, exitDone, "cluster", "-t", "argocd,krew")
	equal(t, "krew's files", c.sh(t, "cp1", "ls /usr/local/bin /etc/profile.d | grep krew || :"), "")
	if c.wantArgoPassword(t, "another-password"); c.has("argocd") {
		equal(t, "what Argo CD's users have set", c.kube(t, `get -n delivery secret/argocd-secret cm/argocd-ssh-known-hosts-cm -o 'jsonpath={..server\.secretkey} {..ssh_known_hosts}'`), "bWluZQ== mine")
	}
}

func (c catalog) mistakes(t *testing.T) {
	if c.has("node-feature-discovery") {
		c.turnOn(t, "- {addon: node-feature-discovery, kind: Deployment, name: master, patch: {spec: {replicas: 2}}}")
		c.spray(t, exitFailed, "cluster", "-t", "node-feature-discovery").says(t, "matches no object", "node-feature-discovery-master")
	}
	if c.turnOn(t, ""); c.has("gateway-api") {
		c.spray(t, exitFailed, "cluster", "-t", "gateway-api", "-e", "gateway_api_channel=standard").says(t, "would drop from your objects")
	}
}

func (c catalog) turnOff(t *testing.T) {
	c.setAddons(t, "")
	c.spray(t, exitDone, "cluster")
	c.eachPart(t, func(t *testing.T, part catalogPart) {
		namespace := cmp.Or(part.namespace, "default")
		equal(t, "how many stay of "+part.stays, len(c.present(t, namespace, part.stays)), len(strings.Fields(part.stays)))
		if part.goes != "" {
			equal(t, "what is left", c.present(t, namespace, part.goes), nil)
		}
	})
	equal(t, "CoreDNS without its patch", c.kube(t, "get -n kube-system deploy/coredns -o 'jsonpath={..env[?(@.name==\"NOTE\")].value}'"), "")
	equal(t, "records", c.kube(t, "get secrets -n kube-system -l spray/addon -o name"), "")
}

// copies has spray meet what another installer has left: CRDs, and a registry in the form that Kubespray gives it.
func (c catalog) copies(t *testing.T) {
	replicaSet := func(volume string) string {
		return `{apiVersion: apps/v1, kind: ReplicaSet, metadata: {name: registry, namespace: images, labels: {k8s-app: registry}}, spec: {selector: {matchLabels: {k8s-app: registry, version: old}},
  template: {metadata: {labels: {k8s-app: registry, version: old}}, spec: {nodeSelector: {absent: node}, containers: [{name: registry, image: registry}], volumes: [{name: images, ` + volume + `}]}}}}`
	}
	settings := "registry_enabled: true\nregistry_namespace: images\nregistry_storage_class: later\nregistry_disk_size: 1Gi\n"
	left, adopt := []string{"registry runs already, as ReplicaSet images/registry"}, "addons_adopt: [registry, prometheus-operator-crds]"
	if c.create(t, replicaSet("emptyDir: {}")); c.has("prometheus-operator-crds") {
		c.kube(t, "annotate crd/probes.monitoring.coreos.com v1.spray/addon-")
		settings, left = settings+"prometheus_operator_crds_enabled: true\n", append(left, "runs already, as CustomResourceDefinition probes.monitoring.coreos.com")
	}
	c.setAddons(t, settings)
	run := c.spray(t, exitDone, "cluster", "-t", "addons")
	run.says(t, left...)
	equal(t, "changes", run.eventsOf("change"), nil)

	c.setAddons(t, settings+adopt)
	c.spray(t, exitFailed, "cluster", "-t", "registry").says(t, "its images are in its pod")
	c.create(t, replicaSet("persistentVolumeClaim: {claimName: registry-pvc}"))
	if c.has("gateway-api") { // spray's own CRDs, from before it was turned off, need no adoption
		c.setAddons(t, settings+"gateway_api_enabled: true\ngateway_api_channel: experimental\n"+adopt)
	}
	if remarks := c.spray(t, exitDone, "cluster", "-t", "addons").remarks(); strings.Contains(remarks, "runs already") {
		t.Errorf("an add-on was left alone:\n%s", remarks)
	}
	eventually(t, "the Deployment to replace the ReplicaSet's pod", func(context.Context) error {
		if got := c.kube(t, "get -n images rs/registry -o 'jsonpath={.spec.replicas} {.metadata.ownerReferences[0].kind}'"); got != "0 Deployment" {
			return errors.New(got)
		}
		return nil
	})
}
