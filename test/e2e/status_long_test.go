//go:build e2e && long

package e2e

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

const (
	statusVars = `etcd_backup_schedule: daily
etcd_quota_backend_bytes: 33554432
auto_renew_certificates: true
kubernetes_audit: true
addon_manifests:
  - name: shop
    content:
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: shop, namespace: default}
      spec:
        selector: {matchLabels: {app: shop}}
        template:
          metadata: {labels: {app: shop}}
          spec: {containers: [{name: shop, image: "` + probeImage + `"}]}
apiserver_extra_volumes: [{name: site, hostPath: /etc/site, mountPath: /site, readOnly: true}]
kube_kubeadm_apiserver_extra_args: {token-auth-file: /site/tokens.csv}
`
	siteTokens = "/etc/site/tokens.csv"
	manifests  = "/etc/kubernetes/manifests/"
)

// TestStatusAdviceMends breaks each part of a cluster, and runs the commands that status then advises.
func TestStatusAdviceMends(t *testing.T) {
	l := newLab(t, shape{name: "status", controlPlanes: 1, workers: 1, diskGB: 4})
	l.step("install", func(t *testing.T) {
		l.setVars(t, "status", statusVars)
		l.setTokens(t, "first,ann,1")
		l.spray(t, exitDone, "cluster")
		l.status(t, exitDone)
	})
	t.Run("gone", l.goneParts)
	t.Run("crashing", l.crashingParts)
	t.Run("api_down", l.apiDown)
	t.Run("cordon_and_backup", l.cordonAndBackup)
	t.Run("drop_in", l.foreignDropIn)
	t.Run("named_file", l.namedFile)
	t.Run("certs", l.certsAdvice)
	t.Run("etcd_full", l.etcdFull)
	t.Run("out_of_sprays_hands", l.outOfSpraysHands)
	t.Run("pressure", l.diskPressure)
	t.Run("not_ready", l.nodeNotReady)
	t.Run("stuck", l.stuckParts)
	t.Run("unannounced", func(t *testing.T) {
		l.adminKubectl(t, "annotate node worker1 flannel.alpha.coreos.com/backend-type- flannel.alpha.coreos.com/backend-data-")
		l.followAdvice(t, l.findings(t, "flannel has not announced worker1")...).advises(t, "has it announced again")
		l.wantTraffic(t, "worker1", "worker1")
	})
	t.Run("node_deleted", func(t *testing.T) {
		l.adminKubectl(t, "delete node worker1")
		l.followAdvice(t, l.findings(t, "has no Node for it")...).advises(t, "registers it again")
		l.wantTraffic(t, "worker1", "worker1")
		l.spray(t, exitDone, "reboot", "worker1", "--yes")
	})
}

type finding struct{ Severity, Host, Component, Text, Log, Advice, Command string }

func (l *lab) adminKubectl(t *testing.T, args string) string {
	t.Helper()
	return l.sh(t, l.hosts()[0], "kubectl --kubeconfig "+adminConf+" "+args)
}

// findings asks status until it has, for each of the texts, a finding whose text and log hold that.
func (l *lab) findings(t *testing.T, texts ...string) (found []finding) {
	t.Helper()
	var all struct {
		Healthy  bool
		Findings []finding
	}
	eventually(t, "status to notice", func(context.Context) error {
		r := l.start(t, "status", "-o", "json")
		<-r.ended
		all.Findings, found = nil, nil
		must(t, json.Unmarshal([]byte(r.stdout.String()), &all))
		equal(t, "that status exits with 0", r.cmd.ProcessState.Success(), all.Healthy)
		for _, text := range texts {
			i := slices.IndexFunc(all.Findings, func(f finding) bool { return strings.Contains("text: "+f.Text+" log: "+f.Log, text) })
			if i < 0 {
				t.Logf("no %q in %+v", text, all.Findings)
				return fmt.Errorf("no %q", text)
			}
			found = append(found, all.Findings[i])
		}
		return nil
	})
	for _, f := range all.Findings {
		t.Logf("%s: %s\n    log: %s\n    advice: %s", f.Severity, f.Text, f.Log, f.Advice)
	}
	equal(t, "healthy", all.Healthy, !slices.ContainsFunc(all.Findings, func(f finding) bool { return f.Severity == "problem" }))
	return found
}

