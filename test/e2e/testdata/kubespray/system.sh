# Accounts, directories, kernel settings and the programs that every layout has.
groupadd --system kube-cert
useradd --system --gid kube-cert --no-create-home --shell /sbin/nologin kube
useradd --system --user-group --no-create-home --shell /sbin/nologin etcd
volumes=/usr/libexec/kubernetes
install -d -o kube $K $K/manifests /etc/cni /etc/cni/net.d /opt/cni /opt/cni/bin $bin/kubernetes-scripts \
	$volumes $volumes/kubelet-plugins $volumes/kubelet-plugins/volume $volumes/kubelet-plugins/volume/exec
install -d $K/ssl
ln -s $K/ssl $K/pki

cat >>/etc/sysctl.d/99-sysctl.conf <<END
net.ipv4.ip_forward=1
net.ipv4.ip_local_reserved_ports=30000-32767
$(each 'net.bridge.bridge-nf-call-%stables=1\n' ip ip6 arp)
kernel.keys.root_maxbytes=25000000
kernel.keys.root_maxkeys=1000000
kernel.panic=10
kernel.panic_on_oops=1
vm.overcommit_memory=1
vm.panic_on_oom=0
END
[ -z "$DUAL" ] || echo net.ipv6.conf.all.forwarding=1 >>/etc/sysctl.d/99-sysctl.conf
sysctl -q -p /etc/sysctl.d/99-sysctl.conf

programs="kubelet kubeadm"
if [ "$ROLE" = cp ]; then programs="$programs kubectl"; fi
for name in $programs; do program "$name" "$name-$KUBE-$ARCH" "dl.k8s.io/release/v$KUBE/bin/linux/$ARCH/$name"; done
# The recording of real hosts is from an archive without macvlan.
unpack "cni-plugins-linux-$ARCH-$CNI.tgz" \
	"github.com/containernetworking/plugins/releases/download/v$CNI/cni-plugins-linux-$ARCH-v$CNI.tgz" -C /opt/cni/bin --exclude macvlan
chown -R kube /opt/cni

packages=conntrack
if [ -z "$OLD" ]; then
	packages="$packages ca-certificates"
	resolvers "$BRIDGE"
fi
apt-get -qq update
apt-get -qq install --no-install-recommends $packages >/dev/null

images="$pause $repo/kube-proxy:v$KUBE $flannel"
if [ "$ROLE" = cp ]; then
	images="$images $(each "$repo/kube-%s:v$KUBE " apiserver controller-manager scheduler)"
else
	images="$images $nginx"
fi
