package leftovers

import (
	"os"
	"path"
	"strings"
	"sync"
	"testing"
	"time"

	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/engine/steps/stepstest"
	"github.com/spray/spray/internal/facts"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/sharedtest"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/survey"
)

const backup = ".8992.2026-12-29@21:57:21~"

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

var (
	ours   = sync.OnceValue(func() pki.Keys { return must(pki.Generate(time.Hour)) })
	theirs = sync.OnceValue(func() pki.Keys { return must(pki.Generate(time.Hour)) })
)

func machine(name string) spec.Machine {
	return spec.Machine{Name: name, NodeName: name, Paths: layout.Paths{
		Bin: "/usr/local/bin", Config: "/etc/kubernetes", Manifests: "/etc/kubernetes/manifests", Certs: "/etc/kubernetes/ssl", EtcdData: "/var/lib/etcd",
	}}
}

// surveyed is a host that has those keys.
func surveyed(keys pki.Keys) Host {
	return Host{
		Host:      &survey.Host{Machine: machine("cp1"), Keys: keys, Facts: &facts.Facts{Hostname: "cp1"}},
		Leftovers: spec.Leftovers{Downloads: "/tmp/releases", Snapshots: "/var/backups", Volumes: "/opt/volumes", AuditLogs: "/var/log/kubernetes/audit"},
	}
}

func (h Host) all() []engine.Step { return append([]engine.Step{h.first(), h.system()}, h.last()...) }

func kubeconfig(name string, keys pki.Keys) string {
	client := must(keys.Cluster.Issue(pki.Request{CommonName: "kubernetes-admin", Validity: time.Hour}))
	return string(must(pki.Kubeconfig{Cluster: name, Server: "https://127.0.0.1:6443", User: "admin-" + name, CA: keys.Cluster.Cert, Client: client}.Marshal()))
}

func touch(host *stepstest.Sandbox, paths string) {
	files := map[string]string{}
	for _, file := range strings.Fields(paths) {
		files[file] = "x"
	}
	host.Write(files)
}

const remaining = `find /etc /opt /root /tmp /usr/local /var /srv /home ! -type d ! -path '/var/lib/spray/*' ! -path /var/run ! -name calls 2>/dev/null | sort`

func lines(words string) string { return strings.Join(strings.Fields(words), "\n") }

func TestWhatKubesprayLeftGoes(t *testing.T) {
	built := sharedtest.Path(t, "kubespray/built-2.30")
	// The roles delete these.
	const roles = `/etc/cni/net.d/10-flannel.conflist /usr/local/bin/containerd /usr/local/bin/containerd-shim-runc-v2 /usr/local/bin/ctr /usr/local/bin/nerdctl /usr/local/bin/runc`
	for _, name := range []string{"cp1", "worker1"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host := stepstest.New(t, "find")
			var script strings.Builder
			for line := range strings.Lines(string(must(os.ReadFile(path.Join(built, name, "paths.txt"))))) {
				f := strings.Fields(line)
				wanted := strings.HasSuffix(f[2], "~")
				for _, dir := range strings.Fields("/etc/kubernetes /etc/ssl/etcd /etc/nginx /etc/cni /etc/bash_completion.d /opt/cni /root/.kube /root/kube- /tmp/releases /usr/local/bin /usr/local/share/ca-") {
					wanted = wanted || strings.HasPrefix(f[2], dir)
				}
				switch {
				case !wanted:
				case line[0] == 'd':
					script.WriteString(engine.Sh("mkdir -p %s\n", f[2]).Script)
				case line[0] == 'l':
					script.WriteString(engine.Sh("ln -s %s %s\n", f[3], f[2]).Script)
				default:
					script.WriteString(engine.Sh("echo '# Ansible entries BEGIN upstream kube_apiserver' > %s\n", f[2]).Script)
				}
			}
			host.Sh(script.String())
			host.Write(map[string]string{"/usr/local/share/ca-certificates/etcd-ca.crt": string(ours().Etcd.Cert)})
			if name == "cp1" {
				host.Write(map[string]string{rootConfig: kubeconfig("ours", ours())})
			}
			host.Converge(surveyed(ours()).all()...)
			host.Want(remaining, lines(roles))
			host.Want("ls -d /etc/kubernetes /etc/ssl/etcd /etc/nginx /tmp/releases /root/.kube /root/kube-manifests /opt/cni 2>/dev/null || :", "")
		})
	}
}

