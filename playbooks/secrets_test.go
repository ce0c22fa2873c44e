package playbooks_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/fake"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/secret"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/addon"
	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/kube"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/run"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/testkit"
	"github.com/spray/spray/internal/ui"
	"github.com/spray/spray/internal/vars"
	"github.com/spray/spray/playbooks"
	"github.com/spray/spray/roles/addons"
	"github.com/spray/spray/roles/dns"
	"github.com/spray/spray/roles/kubelet"
	"github.com/spray/spray/roles/kubeproxy"
	"github.com/spray/spray/roles/support"
)

// secretClusters turn on, between them, all that reads a secret variable.
var secretClusters = map[string]string{
	"add-ons": `
metallb_enabled: true
kube_vip_enabled: true
kube_vip_bgp_enabled: true
kube_vip_services_enabled: true
kube_encrypt_secret_data: true
cloud_provider: external
external_cloud_provider: openstack
`,
	"stacked": `
etcd_deployment_type: kubeadm
kube_network_plugin: weave
etcd_backup_recipients: [age1ql3z7hjy54pw3hyww5ayyfg7zqgvc7w3j2elw8zmrj2kg5sfn9aqmcac8p]
etcd_backup_s3_url: "{{ 's3://backups' if etcd_backup_s3_secret_key | default('') else '' }}"
etcd_backup_s3_access_key: "{{ 'AKIAEXAMPLE' if etcd_backup_s3_secret_key | default('') else '' }}"
`,
	"old": "kube_version: 1.24.3\ncloud_provider: openstack\nkube_network_plugin: cilium\n",
}

// TestNoSecretIsShown adds, changes and drops a secret in every variable that takes one. Each run is planned from the real
// graph of `spray cluster`, and writes its files to a sandbox. Some find the host as a release without marks would have left it.
func TestNoSecretIsShown(t *testing.T) {
	// Without its variables, a cloud's login comes from here.
	for _, name := range []string{"OS_AUTH_URL", "OS_USERNAME", "OS_PASSWORD", "OS_REGION_NAME", "OS_TENANT_ID"} {
		t.Setenv(name, "from-the-environment")
	}
	var earlier map[string]int
	taken, clusters := map[string]int{}, 0
	for _, name := range slices.Sorted(maps.Keys(secretClusters)) {
		t.Run(name, func(t *testing.T) {
			s := newSecretInventory(t, roster{"cp1", "cp1", "cp1", secretClusters[name]}, uint64(len(name)), earlier)
			earlier, clusters = s.shapeOf, clusters+1
			maps.Copy(taken, s.shapeOf)
			site := newSite(t)
			s.run(site, "adding", false)
			changed := s.run(site, "changing", false)
			for _, visible := range []string{"kubelet.env", " first = 1\n-login [redacted]\n+login [redacted]\n last = 2\n", "ConfigMap/default/own"} {
				if !strings.Contains(changed, visible) {
					t.Errorf("the diffs lack %q", visible)
				}
			}
			s.without().run(site, "dropping", true)
			site.forgetMarks()
			s.run(site, "changing what has no marks", true)
			s.without().run(site, "dropping what has no marks", true)
		})
	}
	for variable, marked := range vars.Variables() {
		if _, tried := taken[variable]; marked && !tried && clusters == len(secretClusters) {
			t.Errorf("%s is marked as secret, and takes none of the shapes in any of the clusters; add one", variable)
		}
	}
}

// site is a host and an API on which nothing runs.
type site struct {
	t       *testing.T
	host    *stepstest.Sandbox
	api     *fake.FakeDynamicClient
	objects map[addon.Ref]dynamic.ResourceInterface
}

func newSite(t *testing.T) site {
	s := site{t, stepstest.New(t, "readlink", "tail", "head", "sort"), fake.NewSimpleDynamicClient(runtime.NewScheme()), map[addon.Ref]dynamic.ResourceInterface{}}
	s.host.Stub("systemctl", "")
	s.host.Write(map[string]string{"/etc/kubernetes/spray-kube-vip.conf": "\n"}) // so that the API need not say whose kube-vip is
	return s
}

