# A lab's host lacks some capabilities and cannot lower an OOM score. Docker has no setting for
# either, so its containers start through a runc that asks for neither.
lacking=$(setpriv --list-caps | grep -vxF "$(setpriv --dump | sed -n 's/^Capability bounding set: //p' | tr , '\n')" |
	tr a-z A-Z | paste -sd '|')
put 755 /usr/lib/lab/runc <<END
#!/bin/sh
previous=
for argument; do
	if [ "\$previous" = --bundle ]; then
		read -r score </proc/self/oom_score_adj
		sed -Ei -e 's/"CAP_($lacking)"/"CAP_CHOWN"/g' -e 's/("oomScoreAdj":)-?[0-9]+/\1'"\$score/" "\$argument/config.json"
	fi
	previous=\$argument
done
exec /usr/sbin/runc "\$@"
END
put 644 /etc/docker/daemon.json <<END
{"default-runtime": "lab", "runtimes": {"lab": {"path": "/usr/lib/lab/runc"}}}
END
put 644 /etc/systemd/system/docker.service.d/docker-options.conf <<END
[Service]
Environment="DOCKER_OPTS=--iptables=false --data-root=/var/lib/docker --log-opt max-size=50m --log-opt max-file=5 \\
--insecure-registry=$BRIDGE/32 --registry-mirror=$registry \\
--dns $dns --dns $BRIDGE --dns-search default.svc.cluster.local --dns-search svc.cluster.local --dns-opt ndots:2"
END
apt-get -qq install --no-install-recommends docker.io >/dev/null
systemctl -q enable --now docker