// paste runs a command line in the operator's shell.
func (l *lab) paste(t *testing.T, command string) {
	t.Helper()
	// These ask first, and a test has no terminal.
	script := strings.NewReplacer("spray reboot", "spray reboot --yes", "spray upgrade", "spray upgrade --yes").Replace(command)
	out, err := l.command(t.Context(), "run", "--", "env", "HOME="+t.TempDir(), "SPRAY_INVENTORY="+l.inventory(), "sh", "-c", script).CombinedOutput()
	if t.Logf("$ %s\n%s", command, out); err != nil {
		t.Fatalf("the advice fails: %v", err)
	}
}

// followAdvice runs the findings' commands, each once, and wants health with none of the findings left.
func (l *lab) followAdvice(t *testing.T, found ...finding) told {
	t.Helper()
	var ran []string
	for _, f := range found {
		if f.Command == "" || !strings.Contains(f.Advice, "`"+f.Command+"`") {
			t.Fatalf("no command is advised: %+v", f)
		}
		if !slices.Contains(ran, f.Command) {
			l.paste(t, f.Command)
			ran = append(ran, f.Command)
		}
	}
	after := l.spray(t, exitDone, "status", "--wait", patience.String()).stdout.String()
	for _, f := range found {
		if strings.Contains(after, f.Text) {
			t.Errorf("status still says: %s", f.Text)
		}
	}
	return toldBy(found...)
}

func wantSeverity(t *testing.T, severity string, found ...finding) {
	t.Helper()
	for _, f := range found {
		equal(t, "the severity of: "+f.Text, f.Severity, severity)
	}
}

func (l *lab) goneParts(t *testing.T) {
	l.adminKubectl(t, "delete deployment shop")
	l.adminKubectl(t, "-n kube-system delete daemonset kube-proxy")
	l.adminKubectl(t, "-n kube-system scale deployment coredns --replicas 0")
	l.sh(t, "cp1", "rm "+manifests+"kube-scheduler.yaml; systemctl stop spray-etcd-backup.timer; systemctl disable --quiet "+renewTimer)
	l.sh(t, "worker1", "systemctl stop kubelet containerd; rm "+manifests+"nginx-proxy.yml")
	found := l.findings(t, "Deployment default/shop is gone", "kube-proxy is gone", "coredns is scaled to no pod", "has no kube-scheduler",
		"spray-etcd-backup.timer stopped", renewTimer+" stopped or disabled", "kubelet.service on worker1 is stopped", "containerd.service on worker1 is stopped", "has no nginx-proxy")
	wantSeverity(t, "problem", found...)
	l.followAdvice(t, found...).advises(t, "%s makes it again", "%s writes it again", "%s starts it", "the cluster's objects are not as the inventory has them")
}

func (l *lab) crashingParts(t *testing.T) {
	l.adminKubectl(t, `-n kube-system patch configmap coredns -p '{"data": {"Corefile": ".:53 {\n nonsense\n}\n"}}'`)
	l.adminKubectl(t, "-n kube-system delete pod -l k8s-app=kube-dns --wait=false")
	coreDNS := l.findings(t, "Unknown directive 'nonsense'")
	contains(t, "the finding", coreDNS[0].Text, "coredns has 0 of")
	l.sh(t, "cp1", "sed -i 's/--leader-elect=true/--typo/' "+manifests+"kube-controller-manager.yaml")
	l.sh(t, "worker1", "echo 'maxPods: many' >> /etc/kubernetes/kubelet-config.yaml; systemctl restart kubelet")
	found := append(coreDNS, l.findings(t, "unknown flag: --typo", "failed to load kubelet config file")...)
	wantSeverity(t, "problem", found...)
	l.followAdvice(t, found...).advises(t, "puts back its files and starts it")
}

// outOfSpraysHands breaks what `spray cluster` would not mend.
func (l *lab) outOfSpraysHands(t *testing.T) {
	l.adminKubectl(t, `-n kube-system patch daemonset kube-proxy -p '{"spec": {"template": {"spec": {"nodeSelector": {"no": "node"}}}}}'`)
	l.adminKubectl(t, "scale deployment shop --replicas 0")
	l.sh(t, "cp1", "systemctl disable --quiet containerd")
	l.sh(t, "worker1", "systemctl kill --kill-who main --signal STOP kubelet")
	l.followAdvice(t, l.findings(t, "a kubelet that runs, but is not healthy", "kube-proxy selects no node", "shop is scaled to no pod", "containerd.service disabled")...).
		advises(t, "%s restarts it", "takes back its last change", "%s starts one", "fixes that")
}

