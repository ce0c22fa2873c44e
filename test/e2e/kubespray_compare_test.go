//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/spray/spray/internal/sharedtest"
)

// recording holds what real Kubespray 2.30 left on one control plane and one worker of the lab.
const recording = "kubespray/built-2.30"

// varying is what differs between any two clusters or labs, and what takes its place in the comparison.
var varying = []struct {
	pattern *regexp.Regexp
	with    string
}{
	{regexp.MustCompile(`\.\d+\.\d{4}-\d\d-\d\d@[\d:]+~`), ".BACKUP"},
	{regexp.MustCompile(`\d{4}-\d\d-\d\d[-_]\d\d[-:]\d\d[-:]\d\d`), "TIME"},
	{regexp.MustCompile(`@\d{10}\b`), "@TIME"},
	{regexp.MustCompile(`(-data|[tT]oken|certificateKey|caCertHashes\[0\]|checksum|checksum/config|backend-data|metadata\.uid) = .*`), "$1 = ANY"},
	{regexp.MustCompile(`(` + regexp.QuoteMeta(bridge) + `):500\d`), "$1:REGISTRY"},
	// The lab's versions of these move on.
	{regexp.MustCompile(`(/tmp/releases/(?:cni-plugins-linux-amd64|containerd|crictl|runc)-|coredns:v|flannel:v|imageTag = v)\d+\.\d+\.\d+`), "${1}VERSION"},
}

// excused matches the facts that either cluster may have alone.
var excused = regexp.MustCompile(strings.Join([]string{
	// Prose.
	`\[Unit\] (Description|Documentation)=`, `PriorityClass\.description =`,
	// Counts of edits, and kubectl's copy of an object.
	`\.metadata\.(generation|resourceVersion|creationTimestamp) =`, `last-applied-configuration =`,
	// containerd's own list, which differs by its version.
	`cri-base\.json\.linux\.maskedPaths`,
	// etcd's next log, which it makes in advance.
	`/wal/\d\.tmp$`,
	// In the recording CoreDNS was scaled by hand, and here the autoscaler's stand-in does it.
	`Deployment kube-system coredns is managed by (kubectl|Go-http-client)$`,
}, "|"))

// A comparison collects the facts of the recording and of the lab.
type comparison struct {
	*lab
	recorded, built facts
}

// wantLikeKubespray compares a small cluster of buildLikeKubespray's with the recording, in both directions.
func (l *lab) wantLikeKubespray(t *testing.T) {
	sharedtest.Path(t, recording)
	if runtime.GOARCH != "amd64" {
		t.Skip("the recording is of amd64 hosts")
	}
	compare := func(name string, collect func(c comparison, t *testing.T)) {
		t.Run(name, func(t *testing.T) {
			c := comparison{l, facts{}, facts{}}
			collect(c, t)
			recorded, built := steady(c.recorded), steady(c.built)
			if len(recorded) == 0 {
				t.Fatal("nothing was read from the recording")
			}
			t.Logf("%d facts", len(recorded))
			for _, fact := range recorded.missingFrom(built) {
				t.Errorf("only Kubespray has: %s", fact)
			}
			for _, fact := range built.missingFrom(recorded) {
				t.Errorf("only the imitation has: %s", fact)
			}
		})
	}
	compare("paths", comparison.paths)
	compare("files", comparison.files)
	compare("processes", comparison.processes)
	compare("units_and_accounts", comparison.unitsAndAccounts)
	compare("certificates", comparison.certificates)
	compare("kubelets", comparison.kubelets)
	compare("objects", comparison.objectContents)
	compare("field_managers", comparison.fieldManagers)
}

// steady returns the facts without what is varying or excused.
func steady(f facts) facts {
	kept := facts{}
	for fact := range f {
		for _, v := range varying {
			fact = v.pattern.ReplaceAllString(fact, v.with)
		}
		if !excused.MatchString(fact) {
			kept.add(fact)
		}
	}
	return kept
}

func recorded(t *testing.T, name ...string) string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(sharedtest.Path(t, recording), filepath.Join(name...)))
	must(t, err)
	return string(text)
}

// listings has one reader take, for each host, a recorded file and what a script prints in the same form.
func (c comparison) listings(t *testing.T, file, script string, read func(into facts, host, text string)) {
	t.Helper()
	for _, host := range c.hosts() {
		read(c.recorded, host, recorded(t, host, file))
		read(c.built, host, c.sh(t, host, script))
	}
}

