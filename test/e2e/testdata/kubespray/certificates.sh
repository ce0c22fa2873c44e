# Every host has been given all of etcd's certificates. One that is no member keeps only its own as a client.
chown etcd $certs ${certs%/*}
chmod 700 $certs ${certs%/*}
chmod 600 $certs/*-key.pem
if [ -z "$MEMBER" ]; then
	find $certs -type f ! -name ca.pem ! -name "node-$HOST.pem" ! -name "node-$HOST-key.pem" -delete
elif [ "$MEMBER" = etcd1 ]; then
	placeholder 640 ${certs%/*}/openssl.conf
	placeholder 700 $bin/etcd-scripts/make-ssl-etcd.sh
	chmod 700 $bin/etcd-scripts
else
	chown etcd $certs/*
	chmod 640 $certs/*
fi
put 640 /usr/local/share/ca-certificates/etcd-ca.crt <$certs/ca.pem
if [ -z "$OLD" ]; then update-ca-certificates >/dev/null; fi
