# A member of etcd. Its certificates are in place already.
install -d -m 700 /var/lib/etcd
name=etcd-v$ETCD-linux-$ARCH
unpack "etcd-$ETCD-linux-$ARCH.tar.gz" "github.com/etcd-io/etcd/releases/download/v$ETCD/$name.tar.gz" -C $releases
install "$releases/$name"/etcd* $bin

put 640 /etc/etcd.env <<END
# Environment file for etcd $ETCD
ETCD_DATA_DIR=/var/lib/etcd
ETCD_ADVERTISE_CLIENT_URLS=https://$IP:2379
ETCD_INITIAL_ADVERTISE_PEER_URLS=https://$IP:2380
ETCD_INITIAL_CLUSTER_STATE=new
ETCD_METRICS=basic
ETCD_LISTEN_CLIENT_URLS=https://$IP:2379,https://127.0.0.1:2379
ETCD_ELECTION_TIMEOUT=5000
ETCD_HEARTBEAT_INTERVAL=250
ETCD_INITIAL_CLUSTER_TOKEN=k8s_etcd
ETCD_LISTEN_PEER_URLS=https://$IP:2380
ETCD_NAME=$MEMBER
ETCD_PROXY=off
ETCD_INITIAL_CLUSTER=$PEERS
ETCD_AUTO_COMPACTION_RETENTION=8
$(for side in "" PEER_; do
	echo
	echo "ETCD_${side}TRUSTED_CA_FILE=$certs/ca.pem"
	echo "ETCD_${side}CERT_FILE=$certs/member-$HOST.pem"
	echo "ETCD_${side}KEY_FILE=$certs/member-$HOST-key.pem"
	echo "ETCD_${side}CLIENT_CERT_AUTH=true"
done)
END

if [ "$OLD" ]; then
	put 750 $bin/etcd <<END
#!/bin/bash
/usr/bin/docker run --name=$MEMBER --net=host --restart=on-failure:5 --memory=512M \\
  --env-file=/etc/etcd.env -v $certs:$certs:ro -v /var/lib/etcd:/var/lib/etcd:rw \\
  quay.io/coreos/etcd:v$ETCD /usr/local/bin/etcd "\$@"
END
	put 644 /etc/systemd/system/etcd.service <<END
[Unit]
Description=etcd in Docker
Wants=docker.socket
After=docker.service

[Service]
User=root
PermissionsStartOnly=true
EnvironmentFile=-/etc/etcd.env
ExecStartPre=-/usr/bin/docker rm -f $MEMBER
ExecStart=$bin/etcd
ExecStop=/usr/bin/docker stop $MEMBER
Restart=always
RestartSec=15s

[Install]
WantedBy=multi-user.target
END
else
	cat >>/etc/etcd.env <<END

ETCD_SNAPSHOT_COUNT=100000
ETCD_QUOTA_BACKEND_BYTES=2147483648
ETCD_MAX_REQUEST_BYTES=1572864
ETCD_LOG_LEVEL=info
ETCD_MAX_SNAPSHOTS=5
ETCD_MAX_WALS=5
ETCD_ENABLE_V2=true
ETCD_EXPERIMENTAL_INITIAL_CORRUPT_CHECK=True
ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL=5s

ETCDCTL_ENDPOINTS=https://127.0.0.1:2379
ETCDCTL_CACERT=$certs/ca.pem
ETCDCTL_KEY=$certs/admin-$HOST-key.pem
ETCDCTL_CERT=$certs/admin-$HOST.pem
END
	put 755 $bin/etcdctl.sh <<END
#!/bin/bash
etcdctl --cacert $certs/ca.pem --cert $certs/admin-$HOST.pem --key $certs/admin-$HOST-key.pem "\$@"
END
	put 644 /etc/systemd/system/etcd.service <<END
[Unit]
Description=etcd
After=network.target

[Service]
Type=notify
User=root
EnvironmentFile=/etc/etcd.env
ExecStart=$bin/etcd
NotifyAccess=all
Restart=always
RestartSec=10s
LimitNOFILE=40000

[Install]
WantedBy=multi-user.target
END
fi
systemctl -q enable --now --no-block etcd