var clusterPath = regexp.MustCompile(`^(` + strings.Join([]string{
	`/etc/(kubernetes|containerd|cni|nginx|nerdctl|ssl/etcd|etcd\.env|crictl\.yaml|resolv\.conf|sysctl|bash_completion\.d/|systemd/logind\.conf\.d)`,
	`/etc/systemd/system/(.*/)?(etcd|containerd|kubelet|k8s)`,
	`/var/lib/(etcd|kubelet/(pki|config\.yaml|kubeadm-flags\.env))`,
	`/opt/cni|/root/\.kube(/config)?$|/tmp/releases|/usr/libexec/kubernetes|/usr/local/(bin|share/ca-certificates)|/var/backups/etcd`,
}, "|") + `)`)

func (c comparison) paths(t *testing.T) {
	const script = `find /etc /opt /root /tmp /usr/libexec /usr/local /var/backups /var/lib/etcd /var/lib/kubelet -path /var/lib/kubelet/pods -prune \
	-o -printf '%M %u:%g %p %l\n' 2>/dev/null || :`
	c.listings(t, "paths.txt", script, func(into facts, host, text string) {
		for line := range strings.Lines(text) {
			if words := strings.Fields(line); len(words) > 2 && clusterPath.MatchString(words[2]) {
				into.add(host, squeeze(line))
			}
		}
	})
}

func (c comparison) files(t *testing.T) {
	for _, host := range c.hosts() {
		must(t, fs.WalkDir(os.DirFS(filepath.Join(sharedtest.Path(t, recording), host, "files")), ".", func(name string, entry fs.DirEntry, err error) error {
			// flannel's manifests are compared as the objects that they made, and lab.conf is the lab's own.
			if err != nil || entry.IsDir() || strings.HasPrefix(entry.Name(), "cni-flannel") || entry.Name() == "lab.conf" {
				return err
			}
			at := host + " /" + name
			c.recorded.addFile(t, at, name, recorded(t, host, "files", name))
			if text, err := c.try(host, "cat /"+name); err != nil {
				t.Error(err)
			} else {
				c.built.addFile(t, at, name, text)
			}
			return nil
		}))
	}
}

var clusterProcess = regexp.MustCompile(`(?m)^ *\d+ (\S+) .* \d{4} ((?:\S*/)?(?:etcd|containerd|kube\S+|flanneld))( .*)?$`)

func (c comparison) processes(t *testing.T) {
	c.listings(t, "processes.txt", "ps -eww -o pid,user,lstart,args", func(into facts, host, text string) {
		for _, m := range clusterProcess.FindAllStringSubmatch(text, -1) {
			into.add(host, m[2], "runs as", m[1])
			for argument := range strings.FieldsSeq(m[3]) {
				into.add(host, m[2], argument)
			}
		}
	})
}

var (
	enabledUnit    = regexp.MustCompile(`(?m)^(\S+\.(?:service|timer)) +enabled `)
	clusterAccount = regexp.MustCompile(`(?m)^(kube|kube-cert|etcd):x:\d+:(?:\d+:[^:]*:(.*))?$`)
)

func (c comparison) unitsAndAccounts(t *testing.T) {
	c.listings(t, "units-users-network-images.txt", "systemctl list-unit-files; cat /etc/passwd /etc/group", func(into facts, host, text string) {
		for _, m := range enabledUnit.FindAllStringSubmatch(text, -1) {
			into.add(host, m[1], "is enabled")
		}
		for _, m := range clusterAccount.FindAllStringSubmatch(text, -1) {
			into.add(host, "has the account or group", m[1], m[2])
		}
	})
}

var certificateLine = regexp.MustCompile(`(?m)^(\S+) subject=(.*) serial=\S+ notAfter=(.* GMT)(?:.*Name: (.*))?`)

func (c comparison) certificates(t *testing.T) {
	const script = `for file in $(grep -Rl 'BEGIN CERTIFICATE' /etc/kubernetes/ssl /etc/ssl/etcd /var/lib/kubelet/pki); do
	echo $file $(openssl x509 -in $file -noout -subject -serial -enddate -ext subjectAltName 2>/dev/null)
done`
	c.listings(t, "certificates.txt", script, func(into facts, host, text string) {
		ends := map[string]time.Time{}
		for _, m := range certificateLine.FindAllStringSubmatch(text, -1) {
			into.add(host, m[1], "is for", strings.ReplaceAll(m[2], " ", ""))
			for name := range strings.SplitSeq(m[4], ",") {
				into.add(host, m[1], "names", strings.TrimSpace(name))
			}
			end, err := time.Parse("Jan 2 15:04:05 2006 MST", m[3])
			must(t, err)
			ends[m[1]] = end
		}
		for file, end := range ends {
			years := math.Round(end.Sub(ends["/etc/kubernetes/ssl/ca.crt"]).Hours() / 24 / 365)
			into.add(host, file, "ends", fmt.Sprint(int(years)), "years after the cluster's CA")
		}
	})
}