func (l *lab) apiDown(t *testing.T) {
	l.sh(t, "cp1", "sed -i 's/--allow-privileged=true/--typo/' "+apiServerManifest)
	found := l.findings(t, "unknown flag: --typo", "nodes and pods is unknown: kube-apiserver on cp1")
	table := l.start(t, "status").wait(t, exitFailed).stdout.String()
	t.Log(table)
	if strings.Contains(table, "NotReady") || strings.Count(table, " unknown ") < len(l.hosts()) {
		t.Errorf("the nodes are not unknown:\n%s", table)
	}
	l.sh(t, "cp1", "systemctl stop etcd")
	found = append(found[:1], l.findings(t, "etcd.service on cp1 is stopped", "unknown: etcd does not serve")[0])
	l.followAdvice(t, found...)
}

func (l *lab) cordonAndBackup(t *testing.T) {
	l.adminKubectl(t, "cordon cp1 worker1")
	l.adminKubectl(t, "annotate node worker1 v1.spray/cordoned=true")
	l.sh(t, "cp1", "systemctl start spray-etcd-backup.service; touch -d '-3 days' /var/backups/spray-etcd-* /etc/systemd/system/spray-etcd-backup.timer")
	found := l.findings(t, "cp1 is cordoned, and", "worker1 is cordoned by a run", "of 3d ago, although one was due")
	wantSeverity(t, "warning", found[0])
	wantSeverity(t, "problem", found[1:]...)
	l.followAdvice(t, found...).advises(t, "lifts that", "or give it up with", "takes one now")

	l.sh(t, "cp1", "mv /usr/local/bin/etcdctl /root; ! systemctl start spray-etcd-backup.service; mv /root/etcdctl /usr/local/bin")
	found = l.findings(t, "last run of spray-etcd-backup.service")
	contains(t, "the log", found[0].Log, "etcdctl")
	l.followAdvice(t, found...).advises(t, "runs it again")
}

func (l *lab) foreignDropIn(t *testing.T) {
	const (
		kubelet    = "/etc/systemd/system/kubelet.service.d/20-site.conf"
		etcd       = "/run/systemd/system/etcd.service.d/site.conf"
		containerd = "/etc/systemd/system/containerd.service.d/site.conf"
		flags      = "tr '\\0' ' ' < /proc/$(pgrep -x kubelet)/cmdline"
	)
	// Kubespray's own, and one that only orders units, change nothing of note.
	l.put(t, "worker1", "/etc/systemd/system/kubelet.service.d/http-proxy.conf", "[Service]\nEnvironment=\"HTTP_PROXY=\" \"NO_PROXY=localhost\"\n")
	l.put(t, "worker1", "/etc/systemd/system/kubelet.service.d/order.conf", "[Unit]\nAfter=time-sync.target\n")
	l.spray(t, exitDone, "cluster", "--dry-run", "--exit-code")

	l.put(t, "worker1", kubelet, "[Service]\nEnvironment=\"KUBELET_VOLUME_PLUGIN=--max-pods=30 --read-only-port=10255\"\n")
	l.put(t, "worker1", containerd, "[Service]\nLimitNOFILE=4096\n")
	l.put(t, "cp1", etcd, "[Service]\nEnvironment=ETCD_MAX_TXN_OPS=7\n")
	l.sh(t, "worker1", "systemctl daemon-reload; systemctl restart kubelet")
	l.spray(t, exitPending, "cluster", "--dry-run", "--exit-code").says(t, kubelet, containerd, etcd)
	applied := l.spray(t, exitDone, "cluster")
	applied.says(t, kubelet, "never deletes")
	equal(t, "changes of a real run", applied.recap(t).Changed, 0)
	contains(t, "the kubelet's flags", l.sh(t, "worker1", "test -e "+kubelet+"; "+flags), "--max-pods=30")
	found := l.findings(t, kubelet, etcd, containerd)
	wantSeverity(t, "warning", found...)

	// With systemd's own note of the drop-in gone too, only the process tells.
	l.sh(t, "worker1", "mv "+kubelet+" /root; systemctl daemon-reload")
	equal(t, "restarts", l.spray(t, exitPending, "cluster", "--dry-run", "--exit-code").changed("restart kubelet"), []string{"worker1"})
	l.sh(t, "worker1", "mv /root/20-site.conf "+kubelet+"; systemctl daemon-reload")

	l.write(t, "host_vars/worker1/site.yml", `hooks_after_install: [{file: `+containerd+`, content: "[Service]\nLimitNOFILE=15000\n"}]`+"\n")
	l.followAdvice(t, found[:2]...).advises(t, "or take it out of use with")
	if has := l.sh(t, "worker1", flags); strings.Contains(has, "--max-pods") {
		t.Errorf("the kubelet still runs with %s", has)
	}
	contains(t, "containerd's limits", l.sh(t, "worker1", "cat /proc/$(pgrep -x containerd)/limits"), " 15000 ")
	l.spray(t, exitDone, "cluster", "--dry-run", "--exit-code")
}

