package drift

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/spec"
)

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestWhatAProgramWritesIsNoInput(t *testing.T) {
	same(t, Named(strings.Fields(`kube-apiserver --audit-log-path=/var/log/a --log_file=/var/log/b --lock-file=/run/l --write-config-to=/w
		ETCD_LOG_OUTPUTS=stderr,/var/log/e --resolv-conf=/etc/resolv.conf --etcd-servers=https://a:1/b --v=2 --profiling
		--audit-policy-file=/in/policy --config /in/config --tls-sni-cert-key=/in/c,/in/k:a.example,b.example ETCD_CLIENT_CRL_FILE=/in//crl --catalog=/in/login`)),
		[]string{"/in/c", "/in/config", "/in/crl", "/in/k", "/in/login", "/in/policy"})
}

func TestAContainersFileIsInItsInnermostVolume(t *testing.T) {
	volumes := []spec.Volume{{HostPath: "/etc/site", MountPath: "/site/"}, {HostPath: "/srv/one", MountPath: "/site/a"}, {MountPath: "/site/tmp"}}
	for file, want := range map[string]string{"/site/b": "/etc/site/b", "/site/a": "/srv/one", "/site/ab": "/etc/site/ab", "/site/tmp/x": "", "/sites/b": ""} {
		if got, mounted := OnHost(file, volumes); mounted != (want != "") || mounted && got != want {
			t.Errorf("%s is at %q (%t), want %q", file, got, mounted, want)
		}
	}
}

func TestOnlyAnothersDropInThatChangesTheProcessIsForeign(t *testing.T) {
	const etc, run, lib = "/etc/systemd/system/", "/run/systemd/system/", "/usr/lib/systemd/system/"
	host, h := stepstest.New(t), &spec.Host{Machine: spec.Machine{Name: "a", Worker: true, EtcdMember: true}}
	c := &spec.Cluster{Hooks: spec.Hooks{"a": {AfterInstall: []spec.Hook{{File: spec.File{Path: etc + "etcd.service.d/declared.conf"}}}}}}
	host.Write(map[string]string{
		etc + "containerd.service.d/http-proxy.conf": "[Service]\nEnvironmentFile=" + etc + "containerd.service.d/http-proxy.env\nEnvironment=NO_PROXY=b\n",
		etc + "kubelet.service.d/http-proxy.conf":    "[Service]\nEnvironment=\"HTTP_PROXY=http://a\" \"no_proxy=b\"\n",
		etc + "kubelet.service.d/order.conf":         "[Unit]\nAfter=a\n[Service]\n#User=a\nCPUAccounting=true\n",
		etc + "kubelet.service.d/old.conf.off":       "[Service]\nUser=a\n",
		etc + "kubelet.service.d/masked.conf":        "",
		lib + "kubelet.service.d/masked.conf":        "[Service]\nUser=a\n",
		etc + "etcd.service.d/declared.conf":         "[Service]\nNice=-5\n",
		etc + "docker.service.d/a.conf":              "[Service]\nUser=a\n",

		lib + "kubelet.service.d/10-kubeadm.conf": "[Service]\nExecStart=\nExecStart=/usr/bin/kubelet \\\n  --a=b\n",
		run + "containerd.service.d/a.conf":       "[Service]\n LimitNOFILE = 9\n",
		etc + "etcd.service.d/http-proxy.conf":    "[Service]\nEnvironment=HTTP_PROXY=a \"ETCD_X=hunter2 --b=c\"\n",
	})
	found, err := Foreign(t.Context(), host, c, h)
	same(t, err, nil)
	same(t, found, []DropIn{
		{"kubelet.service", lib + "kubelet.service.d/10-kubeadm.conf", []string{"ExecStart"}},
		{"containerd.service", run + "containerd.service.d/a.conf", []string{"LimitNOFILE"}},
		{"etcd.service", etc + "etcd.service.d/http-proxy.conf", []string{"$ETCD_X", "$HTTP_PROXY"}},
	})
}

func TestAProcessIsOutdatedOnlyIfARestartWouldChangeIt(t *testing.T) {
	const dropIn = "/etc/systemd/system/app.service.d/a.conf"
	host := stepstest.New(t)
	// The shell that asks stands for the unit's process: "/bin/sh -c SCRIPT", with PATH and LC_ALL.
	host.Stub("systemctl", `read -r _ _ _ parent _ < /proc/$PPID/stat; [ "$parent" = 0 ] && parent=$PPID; echo MainPID=$parent; cat /run/loaded 2>/dev/null`)
	p := Process{Unit: "app.service", Flags: []string{"--wanted"}, Env: map[string]string{"LC_ALL": "POSIX"}, IsSetting: func(name string) bool { return name == "LC_ALL" }}
	outdated := func() string {
		reasons, err := p.Outdated(t.Context(), host)
		same(t, err, nil)
		return strings.Join(reasons, "\n")
	}
	if got := outdated(); !strings.Contains(got, "--wanted") || !strings.Contains(got, "LC_ALL") || strings.Contains(got, "PATH") {
		t.Errorf("reasons = %q", got)
	}
	host.Write(map[string]string{dropIn: "[Service]\nEnvironment=LC_ALL=C\n", "/run/loaded": "DropInPaths=" + dropIn + "\n"})
	same(t, outdated(), "")
	host.Sh("rm " + dropIn)
	if got := outdated(); !strings.HasPrefix(got, "app: no longer has the drop-in "+dropIn) {
		t.Errorf("reasons = %q", got)
	}
	same(t, p.differing("/bin/app\x00--wanted", "LC_ALL=POSIX\x00HOME=/\x00"), nil)
	same(t, p.differing("(app)", ""), nil)
}
