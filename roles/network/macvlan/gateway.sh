# A host cannot reach the macvlan interfaces on its own link, so it gets one too, and is its pods' gateway there.
set -e
if ip -o link show dev mac0 2>/dev/null | grep -qvF 'mac0@{{.Parent}}:'; then ip link delete mac0; fi
[ -e /sys/class/net/mac0 ] || ip link add mac0 link {{.Parent}} type macvlan mode bridge
echo 1 >/proc/sys/net/ipv4/conf/mac0/arp_ignore
echo 0 >/proc/sys/net/ipv4/conf/mac0/send_redirects
ip -o -4 address show dev mac0 | grep -qF ' {{.Gateway}}/' || ip -4 address flush dev mac0
ip address replace {{.Gateway}}/{{.Pods.Bits}} dev mac0
ip link set mac0 up

iptables -w -t nat -F SPRAY-MACVLAN 2>/dev/null || iptables -w -t nat -N SPRAY-MACVLAN
iptables -w -t nat -A SPRAY-MACVLAN -d {{.Pods}} -j RETURN
iptables -w -t nat -A SPRAY-MACVLAN -d {{.Masqueraded}} -j MASQUERADE
iptables -w -t nat -C POSTROUTING -s {{.Pods}} -j SPRAY-MACVLAN 2>/dev/null || iptables -w -t nat -A POSTROUTING -s {{.Pods}} -j SPRAY-MACVLAN
