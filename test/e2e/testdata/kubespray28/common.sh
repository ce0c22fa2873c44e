# The scripts of this directory lay a host out as Kubespray 2.8 does. layout28_long_test.go runs each after this one, and sets:
#   HOST IP ROLE MEMBER    this host; ROLE is cp or worker, MEMBER its name in etcd
#   NAMES MEMBERS PEERS    the names and the addresses of etcd's hosts; etcd's first cluster
#   CPS                    the addresses of the control planes
#   KUBE ETCD CNI COREDNS FLANNEL    versions
#   ARCH BRIDGE VOLUME_PLUGINS
K=/etc/kubernetes
bin=/usr/local/bin
certs=/etc/ssl/etcd/ssl
files=http://$BRIDGE:8080
repo=k8s.gcr.io
pods=10.233.64.0/18
dns=10.233.0.3
token=abcdef.0123456789abcdef
nginx=docker.io/library/nginx:1.30.1-alpine
flannel=docker.io/flannel/flannel:v$FLANNEL
endpoints=$(printf 'https://%s:2379\n' $MEMBERS | paste -sd ,)
export KUBECONFIG=$K/admin.conf DEBIAN_FRONTEND=noninteractive

# put MODE FILE writes its input.
put() {
	mkdir -p "${2%/*}"
	cat >"$2"
	chmod "$1" "$2"
}