func (s site) forgetMarks() {
	s.host.Sh("rm -r " + steps.StateDir + "/marks")
	for ref, client := range s.objects {
		object := testkit.Must(client.Get(s.t.Context(), ref.Name, metav1.GetOptions{}))
		annotations := object.GetAnnotations()
		delete(annotations, layout.MarkPrefix+"secrets")
		object.SetAnnotations(annotations)
		testkit.Must(client.Update(s.t.Context(), object, metav1.UpdateOptions{}))
	}
}

// offline is a host on which no port is open.
type offline struct{ engine.Target }

func (offline) Dial(context.Context, string) (net.Conn, error) { return nil, net.ErrClosed }

// writing plans a step for the sandbox, and of its changes makes only those that write files. Its error is a warning.
func (s site) writing(step engine.Step) engine.Step {
	return engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
		changes, err := step.Plan(ctx, offline{s.host})
		if err != nil {
			engine.Warn(ctx, err.Error())
			return nil, nil
		}
		for i, c := range changes {
			changes[i].Apply = func(ctx context.Context, _ engine.Target) error {
				if strings.HasPrefix(c.Summary, "write /") || strings.HasPrefix(c.Summary, "change the mode") {
					return c.Apply(ctx, s.host)
				}
				return nil
			}
		}
		return changes, nil
	})
}

// unchanging keeps the fake API from carrying out a dry run.
type unchanging struct{ dynamic.ResourceInterface }

func (u unchanging) Patch(ctx context.Context, name string, kind types.PatchType, patch []byte, o metav1.PatchOptions, _ ...string) (*addon.Object, error) {
	before := testkit.Must(u.Get(ctx, name, metav1.GetOptions{}))
	after, err := u.ResourceInterface.Patch(ctx, name, kind, patch, o)
	if len(o.DryRun) > 0 {
		testkit.Must(u.Update(ctx, before, metav1.UpdateOptions{}))
	}
	return after, err
}

// metalLBOutline has what spray edits of the publisher's manifest.
const metalLBOutline = `{apiVersion: v1, kind: List, items: [
{apiVersion: apps/v1, kind: Deployment, metadata: {name: controller, namespace: metallb-system}, spec: {template: {spec: {containers: [{name: controller}]}}}},
{apiVersion: apps/v1, kind: DaemonSet, metadata: {name: speaker, namespace: metallb-system}, spec: {template: {spec: {containers: [{name: speaker}]}}}}]}`

// applying returns the steps that apply the objects that need no download.
func (s site) applying(c *spec.Cluster) (all []engine.Step) {
	var objects []*addon.Object
	for _, manifest := range [][]byte{dns.Manifest(c), kubeproxy.Manifest(c)} {
		objects = append(objects, testkit.Must(addon.Parse(manifest))...)
	}
	for _, a := range slices.Concat(c.Network.Addons, addons.Of(c).List) {
		switch {
		case a.Name == "metallb":
			objects = append(objects, testkit.Must(a.Build([][]byte{[]byte(metalLBOutline)}))...)
		case len(a.Files) == 1 && !a.Files[0].Remote():
			objects = append(objects, testkit.Must(a.Build([][]byte{[]byte(a.Files[0].Content)}))...)
		}
	}
	if addons.Of(c).Own == len(addons.Of(c).List) { // the operator's ConfigMap stays, and loses its secret
		objects = append(objects, testkit.Must(addon.Parse([]byte("{apiVersion: v1, kind: ConfigMap, metadata: {name: own}, data: {}}")))...)
	}
	for _, o := range objects {
		if o.GetName() == "own" {
			o.SetNamespace("default")
		}
		plural, _ := meta.UnsafeGuessKindToResource(o.GroupVersionKind())
		client := unchanging{s.api.Resource(plural).Namespace(o.GetNamespace())}
		s.objects[addon.RefOf(o)] = client
		all = append(all, engine.StepFunc(func(ctx context.Context, _ engine.Observer) ([]engine.Change, error) {
			return kube.PlanObject(ctx, client, o, testkit.Must(kube.Lookup(ctx, client, o.GetName())))
		}))
	}
	return all
}