func (c comparison) kubectl(t *testing.T, args string) string {
	t.Helper()
	return c.sh(t, "cp1", "kubectl --kubeconfig "+adminConf+" "+args)
}

func (c comparison) kubelets(t *testing.T) {
	for _, host := range c.hosts() {
		c.recorded.addDocuments(t, host, recorded(t, host, "kubelet-configz.json"))
		c.built.addDocuments(t, host, c.kubectl(t, "get --raw /api/v1/nodes/"+host+"/proxy/configz"))
	}
}

// A liveObject is an object of the lab's cluster.
type liveObject struct {
	Kind     string
	Metadata metav1.ObjectMeta
	Data     map[string]string
	fields   map[string]json.RawMessage
}

// title is how the recording names an object.
func (o liveObject) title() string {
	if o.Metadata.Namespace == "" {
		return o.Kind + " - " + o.Metadata.Name
	}
	return o.Kind + " " + o.Metadata.Namespace + " " + o.Metadata.Name
}

func (c comparison) liveObjects(t *testing.T) []liveObject {
	t.Helper()
	const kinds = "clusterroles,clusterrolebindings,configmaps,daemonsets,deployments,namespaces,nodes,priorityclasses,roles,rolebindings,services,serviceaccounts"
	var listing struct{ Items []json.RawMessage }
	must(t, json.Unmarshal([]byte(c.kubectl(t, "get --all-namespaces --show-managed-fields -o json "+kinds)), &listing))
	objects := make([]liveObject, len(listing.Items))
	for i, item := range listing.Items {
		must(t, json.Unmarshal(item, &objects[i]))
		must(t, json.Unmarshal(item, &objects[i].fields))
	}
	return objects
}

func (c comparison) objectContents(t *testing.T) {
	live := c.liveObjects(t)
	entries, err := os.ReadDir(filepath.Join(sharedtest.Path(t, recording), "api"))
	must(t, err)
	for _, entry := range entries {
		// A file's name has _ for each space and colon. It holds the object, and then a ConfigMap's values one by one.
		name := strings.TrimSuffix(entry.Name(), path.Ext(entry.Name()))
		if strings.HasSuffix(name, "legacy-service-account-token-tracking") {
			continue // it holds the day's date
		}
		sections := strings.Split(recorded(t, "api", entry.Name()), "--- # data: ")
		c.recorded.addDocuments(t, name, sections[0])
		for _, section := range sections[1:] {
			key, value, _ := strings.Cut(section, "\n")
			c.recorded.addFile(t, name+" "+key, key, value)
		}
		i := slices.IndexFunc(live, func(o liveObject) bool { return strings.NewReplacer(" ", "_", ":", "_").Replace(o.title()) == name })
		if i < 0 {
			continue
		}
		o := live[i]
		for key, value := range o.Data {
			c.built.addFile(t, name+" "+key, key, value)
		}
		o.Metadata.ManagedFields = nil
		o.fields["metadata"], err = json.Marshal(o.Metadata)
		must(t, err)
		delete(o.fields, "data")
		delete(o.fields, "status")
		text, err := json.Marshal(o.fields)
		must(t, err)
		c.built.addDocuments(t, name, string(text))
	}
}

var managedObject = regexp.MustCompile(`(?m)^(\S+ (\S+) \S+) +\[(.+)\]$`)

// fieldManagers compares which objects exist and who wrote them, which decides what a server-side apply does to them.
func (c comparison) fieldManagers(t *testing.T) {
	for _, m := range managedObject.FindAllStringSubmatch(recorded(t, "api-objects.txt"), -1) {
		// The namespace app held the recording's workload.
		if m[2] == "app" || m[1] == "Namespace - app" || strings.HasPrefix(m[1], "Pod ") {
			continue
		}
		for manager := range strings.SplitSeq(m[3], ",") {
			c.recorded.add(m[1], "is managed by", manager)
		}
	}
	for _, o := range c.liveObjects(t) {
		for _, entry := range o.Metadata.ManagedFields {
			c.built.add(o.title(), "is managed by", entry.Manager)
		}
	}
}