func (l *lab) setTokens(t *testing.T, line string) {
	t.Helper()
	l.setVars(t, "tokens", fmt.Sprintf("hooks_before_install: [{file: %s, content: %q, hosts: kube_control_plane}]\n", siteTokens, line+"\n"))
}

// wantToken checks that the API knows a token: its user has no rights, where a stranger would get 401.
func (l *lab) wantToken(t *testing.T, token string) {
	t.Helper()
	equal(t, "the answer to "+token, l.sh(t, "cp1",
		"curl --noproxy '*' -sk -o /dev/null -w '%{http_code}' -H 'Authorization: Bearer "+token+"' https://127.0.0.1:6443/api/v1/pods"), "403")
}

func (l *lab) namedFile(t *testing.T) {
	restarted := func(r *run) { t.Helper(); equal(t, "restarts", r.changed("restart kube-apiserver"), []string{"cp1"}) }
	// The audit log, which a flag names too, grows all the while.
	l.sh(t, "cp1", "touch "+siteTokens+" /etc/kubernetes/ssl/sa.pub")
	l.spray(t, exitDone, "cluster", "--dry-run", "--exit-code")

	l.setTokens(t, "second,ann,1")
	restarted(l.spray(t, exitPending, "cluster", "--dry-run", "--exit-code"))
	restarted(l.spray(t, exitDone, "cluster"))
	l.wantToken(t, "second")

	l.setTokens(t, "too few columns")
	l.spray(t, exitFailed, "cluster").says(t, "at least 3 columns", "back on its last good files")
	l.wantToken(t, "second")

	// From here on the file is the operator's own.
	l.setVars(t, "tokens", "")
	l.awaitHealth(t) // the controller manager may have lost its lease meanwhile
	l.spray(t, exitDone, "cluster", "--dry-run", "--exit-code")
	l.put(t, "cp1", siteTokens, "third,ann,1\n")
	restarted(l.spray(t, exitDone, "cluster"))
	l.wantToken(t, "third")
	l.spray(t, exitDone, "cluster", "--dry-run", "--exit-code")
}

// followCertsAdvice runs the last command in each problem that `certs check` has.
func (l *lab) followCertsAdvice(t *testing.T, says string) told {
	t.Helper()
	out := l.start(t, "certs", "check").wait(t, exitFailed).stdout.String()
	contains(t, "certs check", out, says)
	for line := range strings.Lines(out) {
		if parts := strings.Split(line, "`"); strings.HasPrefix(line, "problem: ") && len(parts) > 2 {
			l.paste(t, parts[len(parts)-2])
		}
	}
	l.checkCerts(t, exitDone)
	return told(out)
}

func (l *lab) certsAdvice(t *testing.T) {
	const pki = "cd /var/lib/kubelet/pki; "
	l.sh(t, "worker1", pki+"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=other -days 400 -keyout /run/key -out /run/crt; cat /run/crt /run/key >kubelet-server-current.pem")
	before := l.checkCerts(t, exitFailed).serials("kubelet")
	l.followCertsAdvice(t, "`spray certs renew --force --limit worker1`").advises(t, "serves another certificate than")
	for file, serial := range l.checkCerts(t, exitDone).serials("kubelet") {
		equal(t, "that "+file+" is renewed", serial != before[file], strings.HasPrefix(file, "worker1:"))
	}

	l.sh(t, "worker1", pki+"echo damaged > kubelet-server-current.pem")
	l.followCertsAdvice(t, "has no certificate in /var/lib/kubelet/pki/kubelet-server-current.pem").advises(t, "replaces what is damaged")

	l.sh(t, "worker1", "echo damaged > /etc/kubernetes/ssl/ca.crt")
	l.followAdvice(t, l.findings(t, "has no certificate in /etc/kubernetes/ssl/ca.crt")...)
}

func (l *lab) diskPressure(t *testing.T) {
	const free = "$(df --output=avail -B1 /var/lib/kubelet | tail -n 1)"
	l.sh(t, "worker1", "fallocate -l $(("+free+" - 300000000)) /var/lib/kubelet/filler")
	found := l.findings(t, "worker1 has DiskPressure")
	wantSeverity(t, "problem", found...)
	l.sh(t, "worker1", "rm /var/lib/kubelet/filler")
	l.followAdvice(t, found...).advises(t, "ends the condition at once")
}

