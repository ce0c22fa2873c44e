# Accounts, directories, kernel settings and the programs that every layout has.
groupadd --system kube-cert
useradd --system --gid kube-cert --no-create-home --shell /sbin/nologin kube
useradd --system --user-group --no-create-home --shell /sbin/nologin etcd
install -d -o kube $K $K/manifests /etc/cni/net.d /opt/cni/bin
install -d $K/ssl
ln -s $K/ssl $K/pki

put 644 /etc/sysctl.d/99-sysctl.conf <<END
net.ipv4.ip_forward=1
net.ipv4.ip_local_reserved_ports=30000-32767
net.bridge.bridge-nf-call-iptables=1
kernel.keys.root_maxbytes=25000000
kernel.keys.root_maxkeys=1000000
kernel.panic=10
kernel.panic_on_oops=1
vm.overcommit_memory=1
vm.panic_on_oom=0
END
sysctl -q -p /etc/sysctl.d/99-sysctl.conf

programs="kubelet kubeadm"
if [ "$ROLE" = cp ]; then programs="$programs kubectl"; fi
for name in $programs; do program "$name" "$files/dl.k8s.io/release/v$KUBE/bin/linux/$ARCH/$name"; done
unpack containernetworking/plugins "$CNI" "cni-plugins-linux-$ARCH-v$CNI.tgz" -C /opt/cni/bin

apt-get -qq update
apt-get -qq install --no-install-recommends conntrack >/dev/null

images="$pause $repo/kube-proxy:v$KUBE $flannel"
if [ "$ROLE" = cp ]; then
	images="$images $(each "$repo/kube-%s:v$KUBE " apiserver controller-manager scheduler)"
else
	images="$images $nginx"
fi
