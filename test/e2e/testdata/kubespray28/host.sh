# Accounts, programs and Docker.
useradd --system --no-create-home --shell /sbin/nologin kube
install -d -o kube $K $K/manifests $K/ssl /etc/cni/net.d /opt/cni/bin
printf '%s\n' net.ipv4.ip_forward=1 net.bridge.bridge-nf-call-iptables=1 | put 644 /etc/sysctl.d/99-sysctl.conf
sysctl -q -p /etc/sysctl.d/99-sysctl.conf

programs="kubelet kubeadm"
images="$repo/pause:3.1 $repo/kube-proxy:v$KUBE $flannel quay.io/coreos/etcd:v$ETCD"
if [ "$ROLE" = cp ]; then programs="$programs kubectl"; else images="$images $nginx"; fi
for name in $programs; do curl -fsSL "$files/dl.k8s.io/release/v$KUBE/bin/linux/$ARCH/$name" | put 755 $bin/$name; done
curl -fsSL "$files/github.com/containernetworking/plugins/releases/download/v$CNI/cni-plugins-linux-$ARCH-v$CNI.tgz" | tar -xzf - -C /opt/cni/bin

# A lab's host lacks some capabilities and cannot lower an OOM score, so Docker starts containers through a runc that asks for neither.
lacking=$(setpriv --list-caps | grep -vxF "$(setpriv --dump | sed -n 's/^Capability bounding set: //p' | tr , '\n')" | tr a-z A-Z | paste -sd '|')
put 755 /usr/lib/lab/runc <<END
#!/bin/sh
previous=
for argument; do
	if [ "\$previous" = --bundle ]; then
		read -r score </proc/self/oom_score_adj
		sed -Ei -e 's/"CAP_($lacking)"/"CAP_CHOWN"/g' -e 's/("oomScoreAdj":)-?[0-9]+/\1'"\$score/" "\$argument/config.json"
	fi
	previous=\$argument
done
exec /usr/sbin/runc "\$@"
END
put 644 /etc/docker/daemon.json <<END
{"default-runtime": "lab", "runtimes": {"lab": {"path": "/usr/lib/lab/runc"}}, "iptables": false,
 "insecure-registries": ["$BRIDGE/32"], "registry-mirrors": ["http://$BRIDGE:5000"],
 "dns": ["$dns", "$BRIDGE"], "dns-search": ["default.svc.cluster.local", "svc.cluster.local"]}
END
apt-get -qq update
apt-get -qq install --no-install-recommends conntrack docker.io >/dev/null
systemctl -q enable --now docker
echo "$images" | xargs -n 1 -P 3 docker pull -q