// fillEtcd writes until etcd raises its alarm.
func (l *lab) fillEtcd(t *testing.T, key func(i int) string) {
	l.sh(t, "cp1", "head -c 1000000 /dev/zero | tr '\\0' x > /root/value")
	for i := 0; ; i++ {
		if _, err := l.etcdctl("cp1", "put "+key(i)+" < /root/value"); err != nil {
			contains(t, "etcd's refusal", err.Error(), "space exceeded")
			break
		}
	}
}

func (l *lab) etcdFull(t *testing.T) {
	ctl := func(args string) string {
		out, err := l.etcdctl("cp1", args)
		must(t, err)
		return out
	}
	spare := []string{"/spare/1", "/spare/2", "/spare/3"}
	for _, key := range spare {
		ctl("put " + key + " x")
	}
	l.fillEtcd(t, func(int) string { return "/filler/0" })
	ctl("compact --physical " + ctl(`endpoint status -w fields | awk '/"Revision"/ {print $3}'`))
	for _, key := range spare { // etcd counts pages as free only some writes later
		ctl("del " + key)
	}
	l.spray(t, exitFailed, "upgrade", "--yes", "--to", defaultVersion, "-e", "kubelet_max_pods=111").advises(t, "frees space and lifts it")
	l.followAdvice(t, l.findings(t, "alarm NOSPACE")...).advises(t, "frees what is unused")

	l.fillEtcd(t, func(i int) string { return fmt.Sprint("/filler/", i) })
	found := l.findings(t, "alarm NOSPACE")
	wantSeverity(t, "problem", found...)
	l.followAdvice(t, found...).advises(t, "gives it room")
	l.adminKubectl(t, "create configmap written-again")
	if _, quota, raised := strings.Cut(found[0].Command, "="); raised {
		l.setVars(t, "status", strings.Replace(statusVars, "33554432", quota, 1))
	}
	l.spray(t, exitDone, "cluster", "--dry-run", "--exit-code")
}

func (l *lab) nodeNotReady(t *testing.T) {
	l.sh(t, "worker1", "rm /etc/cni/net.d/*.conflist")
	l.followAdvice(t, l.findings(t, "NetworkPluginNotReady")...).advises(t, "puts back the network plugin")

	l.sh(t, "worker1", "sed -i s/127.0.0.1:6443/127.0.0.1:6444/ /etc/kubernetes/kubelet.conf; systemctl restart kubelet")
	l.followAdvice(t, l.findings(t, "worker1 is not Ready")...).advises(t, "starts what is stopped there")
}

func (l *lab) stuckParts(t *testing.T) {
	l.sh(t, "worker1", "kill -STOP $(pgrep -x kube-proxy); for tool in iptables-nft iptables-legacy; do $tool -t nat -F KUBE-SERVICES || :; done 2>/dev/null")
	found := l.findings(t, "worker1 gets no answer from the cluster's DNS")
	l.sh(t, "worker1", "kill -CONT $(pgrep -x kube-proxy)") // or its pod would take half a minute to end
	l.followAdvice(t, found...).advises(t, "has its routes and rules made again")

	l.adminKubectl(t, `patch deployment shop -p '{"spec": {"strategy": {"type": "Recreate", "rollingUpdate": null}}}'`)
	l.adminKubectl(t, "create configmap prices")
	l.adminKubectl(t, `patch deployment shop -p '{"spec": {"template": {"spec": {"containers": [{"name": "shop", "envFrom": [{"configMapRef": {"name": "prices"}}]}]}}}}'`)
	l.adminKubectl(t, "delete configmap prices")
	l.adminKubectl(t, "delete pod -l app=shop --now")
	found = l.findings(t, `configmap "prices" not found`)
	l.adminKubectl(t, "create configmap prices")
	l.followAdvice(t, found...).advises(t, "fix what it names")

	l.sh(t, "cp1", "systemctl stop spray-etcd-backup.timer; rm /etc/systemd/system/spray-etcd-backup.*; systemctl daemon-reload")
	l.put(t, "worker1", "/etc/systemd/system/kubelet.service.d/typo.conf", "[Service]\nEnvironment=KUBELET_VOLUME_PLUGIN=--typo\n")
	l.sh(t, "worker1", "systemctl daemon-reload; systemctl restart kubelet")
	l.followAdvice(t, l.findings(t, "unknown flag: --typo", "lacks spray-etcd-backup.timer")...).advises(t, "starts it without that", "installs them")
}