func TestTheOperatorsFilesStayAndAreListed(t *testing.T) {
	const operators = `/etc/calico/calicoctl.cfg /etc/kubernetes/addons/mine/a.yml /etc/kubernetes/calico-policy.yml /etc/kubernetes/helm/values.yaml /etc/kubernetes/manifests/mine.yaml
		/etc/kubernetes/ssl/oidc.key /etc/kubernetes/tmp/kubeadm-backup-etcd-2020/member/db /etc/nginx/nginx.conf /etc/resolv.conf` + backup + `
		/opt/cni/bin/mine /root/.helm/key.pem /srv/data/precious /tmp/releases/etcd-notes.txt /tmp/releases/kubectl-view /usr/local/bin/helm /usr/local/bin/kubectl.old
		/var/backups/etcd-2020-01-01_00:00:00/snapshot.db`
	host := stepstest.New(t, "find")
	touch(host, operators+` /usr/local/bin/kubernetes-scripts/kube-gen-token.sh /etc/kubernetes/tokens/system:kubelet-a.token /etc/kubernetes/users/known_users.csv
		/etc/kubernetes/admin.conf.old /etc/kubernetes/cp1-openssl.conf /etc/kubernetes/helm/ssl/tiller.key /etc/kubernetes/ssl/apiserver.key.old /etc/kubernetes/ssl/expired/apiserver.key /etc/kubernetes/ssl/etcd/node-cp1-key.pem
		/etc/kubernetes/kubeadm-client.v1alpha3.conf /etc/kubernetes/kubeadm-controlplane.yaml /etc/kubernetes/cinder-csi-cloud-config-secret.yml
		/etc/kubernetes/addons/registry/registry-secrets.yml /etc/kubernetes/tmp/kubeadm-backup-manifests-2020/etcd.yaml /etc/etcd.env`+backup+`
		/etc/calico/certs/key.pem /etc/canal/certs/key.pem /etc/cni/net.d/calico-tls/etcd-key /etc/cni/net.d/multus.d/multus.kubeconfig /var/lib/kube-router/kubeconfig
		/tmp/releases/kubelet-v1.15.3-amd64 /tmp/releases/hyperkube /tmp/releases/cni-plugins-amd64-v0.6.0.tgz /tmp/releases/images/k8s.gcr.io_pause_3.1.tar`)
	host.Sh("ln -s /srv/data /tmp/releases/crictl; ln -s /etc/kubernetes/ssl /etc/kubernetes/pki; echo 'kube:x:999:997:Kubernetes user:/home/kube:/sbin/nologin' > /etc/passwd")
	h := surveyed(ours())
	host.Converge(h.all()...)
	host.Want(remaining+" | grep -vx /etc/passwd", lines(operators))

	var names []string
	for _, kept := range must(h.kept(t.Context(), host)) {
		names = append(names, kept.Name)
	}
	want := `/var/backups/etcd-2020-01-01_00:00:00 /etc/kubernetes/tmp/kubeadm-backup-etcd-2020 /etc/kubernetes/addons /etc/kubernetes/calico-policy.yml /etc/kubernetes/helm /etc/kubernetes/ssl/oidc.key
		/etc/kubernetes/manifests/mine.yaml /etc/calico/calicoctl.cfg /tmp/releases/etcd-notes.txt /tmp/releases/kubectl-view /etc/resolv.conf` + backup + ` kube /usr/local/bin/helm`
	if got := strings.Join(names, "\n"); got != lines(want) {
		t.Errorf("listed:\n%s\nwant:\n%s", got, lines(want))
	}
}

