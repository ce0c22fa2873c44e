# What Kubespray adds once Docker runs.
{
	echo "# Ansible inventory hosts BEGIN"
	echo "$HOSTS"
	echo "# Ansible inventory hosts END"
} >>/etc/hosts
echo "$images quay.io/coreos/etcd:v$ETCD" | xargs -n 1 -P 3 docker pull -q
