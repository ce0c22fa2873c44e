//go:build e2e && long

package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/spray/spray/internal/secrettest"
)

const (
	asNobody = "setpriv --reuid=65534 --regid=65534 --clear-groups "
	// openToAll prints what an ordinary user can learn of the host, as far as it looks like a piece of a secret.
	openToAll = `{
find / /run /var/lib/containerd -xdev -path /usr -prune -o -type f -perm -o=r -size -2M -print0 | ` + asNobody + `xargs -0 grep -asHE "$pieces"
systemctl show --all '*' | sed 's/^/systemctl show: /'
` + asNobody + `journalctl --no-pager 2>&1 | sed 's/^/journal: /'
sed 's/^/arguments: /' /run/watch/seen 2>/dev/null
} | grep -aE "$pieces" | grep -aoE "^.{0,100}|.{0,30}$pieces" || :`
	// watchArguments notes, as an ordinary user, the command lines that come and go.
	watchArguments = `install -d -m 700 -o nobody /run/watch
systemd-run --quiet --unit watch --uid nobody --setenv pieces="$pieces" sh -c 'while sleep 0.05; do grep -ahzsE "$$pieces" /proc/[0-9]*/cmdline | tr "\0" "\n" >> /run/watch/seen; done'`
)

// serveProxyWithLogin returns the number of requests that have reached the registry with that login.
func (l *lab) serveProxyWithLogin(t *testing.T, login string) *atomic.Int64 {
	var pulls atomic.Int64
	forward := &httputil.ReverseProxy{
		Rewrite: func(*httputil.ProxyRequest) {}, Transport: &http.Transport{DialContext: l.dial, DisableCompression: true}, ErrorLog: log.New(io.Discard, "", 0),
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.Header.Get("Proxy-Authorization") != "Basic "+base64.StdEncoding.EncodeToString([]byte(login)):
			w.Header().Set("Proxy-Authenticate", `Basic realm="lab"`)
			w.WriteHeader(http.StatusProxyAuthRequired)
		case r.Method == http.MethodConnect || r.URL.Hostname() != bridge:
			http.Error(w, "only the mirror is behind this proxy", http.StatusBadGateway)
		default:
			if r.URL.Port() == "5000" {
				pulls.Add(1)
			}
			forward.ServeHTTP(w, r)
		}
	})}
	listener := l.listen(t, "3128")
	go func() { _ = server.Serve(listener) }() // until Close
	t.Cleanup(func() { _ = server.Close() })
	return &pulls
}

