//go:build e2e && long

package e2e

import (
	"context"
	"os"
	"strings"
	"testing"
)

// TestAdviceOnUpgrades follows what spray advises on the way from 1.33 to 1.34. worker2 is blank at first.
func TestAdviceOnUpgrades(t *testing.T) {
	l := newLab(t, shape{name: "advice-upgrade", controlPlanes: 2, workers: 2, versions: []string{"1.33.4", defaultVersion}})
	const (
		upgrade = "upgrade --to v" + defaultVersion
		kept    = "/var/lib/spray/v1/kept/kubelet-flags"
	)
	three := without(l.hosts(), "worker2")
	l.step("install", func(t *testing.T) {
		l.enlist(t, three...)
		l.setVars(t, "case", v2On+"kubelet_custom_flags: [--registry-qps=7]\n")
		l.put(t, "worker1", kept, "--register-schedulable=true\n")
		l.spray(t, exitDone, "cluster", "--yes")
		l.askEtcd(t, "cp1", "PUT", "/v2/keys/old?value=true")
		l.setVars(t, "case", "kubelet_custom_flags: [--registry-qps=7]\n")
		l.spray(t, exitDone, "cluster")
	})
	l.step("gates", func(t *testing.T) {
		l.sh(t, "worker1", "systemctl stop kubelet")
		l.sh(t, "cp2", "sed -i 's/--allow-privileged=true/--typo/' "+apiServerManifest)
		l.awaitSilence(t, "worker1")
		l.setVars(t, "case", "")
		l.enlist(t, l.hosts()...)
		said := l.refused(t, upgrade).advises(t, "%v; `spray cluster` repairs it", "repair it with `spray cluster`", "so it is left out", ", or drop it first with",
			"take it out of %s, and run `spray cluster`", "; to turn that on, run `spray cluster` once")
		told(l.sh(t, "worker1", "cat "+kept)).advises(t, "Delete a line to drop its flag")
		l.sh(t, "worker1", "sed -i /register-schedulable/d "+kept)
		l.enlist(t, three...)
		l.follow(t, said, "cluster -e "+l.extra(t, v2On))
		l.askEtcd(t, "cp1", "DELETE", "/v2/keys/old?recursive=true")
		l.enlist(t, l.hosts()...)
		l.follow(t, said, "scale")
		l.awaitHealth(t)
		l.spray(t, exitDone, "remove-node", "worker1", "--yes") // the upgrade is quicker without it
		l.enlist(t, without(l.hosts(), "worker1")...)
	})
	l.step("pinned_etcd", func(t *testing.T) {
		l.setVars(t, "etcd", "etcd_version: 3.6.17\n")
		l.follow(t, l.spray(t, exitDone, "cluster", "--dry-run").advises(t, "although another line is pinned"), "upgrade --to v1.33.4")
		contains(t, "etcd", l.wantEtcd(t, "cp1", "cp2")[0].Version, "3.6.17")
	})
	bundle := l.file("bundle.tar")
	withBundle := upgrade + " --bundle " + bundle
	l.step("bundle", func(t *testing.T) {
		pack := func(said told) {
			t.Helper()
			args := strings.Fields(strings.Replace(strings.Join(said.command(t, "bundle"), " "), "FILE", "", 1))
			l.spray(t, exitDone, append(args, bundle, "-e", "download_cache_dir=cache")...)
		}
		l.write(t, "bundle.tar", strings.Repeat("something else\n", 100))
		said := l.refused(t, withBundle).advises(t, "is not a bundle")
		must(t, os.Remove(bundle)) // spray overwrites only a bundle
		pack(said)
		flip(t, bundle)
		pack(l.refused(t, withBundle).advises(t, "copy it again, or make a new one"))
		pack(l.refused(t, withBundle).advises(t, "make one from this inventory with"))
	})
	l.step("halfway", func(t *testing.T) {
		l.setVars(t, "version", "kube_version: "+defaultVersion+"\n")
		advised := l.refused(t, "cluster").advises(t, ", or run `spray upgrade --to %s`").command(t, "upgrade")
		l.killAfter(t, "restart kube-apiserver", append(advised, "--bundle", bundle, "--yes")...)
		l.observe(t, "flock /run/spray.lock true", "cp1", "cp2")
		obtain(t, "a cordon like that of a run that was killed", func(context.Context) (string, error) {
			return l.try("cp1", "export KUBECONFIG="+adminConf+"; kubectl cordon worker2; kubectl annotate --overwrite node worker2 v1.spray/cordoned=true")
		})
		l.spray(t, exitDone, "cluster", "--dry-run").advises(t, "; finish with `spray upgrade --to %s`")
		l.followAdvice(t, l.findings(t, "the control plane is between", "worker2 is cordoned by a run")...).advises(t, "finish with %s", "%s finishes it")
		equal(t, "the version", bare(l.awaitHealth(t).Version), defaultVersion)
	})
}

// TestAdviceBeforeTakeover follows what spray advises of a cluster in Kubespray's older layout, on Docker.
func TestAdviceBeforeTakeover(t *testing.T) {
	v := kubespray117
	v.small = true
	s := v.shape()
	s.name, s.workers = "advice-inherited", 2
	l := newLab(t, s)
	l.memberName = memberName
	l.step("build", func(t *testing.T) {
		l.buildLikeKubespray(t, v)
		l.spray(t, exitDone, "etcd", "backup", l.file(backupFile), "--overwrite")
	})
	l.step("restore_with_a_blank_worker", func(t *testing.T) {
		l.enlistLikeKubespray(t, l.hosts()...)
		said := l.spray(t, exitDone, "etcd", "restore", l.file(backupFile), "--yes").advises(t, "to finish installing")
		l.spray(t, exitUsage, "scale", "--yes").says(t, "write `container_manager: containerd` in the host's file")
		l.write(t, "host_vars/worker2/runtime.yml", "container_manager: containerd\n")
		equal(t, "kubelets that adding a worker restarts", l.follow(t, said, "scale").changed("restart kubelet"), nil)
		l.wantNodes(t, l.hosts()...)
	})
	l.step("manifest_gone", func(t *testing.T) {
		l.sh(t, "cp1", "rm "+apiServerManifest)
		said := toldBy(l.findings(t, "text: cp1 has no kube-apiserver")...).advises(t, "take the cluster over and write it")
		said += l.spray(t, exitDone, "cluster", "--dry-run").advises(t, "since the API did not say whether a pod uses it")
		l.follow(t, said, "cluster")
		l.awaitHealth(t)
		l.wantNoEtcdKey(t, "worker1")
	})
}
