package containerd

import (
	"fmt"
	"strings"
	"testing"
)

func TestRestartAwaitsLostStaticPods(t *testing.T) {
	host, h := blank(t)
	host.Converge(install(h)...)
	host.Stub("/usr/local/bin/crictl", `case "$*" in *" pods "*) cat /tmp/pods ;; *" ps "*) for pod; do :; done; grep -x "$pod" /tmp/running ;; esac`)
	// Each pod is ID:NAME:SOURCE.
	set := func(running string, pods ...string) {
		for i, pod := range pods {
			part := strings.Split(pod, ":")
			pods[i] = fmt.Sprintf(`{"id": %q, "metadata": {"name": %q}, "annotations": {"kubernetes.io/config.source": %q}}`, part[0], part[1], part[2])
		}
		host.Write(map[string]string{"/tmp/pods": `{"items": [` + strings.Join(pods, ",") + `]}`, "/tmp/running": running + "\n"})
	}
	set("", "1:etcd:file", "2:apiserver:file", "3:web:api")
	check := keepsPods(t.Context(), host.Target, h)
	want := func(state, text string) {
		t.Helper()
		if err := check(t.Context()); (err == nil) != (text == "") || err != nil && !strings.Contains(err.Error(), text) {
			t.Errorf("%s: got %v, want %q", state, err, text)
		}
	}
	want("all are kept", "")
	set("", "1:etcd:file", "2:apiserver:file")
	want("an ordinary pod has ended", "")
	set("2", "1:etcd:file")
	want("a static pod runs on without its sandbox", "apiserver has not started again")
	set("2", "1:etcd:file", "4:apiserver:file")
	want("it has a new sandbox", "apiserver has not started again")
	set("4", "1:etcd:file", "4:apiserver:file")
	want("it runs again", "")
	set("", "1:etcd:file")
	host.Sh("rm /run/active")
	want("the kubelet is stopped", "")
	set("")
	want("all are gone", "lost the pods")
}