// run converges the site, looks for secrets in the output and in the files that any user can read, and returns the text that it printed.
func (s secretInventory) run(on site, what string, dry bool) string {
	t := s.t
	w, err := s.open()
	testkit.Fails(t, err)
	w.Survey.Host("cp1").Target = offline{on.host}
	c := w.spec()
	testkit.Fails(t, playbooks.PrepareNewCluster(w.State, c))
	s.wantNoneInSupportBundle(on, c.Hosts[0], what)
	nodes := []engine.Node{{Name: "objects", Steps: on.applying(c)}}
	for _, node := range testkit.Must(playbooks.ClusterGraph(w.Run, c)) {
		if node.Host != "" && !strings.HasPrefix(node.Name, "node/") { // those only wait for the API
			own := engine.Node{Name: node.Name, Host: node.Host}
			for _, step := range node.Steps {
				own.Steps = append(own.Steps, on.writing(step))
			}
			nodes = append(nodes, own)
		}
	}

	var asJSON strings.Builder
	printers := []*ui.Printer{
		ui.New(w.said, w.said, ui.Options{Verbosity: 2, Redact: w.Redactor.Redact}), ui.New(&asJSON, &asJSON, ui.Options{JSON: true, Redact: w.Redactor.Redact}),
	}
	ctx, o := secret.NewContext(t.Context(), w.Redactor), w.Options()
	o.DryRun, o.Connect = dry, func(string) engine.Conn { return simulated{applied: new(atomic.Int64)} }
	o.Events = func(e engine.Event) {
		for _, p := range printers {
			p.Event(e)
		}
	}
	if dry { // an upgrade's gate names the kubelet's flags that would be lost
		g := graph.New(w.State, c)
		kubelet.GateFlags(g, c.Hosts[0])
		_, lost := g.Build()[0].Steps[0].Plan(ctx, on.host)
		w.said.WriteString(w.Redactor.Redact(fmt.Sprint(lost)))
	}
	recap := testkit.Must(run.Graph(ctx, nodes, o))
	testkit.Fails(t, recap.Err())
	for _, p := range printers {
		p.Recap(recap)
		testkit.Fails(t, p.Close())
	}
	s.secrets.WantNone(t, what, w.said.String())
	s.secrets.WantNone(t, what+", in JSON,", asJSON.String())
	if !dry {
		on.eachOpenFile(func(name, content string) { s.secrets.WantNone(t, fmt.Sprintf("after %s, %s", what, name), content) })
	}
	return w.said.String()
}

// wantNoneInSupportBundle looks at the host as an earlier inventory has left it, with no knowledge of any secret.
func (s secretInventory) wantNoneInSupportBundle(on site, h *spec.Host, what string) {
	t, known := s.t, &secret.Set{}
	var packed bytes.Buffer
	ctx, archive := secret.NewContext(t.Context(), known), support.NewArchive(&packed, known)
	archive.AddHost(ctx, on.host, h.Paths, testkit.Must(support.ReadSettings(ctx, on.host, h.Paths)))
	testkit.Must(archive.Close())
	content := string(testkit.Must(io.ReadAll(testkit.Must(gzip.NewReader(&packed)))))
	s.secrets.WantNone(t, "before "+what+", the support bundle", content)
	if what == "changing" && !strings.Contains(content, "kind: KubeletConfiguration") {
		t.Error("the support bundle lacks the kubelet's configuration")
	}
}

// eachOpenFile calls f for each file that any user of the host can read.
func (s site) eachOpenFile(f func(name, content string)) {
	root := s.host.Path("")
	testkit.Fails(s.t, filepath.Walk(root, func(name string, info fs.FileInfo, err error) error {
		switch {
		case err != nil || name == root:
			return err
		case info.IsDir() && info.Mode()&0o001 == 0:
			return fs.SkipDir
		case info.Mode().IsRegular() && info.Mode()&0o004 != 0:
			f(strings.TrimPrefix(name, root), string(testkit.Must(os.ReadFile(name))))
		}
		return nil
	}))
}
