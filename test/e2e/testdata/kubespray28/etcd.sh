# A member of etcd in Docker. Its certificates are in place already.
install -d -m 700 /var/lib/etcd
{
	cat <<END
ETCD_DATA_DIR=/var/lib/etcd
ETCD_NAME=$MEMBER
ETCD_ADVERTISE_CLIENT_URLS=https://$IP:2379
ETCD_LISTEN_CLIENT_URLS=https://$IP:2379,https://127.0.0.1:2379
ETCD_INITIAL_ADVERTISE_PEER_URLS=https://$IP:2380
ETCD_LISTEN_PEER_URLS=https://$IP:2380
ETCD_INITIAL_CLUSTER=$PEERS
ETCD_INITIAL_CLUSTER_STATE=new
ETCD_INITIAL_CLUSTER_TOKEN=k8s_etcd
ETCD_METRICS=basic
ETCD_ELECTION_TIMEOUT=5000
ETCD_HEARTBEAT_INTERVAL=250
ETCD_PROXY=off
ETCD_AUTO_COMPACTION_RETENTION=8
ETCD_SNAPSHOT_COUNT=10000
END
	for side in "" PEER_; do
		echo "ETCD_${side}TRUSTED_CA_FILE=$certs/ca.pem"
		echo "ETCD_${side}CERT_FILE=$certs/member-$HOST.pem"
		echo "ETCD_${side}KEY_FILE=$certs/member-$HOST-key.pem"
		echo "ETCD_${side}CLIENT_CERT_AUTH=true"
	done
} | put 644 /etc/etcd.env

put 750 $bin/etcd <<END
#!/bin/bash
/usr/bin/docker run --name=$MEMBER --net=host --restart=on-failure:5 --memory=512M --env-file=/etc/etcd.env \\
  -v $certs:$certs:ro -v /var/lib/etcd:/var/lib/etcd:rw quay.io/coreos/etcd:v$ETCD /usr/local/bin/etcd "\$@"
END
curl -fsSL "$files/github.com/etcd-io/etcd/releases/download/v$ETCD/etcd-v$ETCD-linux-$ARCH.tar.gz" |
	tar -xzf - -C $bin --strip-components 1 --wildcards '*/etcdctl'
put 644 /etc/systemd/system/etcd.service <<END
[Unit]
Description=etcd in Docker
Wants=docker.socket
After=docker.service

[Service]
EnvironmentFile=-/etc/etcd.env
ExecStartPre=-/usr/bin/docker rm -f $MEMBER
ExecStart=$bin/etcd
ExecStop=/usr/bin/docker stop $MEMBER
Restart=always
RestartSec=15s

[Install]
WantedBy=multi-user.target
END
systemctl -q enable --now etcd