// TestSecrets changes and drops the secrets of a cluster that the last release built, and looks for them
// in the output and wherever an ordinary user of a host can look.
func TestSecrets(t *testing.T) {
	l := newLab(t, shape{name: "secrets", controlPlanes: 1, workers: 1})
	old := l.withLastRelease(t)
	// A flag cannot be kept from the host's users, so its secrets are looked for only in the output.
	secrets, inFlags := secrettest.New(1), secrettest.New(2)
	oneLine, password := secrettest.Alphabets[1], secrets.Make("the proxy", secrettest.Alphabets[0])
	proxy := "http://me:" + strings.ReplaceAll(url.QueryEscape(password), "+", "%20") + "@" + bridge + ":3128"
	pulls := l.serveProxyWithLogin(t, "me:"+password)
	l.write(t, "vault-password", secrettest.Password)
	vault := []string{"--vault-password-file", l.file("vault-password")}

	const always = "addon_manifests: [{name: own, content: {apiVersion: v1, kind: ConfigMap, metadata: {name: own}, data: {note: %q}}}]\n" +
		"hooks_after_install: [{file: /etc/own.conf, content: %q}]\n"
	setSecrets := func(t *testing.T) {
		encrypted, err := json.Marshal(map[string]string{
			"in_flag": inFlags.Make("a flag", oneLine), "in_etcd": secrets.Make("etcd", oneLine), "in_hook": secrets.Make("a hook", secrettest.Alphabets[0]),
			"in_object": secrets.Make("an object", secrettest.Alphabets[0]), "in_patch": secrets.Make("a patch", oneLine),
		})
		must(t, err)
		l.setVars(t, "vault", secrettest.Encrypt(t, string(encrypted)))
		l.setVars(t, "secrets", fmt.Sprintf(always+`http_proxy: %q
containerd_registry_auth: [{registry: registry.test, username: me, password: %q}]
kubelet_custom_flags: ["--lock-file={{ ('/var/lib/kubelet/' ~ in_flag) | quote }}"]
etcd_extra_vars: {SITE_NOTE: "{{ in_etcd }}"}
kubeadm_patches: [{target: kube-scheduler, patch: {spec: {containers: [{name: kube-scheduler, env: [{name: NOTE, value: "{{ in_patch }}"}]}]}}}]
`, "{{ in_object }}", "first = 1\nlogin {{ in_hook }}\n", proxy, secrets.Make("a registry", oneLine)))
	}
	onHost := func(t *testing.T, host, script string) string {
		return l.sh(t, host, "pieces='"+secrettest.Pieces+"'\n"+script)
	}
	wantNoneInSupportBundle := func(t *testing.T) {
		for name, content := range l.supportBundle(t, vault...) {
			secrets.WantNone(t, name, content)
			inFlags.WantNone(t, name, content)
		}
	}
	// converge returns the diffs.
	converge := func(t *testing.T) (diffs string) {
		for _, r := range []*run{
			l.start(t, append([]string{"cluster", "--dry-run", "-vv"}, vault...)...).wait(t, exitDone),
			l.spray(t, exitDone, append([]string{"cluster", "--yes"}, vault...)...),
		} {
			said := r.stdout.String() + r.stderr.String()
			for _, e := range r.events {
				said, diffs = said+e.String()+"\n"+e.Diff, diffs+e.Diff
			}
			secrets.WantNone(t, r.title, said)
			inFlags.WantNone(t, r.title, said)
		}
		wantNoneInSupportBundle(t)
		for _, host := range l.hosts() {
			secrets.WantNone(t, host, onHost(t, host, openToAll+"; cat /var/log/spray/*/* 2>/dev/null || :"))
		}
		l.spray(t, exitDone, append([]string{"cluster", "--dry-run", "--exit-code"}, vault...)...)
		return diffs
	}

	l.step("the_last_release_installs", func(t *testing.T) {
		setSecrets(t)
		old.spray(t, exitDone, append([]string{"cluster"}, vault...)...)
		if _, shown := secrets.Shown(onHost(t, "worker1", openToAll))["the proxy"]; !shown {
			t.Error("the search does not find the proxy's password where the last release shows it")
		}
		// These are as Kubespray writes them.
		l.put(t, "worker1", "/etc/apt/apt.conf.d/80proxy", `Acquire::http::proxy "`+proxy+`";`+"\n")
		l.put(t, "worker1", "/etc/systemd/system/other.service", "[Service]\nType=oneshot\nRemainAfterExit=yes\nExecStart=/bin/sh -c 'umask 077; printenv HTTP_PROXY > /run/other'\n")
		l.sh(t, "worker1", "mkdir /etc/systemd/system/other.service.d")
		l.put(t, "worker1", "/etc/systemd/system/other.service.d/http-proxy.conf", `[Service]`+"\n"+`Environment="HTTP_PROXY=`+strings.ReplaceAll(proxy, "%", "%%")+`" "NO_PROXY=a"`+"\n")
		l.sh(t, "worker1", "chmod 644 /etc/apt/apt.conf.d/80proxy /etc/systemd/system/other.service.d/*; systemctl daemon-reload; systemctl start other")
		wantNoneInSupportBundle(t)
		onHost(t, "cp1", watchArguments)
	})
	t.Run("change", func(t *testing.T) {
		setSecrets(t)
		contains(t, "the diffs", converge(t), " first = 1\n", "+login [redacted]\n", "+EnvironmentFile=", " '--lock-file=")
		before := pulls.Load()
		l.sh(t, "worker1", "crictl pull "+probeImage)
		if pulls.Load() == before {
			t.Error("containerd did not pull through the proxy")
		}
		equal(t, "another unit's proxy", l.sh(t, "worker1", "systemctl restart other; cat /run/other"), proxy)
		if _, seen := inFlags.Shown(l.sh(t, "cp1", "sort -u /run/watch/seen"))["a flag"]; !seen {
			t.Error("the watch of the command lines has not seen the kubelet's")
		}
	})
	t.Run("drop", func(t *testing.T) {
		l.setVars(t, "vault", "")
		l.setVars(t, "secrets", fmt.Sprintf(always, "none", "first = 1\n"))
		contains(t, "the diffs", converge(t), "-login [redacted]\n", "-SITE_NOTE=", "+  note: none\n")
		equal(t, "containerd's drop-ins", l.sh(t, "worker1", "ls -A /etc/systemd/system/containerd.service.d 2>/dev/null || :"), "")
	})
}
