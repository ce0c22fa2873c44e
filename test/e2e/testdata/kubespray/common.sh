# The scripts of this directory lay a host out as Kubespray does. kubespray_test.go runs each after this one, and sets:
#   HOST IP ROLE MEMBER              this host; ROLE is cp or worker, MEMBER its name in etcd, if it has one
#   CPS MEMBERS PEERS                the addresses of the control planes and of etcd's members; etcd's first cluster
#   OLD                              not empty for the layout of Kubespray 2.11, on Docker
#   STACKED                          not empty where kubeadm runs etcd
#   IP6 DUAL                         the host's IPv6 address; not empty for a dual-stack cluster
#   KUBE ETCD CONTAINERD RUNC CNI CRICTL COREDNS FLANNEL    versions
#   CP_NAMES HOSTS PREFIXES          the control planes' names; lines for /etc/hosts; the registries that the lab stands for
#   ARCH BRIDGE TOKEN CERTIFICATE_KEY ENCRYPTION_KEY
K=/etc/kubernetes
bin=/usr/local/bin
certs=/etc/ssl/etcd/ssl
first=${CPS%% *}
files=http://$BRIDGE:8080
registry=http://$BRIDGE:5000
pods4=10.233.64.0/18
pods6=fd85:ee78:d8a6:8607::1:0/112
pods=$pods4${DUAL:+,$pods6}
services=10.233.0.0/18${DUAL:+,fd85:ee78:d8a6:8607::1000/116}
dns=10.233.0.3
cache=169.254.25.10
releases=/tmp/releases
flannel=docker.io/flannel/flannel:v$FLANNEL
if [ "$OLD" ]; then
	repo=k8s.gcr.io
	nginx=docker.io/library/nginx:1.30.1-alpine
	pods_dns=$dns
	pause=$repo/pause:3.1
	coredns=$repo/coredns:$COREDNS
	socket=/var/run/dockershim.sock
	kubeadm_api=kubeadm.k8s.io/v1beta2
	taint=node-role.kubernetes.io/master
	everywhere=0.0.0.0
else
	repo=registry.k8s.io
	nginx=docker.io/library/nginx:1.28.0-alpine
	pods_dns=$cache
	pause=$repo/pause:3.10
	coredns=$repo/coredns/coredns:v$COREDNS
	socket=unix:///var/run/containerd/containerd.sock
	kubeadm_api=kubeadm.k8s.io/v1beta4
	taint=node-role.kubernetes.io/control-plane
	everywhere=::
fi
case " $MEMBERS " in *" $IP "*) ;; *) MEMBER= ;; esac
export KUBECONFIG=$K/admin.conf DEBIAN_FRONTEND=noninteractive

# put MODE FILE writes its input.
put() {
	mkdir -p "${2%/*}"
	cat >"$2"
	chmod "$1" "$2"
}

# download FILE PATH fetches from the mirror into the directory where Kubespray leaves its downloads.
download() {
	mkdir -p $releases/images
	curl -fsSL -o "$releases/$1" "$files/$2"
	chmod 755 "$releases/$1"
}

# program NAME FILE PATH downloads a program and installs it.
program() {
	download "$2" "$3"
	install "$releases/$2" "$bin/$1"
}

# unpack FILE PATH TAR-ARGUMENT... downloads an archive and extracts it.
unpack() {
	download "$1" "$2"
	archive=$releases/$1
	shift 2
	tar -xzf "$archive" "$@"
}

# placeholder MODE FILE writes a script of Kubespray's that nothing here runs.
placeholder() {
	printf '#!/bin/sh\n# Only the name and the mode of this file are real.\nexit 1\n' | put "$1" "$2"
}

# backup FILE keeps a copy under the name that Ansible would give it.
backup() {
	cp -p "$1" "$1.$$.$(date +%F@%T)~"
}

# resolvers ADDRESS... gives the host the cluster's search list and these name servers.
resolvers() {
	backup /etc/resolv.conf
	cat >/etc/resolv.conf <<END
# Ansible entries BEGIN
domain cluster.local
search default.svc.cluster.local svc.cluster.local
$(each 'nameserver %s\n' "$@")
options ndots:2 timeout:2 attempts:2
# Ansible entries END
END
}

# each FORMAT WORD... prints every word in that format.
each() {
	format=$1
	shift
	for word; do printf -- "$format" "$word"; done
}

# repoint FILE SERVER edits a kubeconfig, and leaves a backup.
repoint() {
	backup "$1"
	sed -i "s|server: .*|server: $2|" "$1"
}

# registration prints what kubeadm is told about this node.
registration() {
	echo "nodeRegistration:"
	echo "  name: $HOST"
	echo "  criSocket: $socket"
	if [ "$ROLE" = cp ]; then echo "  taints: [{key: $taint, effect: NoSchedule}]"; fi
}

# account NAME ROLE RULE... prints a service account with its rights, which carry $role_labels.
account() {
	name=$1 role=$2
	shift 2
	cat <<END
apiVersion: v1
kind: ServiceAccount
metadata: {name: $name, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: "$role", labels: {${role_labels-}}}
rules:
$(each '- {%s}\n' "$@")
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: "$role", labels: {${role_labels-}}}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "$role"}
subjects: [{kind: ServiceAccount, name: $name, namespace: kube-system}]
END
}
