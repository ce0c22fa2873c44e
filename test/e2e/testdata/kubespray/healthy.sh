# On a member of etcd: Kubespray's wait for it. While the v2 API is on, /health writes a v2 request to the log,
# on which etcd 3.6 refuses to start.
until curl -fso /dev/null --cacert $certs/ca.pem --cert "$certs/member-$HOST.pem" --key "$certs/member-$HOST-key.pem" \
	"https://$IP:2379/health"; do
	sleep 0.2
done
if [ -z "$OLD" ]; then
	copy=/var/backups/etcd-$(date +%F_%T)
	mkdir -m 600 "$copy"
	etcdctl.sh snapshot save "$copy/snapshot.db" >/dev/null 2>&1
	(umask 077 && cp -r /var/lib/etcd/member "$copy")
fi