func TestAHostThatKubesprayNeverSawKeepsItsFiles(t *testing.T) {
	const operators = "/etc/crictl.yaml /etc/nginx/nginx.conf /opt/cni/bin/bridge /tmp/releases/crictl /usr/local/bin/kubectl"
	host := stepstest.New(t, "find")
	touch(host, operators)
	host.Converge(steps.File{Path: "/etc/nginx/nginx.conf", Content: []byte("upstream kube_apiserver")}, steps.File{Path: "/usr/local/bin/kubectl", Content: []byte("new")})
	h := surveyed(ours())
	h.Managed = true
	host.Converge(h.all()...)
	host.Want(remaining, lines(operators))
	host.Want("cat /etc/nginx/nginx.conf /usr/local/bin/kubectl", "xx")
}

func TestTheLedgerBringsBackNothingOfKubesprays(t *testing.T) {
	host := stepstest.New(t, "find")
	old := map[string]string{
		rootConfig: kubeconfig("ours", ours()), "/etc/nginx/nginx.conf": "upstream kube_apiserver", "/etc/kubernetes/manifests/haproxy.yml": "old",
		"/etc/kubernetes/admission-controls/admission-controls.yaml": "old", "/etc/motd": "the operator's", layout.EtcdEnvFile: "old",
	}
	host.Write(old)
	for file := range old {
		host.Converge(steps.File{Path: file, Content: []byte(kubeconfig("new", ours()))})
	}
	host.Sh("rm /etc/kubernetes/manifests/haproxy.yml " + layout.EtcdEnvFile)
	h := surveyed(ours())
	h.Managed, h.TakenOver = true, true
	for _, change := range must(h.planFiles(t.Context(), host)) {
		if strings.HasPrefix(change.Summary, "put back") && !strings.HasSuffix(change.Summary, "/etc/motd") {
			t.Errorf("a dry run says: %s", change.Summary)
		}
	}
	// The run dies, and the next finds no sign of Kubespray and no keys.
	host.Converge(h.first())
	h = surveyed(pki.Keys{})
	h.Managed = true
	host.Converge(h.all()...)
	host.Want(remaining+"; cat /etc/motd", "/etc/motd\nthe operator's")
}

func TestKubeconfigs(t *testing.T) {
	own, other := kubeconfig("ours", ours()), kubeconfig("theirs", theirs())
	t.Run("another cluster's stays", func(t *testing.T) {
		host := stepstest.New(t)
		host.Converge(steps.File{Path: rootConfig, Content: []byte(own)})
		host.Write(map[string]string{rootConfig: other, rootConfig + backup: own, "/root/.kube/cache/a": "x", "/home/admin/.kube/config": own})
		h := surveyed(ours())
		h.Managed = true
		host.Converge(h.all()...)
		host.Want("ls /root/.kube /home/admin/.kube; cat "+rootConfig, "/home/admin/.kube:\n\n/root/.kube:\ncache\nconfig\n"+strings.TrimSuffix(other, "\n"))
	})
	t.Run("a merged one loses this cluster", func(t *testing.T) {
		merged, second := must(clientcmd.Load([]byte(own))), must(clientcmd.Load([]byte(other)))
		merged.Clusters["theirs"], merged.AuthInfos["admin-theirs"], merged.Contexts["theirs"] = second.Clusters["theirs"], second.AuthInfos["admin-theirs"], second.Contexts[second.CurrentContext]
		merged.AuthInfos["robot"], merged.Contexts["robot"] = &api.AuthInfo{Token: "a"}, &api.Context{Cluster: "ours", AuthInfo: "robot"}
		merged.AuthInfos["sso"] = &api.AuthInfo{Token: "b"}
		merged.Contexts["sso-ours"], merged.Contexts["sso-theirs"] = &api.Context{Cluster: "ours", AuthInfo: "sso"}, &api.Context{Cluster: "theirs", AuthInfo: "sso"}
		host := stepstest.New(t)
		host.Write(map[string]string{rootConfig: string(must(clientcmd.Write(*merged)))})
		if changes := must(surveyed(ours()).first().Plan(t.Context(), host)); len(changes) != 1 || changes[0].Diff != "" {
			t.Errorf("want one change that shows no keys: %+v", changes)
		}
		host.Changes("take the cluster out of "+rootConfig, surveyed(ours()).first())
		host.Want("sed -n 's/^[- ]*name: //p; /^current-context/p' "+rootConfig, "theirs\nsso-theirs\ntheirs\ncurrent-context: \"\"\nadmin-theirs\nsso")
	})
	t.Run("a stranger keeps that of the other hosts", func(t *testing.T) {
		host := stepstest.New(t)
		host.Write(map[string]string{rootConfig: own})
		h := surveyed(theirs())
		h.Cluster = ours()
		host.Changes("", h.first())
	})
	t.Run("a backup names the cluster once its keys are gone", func(t *testing.T) {
		host := stepstest.New(t)
		host.Write(map[string]string{rootConfig: own, "/etc/kubernetes/admin.conf" + backup: own})
		host.Changes("delete "+rootConfig, surveyed(pki.Keys{}).first())
	})
}

