# etcd's authority, and three pairs for each host. Every certificate has the names of all members.
mkdir -p $certs
cd $certs
openssl genrsa -traditional -out ca-key.pem 2048
openssl req -x509 -new -key ca-key.pem -days 36500 -subj /CN=etcd-ca -out ca.pem
echo "extendedKeyUsage=clientAuth,serverAuth
subjectAltName=$(printf 'DNS:%s,' localhost $NAMES etcd etcd.kube-system etcd.kube-system.svc)$(printf 'IP:%s,' $MEMBERS)IP:127.0.0.1" >/tmp/extensions
for host in $NAMES; do
	for name in member-$host admin-$host node-$host; do
		openssl genrsa -traditional -out $name-key.pem 2048
		openssl req -new -key $name-key.pem -subj /CN=etcd-$name |
			openssl x509 -req -CA ca.pem -CAkey ca-key.pem -days 36500 -extfile /tmp/extensions -out $name.pem
	done
done
