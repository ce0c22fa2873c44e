package leftovers

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/parallel"
	"github.com/spray/spray/internal/prose"
	"github.com/spray/spray/internal/survey"
)

// keptItem is one thing of the cluster's, or among its files, that a reset has left on a host.
type keptItem struct {
	// What describes its kind, in words that several things share.
	What string
	Name string
}

// findKept prints a description and a name for each keptItem. It goes by what is there, so a second reset lists the same.
const findKept = `say() { what=$1; shift; for f; do if [ -e "$f" ] || [ -L "$f" ]; then printf '%s\0%s\0' "$what" "$f"; fi; done; }
say "Copies of etcd's data, with the cluster's Secrets" "$snapshots"/etcd-* "$data"/member.aside-* "$config"/tmp/kubeadm-backup-etcd-* /tmp/snapshot.db
say "Backups with the cluster's Secrets and keys" "$snapshots"/spray-etcd-*
say "Keys to data that a restore set aside" "$certs"/*.aside-*
say "Pods' volumes" "$volumes"/*
say "Audit logs" "$audit"/*
say "Root's other kubeconfigs" /root/.kube/config /root/.kube/config.*~
say "Other accounts' kubeconfigs, which may hold the cluster's credentials" /home/*/.kube/config /home/*/.kube/config.*~
other() {
	for f in "$1"/* "$1"/.[!.]*; do
		case $f in */lost+found | *.aside-* | "$config"/tmp/kubeadm-backup-etcd-* | "$certs" | "$manifests" | /etc/ssl/etcd/ssl) continue ;; esac
		if [ "$f" = "$config/tmp" ]; then other "$f"; else say "Files that spray does not know as the cluster's" "$f"; fi
	done
}
[ -d "$images/io.containerd.metadata.v1.bolt" ] && images= # it is somebody's containerd still
for dir in "$config" "$certs" "$manifests" "$data" $images /etc/ssl/etcd /etc/ssl/etcd/ssl /etc/calico /etc/cilium /etc/cni/net.d "$downloads"; do
	case $dir in /*/*) other "$dir" ;; esac
done
say "Files as they were before Kubespray changed them" /etc/*.*@*~ /etc/dhcp/*.*@*~ /etc/nginx/*.*@*~ /etc/haproxy/*.*@*~ /etc/selinux/*.*@*~
accounts=$(sed -n 's/^\([^:]*\):.*:\(Kubernetes\|Etcd\) user:.*/\1/p' /etc/passwd 2>/dev/null)
[ -n "$accounts" ] || exit 0
for account in $accounts; do printf '%s\0%s\0' "Kubespray's accounts, which cannot log in" "$account"; done
say "Tools and runtimes that work without the cluster" "$bin"/helm "$bin"/yq "$bin"/skopeo "$bin"/nerdctl "$bin"/cri-dockerd "$bin"/crun "$bin"/youki "$bin"/runsc \
	/usr/local/krew /opt/kata /var/lib/docker/image /var/lib/containers
say "A runtime's settings, which may hold registries' passwords" /etc/containerd/config.toml /etc/crio/config.json /etc/systemd/system/docker.service.d/*
for f in /etc/sysctl.conf /etc/sysctl.d/*; do
	[ -L "$f" ] || ! grep -qs '^net.ipv4.ip_local_reserved_ports' "$f" || say "Kernel settings that Kubespray mixed with yours" "$f"
done
[ "$(readlink /etc/systemd/system/swap.target)" != /dev/null ] || say "The mask with which Kubespray keeps swap off" /etc/systemd/system/swap.target`

// kept lists what stays on a host that has been reset.
func (h Host) kept(ctx context.Context, host engine.Observer) ([]keptItem, error) {
	p := h.Paths
	script := engine.Sh("bin=%s config=%s certs=%s manifests=%s data=%s images=%s downloads=%s snapshots=%s volumes=%s audit=%s\n",
		p.Bin, p.Config, p.Certs, p.Manifests, p.EtcdData, p.ContainerdRoot, h.Downloads, h.Snapshots, h.Volumes, h.AuditLogs).Script
	out, err := host.Query(ctx, engine.Command{Script: script + findKept})
	var kept []keptItem
	for fields := strings.Split(out, "\x00"); len(fields) > 2; fields = fields[2:] {
		kept = append(kept, keptItem{What: fields[0], Name: fields[1]})
	}
	return kept, err
}

// ListKept prints what stays on hosts that have been reset.
func ListKept(ctx context.Context, r *survey.State, hosts []string) {
	if r.DryRun {
		return
	}
	kept := parallel.Map(r.Forks, hosts, func(name string) []keptItem {
		h := On(r, r.Survey.Host(name))
		kept, err := h.kept(ctx, h.Target)
		if err != nil {
			r.Warn(fmt.Sprintf("%s is reset, but what stays on it could not be listed: %v", name, err))
		}
		return kept
	})
	if text := describeKept(hosts, kept); text != "" {
		r.Info(text)
	}
}

// describeKept groups each host's things by their kind, and names what hosts share once.
func describeKept(hosts []string, kept [][]keptItem) string {
	holders := map[string]map[string][]string{}
	for i, host := range hosts {
		for _, k := range kept[i] {
			if holders[k.What] == nil {
				holders[k.What] = map[string][]string{}
			}
			if !slices.Contains(holders[k.What][k.Name], host) {
				holders[k.What][k.Name] = append(holders[k.What][k.Name], host)
			}
		}
	}
	if len(holders) == 0 {
		return ""
	}
	lines := []string{"These stay. Delete those that you no longer need."}
	for _, what := range slices.Sorted(maps.Keys(holders)) {
		lines = append(lines, "  "+what+":")
		for _, name := range slices.Sorted(maps.Keys(holders[what])) {
			lines = append(lines, "    "+name+" on "+prose.Some(holders[what][name], 5))
		}
	}
	return strings.Join(lines, "\n")
}