func TestTrustStore(t *testing.T) {
	const dir = "/usr/local/share/ca-certificates/"
	host := stepstest.New(t)
	host.Write(map[string]string{dir + "etcd-ca.crt": string(ours().Etcd.Cert), dir + "kube-ca.crt": string(theirs().Cluster.Cert)})
	host.Sh("mkdir -p /etc/ssl/certs; cd /etc/ssl/certs; ln -s " + dir + "etcd-ca.crt etcd-ca.pem; ln -s etcd-ca.pem 0123abcd.0; ln -s " + dir + "kube-ca.crt kube-ca.pem")
	step := engine.StepFunc(surveyed(ours()).planTrustStore)
	host.Stub("update-ca-certificates", "echo no space >&2; exit 1")
	host.Fails(step, "no space")
	host.Stub("update-ca-certificates", "")
	host.Changes("update the trust store", step)
	host.Want("ls "+dir+"; ls /etc/ssl/certs", "kube-ca.crt\nkube-ca.pem")
}

func TestHostsFile(t *testing.T) {
	const block = hostsBegin + "\n10.0.0.1 cp1.cluster.local cp1\n10.0.0.2 w1.cluster.local w1\n" + hostsEnd + "\n"
	for before, want := range map[string]string{
		"127.0.0.1 localhost\n" + block + "10.0.0.9 " + loadBalancerName + "\n10.0.0.7 nfs\n": "127.0.0.1 localhost\n10.0.0.1 cp1\n10.0.0.7 nfs\n",
		"127.0.1.1 cp1\n\n" + block:   "127.0.1.1 cp1\n\n",
		hostsBegin + "\n10.0.0.7 nfs": hostsBegin + "\n10.0.0.7 nfs",
	} {
		if got := withoutClusterHosts(before, "cp1"); got != want {
			t.Errorf("%q became %q, want %q", before, got, want)
		}
	}
}

func TestEtcdInDockerIsRemoved(t *testing.T) {
	host := stepstest.New(t)
	host.Write(map[string]string{layout.EtcdEnvFile: "ETCD_NAME=etcd1\n", "/tmp/etcd1": "[ETCD_DATA_DIR=/var/lib/etcd]"})
	host.Stub("systemctl", "echo ActiveState=inactive")
	host.Stub("docker", `for name; do :; done; if [ "$1" = rm ]; then rm "/tmp/$name"; else cat "/tmp/$name"; fi`)
	h := surveyed(ours())
	h.EtcdService, h.EtcdData = true, true
	host.Changes("", h.stopServices(false))
	host.Changes("remove the Docker container of /etc/etcd.env", h.stopServices(true))
}

func TestTillersClientKeysGoWithKubespraysScript(t *testing.T) {
	host := stepstest.New(t, "find")
	touch(host, "/usr/local/bin/kubernetes-scripts/a /usr/local/bin/helm-scripts/helm-make-ssl.sh /root/.helm/key.pem /root/.helm/repository/repositories.yaml")
	host.Converge(surveyed(ours()).all()...)
	host.Want(remaining, "/root/.helm/repository/repositories.yaml")
}
