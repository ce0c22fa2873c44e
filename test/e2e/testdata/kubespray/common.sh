# The scripts of this directory lay a host out as Kubespray does. kubespray_test.go runs each after this one, and sets:
#   HOST IP ROLE MEMBER              this host; ROLE is cp or worker, MEMBER its name in etcd
#   CPS MEMBERS PEERS                the addresses of the control planes and of etcd's members; etcd's first cluster
#   OLD                              not empty for the layout of Kubespray 2.11, on Docker
#   KUBE ETCD CONTAINERD RUNC CNI CRICTL COREDNS FLANNEL    versions
#   CP_NAMES HOSTS PREFIXES          the control planes' names; lines for /etc/hosts; the registries that the lab stands for
#   ARCH BRIDGE TOKEN CERTIFICATE_KEY ENCRYPTION_KEY
K=/etc/kubernetes
bin=/usr/local/bin
certs=/etc/ssl/etcd/ssl
first=${CPS%% *}
files=http://$BRIDGE:8080
registry=http://$BRIDGE:5000
pods=10.233.64.0/18
services=10.233.0.0/18
dns=10.233.0.3
nginx=docker.io/library/nginx:1.30.1-alpine
flannel=docker.io/flannel/flannel:v$FLANNEL
if [ "$OLD" ]; then
	repo=k8s.gcr.io
	pause=$repo/pause:3.1
	coredns=$repo/coredns:$COREDNS
	socket=/var/run/dockershim.sock
	kubeadm_api=kubeadm.k8s.io/v1beta2
	taint=node-role.kubernetes.io/master
	everywhere=0.0.0.0
else
	repo=registry.k8s.io
	pause=$repo/pause:3.10
	coredns=$repo/coredns/coredns:v$COREDNS
	socket=unix:///var/run/containerd/containerd.sock
	kubeadm_api=kubeadm.k8s.io/v1beta4
	taint=node-role.kubernetes.io/control-plane
	everywhere=::
fi
export KUBECONFIG=$K/admin.conf DEBIAN_FRONTEND=noninteractive

# put MODE FILE writes its input.
put() {
	mkdir -p "${2%/*}"
	cat >"$2"
	chmod "$1" "$2"
}

# program NAME URL installs a download.
program() {
	curl -fsSL -o "$bin/$1" "$2"
	chmod 755 "$bin/$1"
}

# unpack REPOSITORY VERSION FILE TAR-ARGUMENT... installs from a release on GitHub.
unpack() {
	url=$files/github.com/$1/releases/download/v$2/$3
	shift 3
	curl -fsSL "$url" | tar -xzf - "$@"
}

# each FORMAT WORD... prints every word in that format.
each() {
	format=$1
	shift
	for word; do printf -- "$format" "$word"; done
}

# repoint FILE SERVER edits a kubeconfig, and leaves a backup as Ansible does.
repoint() {
	cp -p "$1" "$1.$$.$(date +%F@%T)~"
	sed -i "s|server: .*|server: $2|" "$1"
}

# registration prints what kubeadm is told about this node.
registration() {
	echo "nodeRegistration:"
	echo "  name: $HOST"
	echo "  criSocket: $socket"
	if [ "$ROLE" = cp ]; then echo "  taints: [{key: $taint, effect: NoSchedule}]"; fi
}
