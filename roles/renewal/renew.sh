# Renews this control plane's certificates, and restarts its three pods while no other control plane does.
export HOME=/run/spray-kubectl # for kubectl's cache

turn=v1.spray/renewing
# A turn outlasts the wait for one, so that a host that has failed stops the others.
longest_wait=$((patience * 12))
longest_turn=$((patience * 16))
have_turn=

# within SECONDS COMMAND... repeats the command until it succeeds.
within() (
	deadline=$(($(date +%s) + $1))
	shift
	until "$@"; do
		[ "$(date +%s)" -lt "$deadline" ] || exit 1
		sleep 1
	done
)

at() (
	address=$1
	shift
	"$bin/kubectl" --kubeconfig "$config/admin.conf" --server "https://$address" --request-timeout 10s "$@"
)
api() { at "127.0.0.1:$port" "$@"; }

# ready ADDRESS asks an API server. One before 1.16 has no /readyz.
ready() (
	answer=$(at "$1:$port" get --raw /readyz 2>&1) && exit
	case $answer in *"(NotFound)"*) at "$1:$port" get --raw /healthz >/dev/null 2>&1 ;; *) exit 1 ;; esac
)

# spared says whether another API server is ready, or there is none.
spared() (
	others=
	for role in control-plane master; do
		others="$others $(api get nodes --selector "node-role.kubernetes.io/$role" --field-selector "metadata.name!=$node" \
			--output 'jsonpath={.items[*].status.addresses[?(@.type=="InternalIP")].address}')" || exit 1
	done
	set -- $others
	[ $# -gt 0 ] || exit 0
	for address; do
		case $address in *:*) address="[$address]" ;; esac
		! ready "$address" || exit 0
	done
	exit 1
)

# claim writes "NODE UNTIL" on the namespace, unless that has changed since it was read.
claim() (
	state=$(api get namespace kube-system --output 'jsonpath={.metadata.resourceVersion} {.metadata.annotations.v1\.spray/renewing}') || exit 1
	set -- $state
	now=$(date +%s)
	[ $# -lt 3 ] || [ "$2" = "$node" ] || [ "$3" -lt "$now" ] || exit 1
	spared && api annotate namespace kube-system --overwrite --resource-version "$1" "$turn=$node $((now + longest_turn))" >/dev/null
)

take_turn() {
	echo "waiting for the turn of $node, and for another API server"
	within "$longest_wait" claim ||
		fail "no other API server is ready, or another control plane has failed to renew; see the annotation $turn of the namespace kube-system"
	have_turn=1
}

end_turn() { [ -z "$have_turn" ] || within 60 api annotate namespace kube-system "$turn-" >/dev/null || :; }

# each_file COMMAND passes it each file that is renewed, and the name under which its old content is kept.
each_file() {
	for file in "$certs"/apiserver.crt "$certs"/apiserver.key "$certs"/apiserver-kubelet-client.crt "$certs"/apiserver-kubelet-client.key \
		"$certs"/front-proxy-client.crt "$certs"/front-proxy-client.key "$config"/admin.conf "$config"/super-admin.conf \
		/etc/kubernetes/controller-manager.conf /etc/kubernetes/scheduler.conf; do
		"$1" "$file" "${file%/*}/.${file##*/}.spray-old" || return
	done
}
keep() { [ ! -e "$1" ] || { cp -p "$1" "$2" && sync "$2"; }; }
flush() { [ ! -e "$1" ] || sync "$1"; }
put_back() { [ ! -e "$2" ] || mv -f "$2" "$1"; }
forget() { rm -f "$2"; }

renew() (
	alpha=
	"$bin/kubeadm" certs renew --help >/dev/null 2>&1 || alpha=alpha
	for name in apiserver apiserver-kubelet-client front-proxy-client admin.conf super-admin.conf controller-manager.conf scheduler.conf; do
		link=
		case $name in *admin.conf)
			[ -e "$config/$name" ] || continue
			# kubeadm has this directory built in.
			[ -e "/etc/kubernetes/$name" ] || { link=/etc/kubernetes/$name; ln -sf "$config/$name" "$link"; }
			;;
		esac
		status=0
		"$bin/kubeadm" $alpha certs renew "$name" --config "$config/kubeadm-config.yaml" || status=1
		[ -z "$link" ] || rm -f "$link"
		[ "$status" = 0 ] || exit 1
	done
	each_file flush
)

# processes POD lists those whose container has the marker of the pod's manifest.
processes() (
	marker=$(grep -o "$markers" "$manifests/$1.yaml") || exit 0
	for p in /proc/[0-9]*; do [ ! -d "$p/root$marker" ] || echo "${p#/proc/}"; done
)
ended() { for p; do [ ! -d "/proc/$p/root/." ] || return 1; done; }
runs() { [ -n "$(processes "$1")" ] && healthy "$1"; }
healthy() {
	case $1 in
	kube-apiserver) ready 127.0.0.1 ;;
	kube-controller-manager) at 127.0.0.1:10257 --insecure-skip-tls-verify get --raw /healthz >/dev/null 2>&1 ;;
	kube-scheduler) at 127.0.0.1:10259 --insecure-skip-tls-verify get --raw /healthz >/dev/null 2>&1 ;;
	esac
}

# restart POD leaves it to the kubelet to start the container again.
restart() (
	echo "restarting $1"
	old=$(processes "$1")
	[ -z "$old" ] || kill $old || :
	within 70 ended $old || kill -s KILL $old || :
	within 10 ended $old && within "$patience" runs "$1"
)

# reload POD FILE... also leaves a receipt, by which spray knows that the pod has loaded the files.
reload() {
	pod=$1
	shift
	if ! restart "$pod"; then
		each_file put_back
		for name in $restarted $pod; do restart "$name" || echo "$name is still down" >&2; done
		fail "$pod did not come up on the new certificates, so the old ones are back; see /var/log/pods, and run: spray certs renew"
	fi
	restarted="$restarted $pod"
	mkdir -p "$receipts"
	sha256sum "$manifests/$pod.yaml" "$@" >"$receipts/.$pod"
	mv -f "$receipts/.$pod" "$receipts/$pod"
}

# lasts FILE passes for a key, and for a certificate that is not due.
lasts() { case $1 in *.key) ;; *) ! due "$1" "$margin" ;; esac }

if [ -z "$always" ] && each_file lasts && ! due "$etcd_client" "$etcd_margin"; then
	echo "no certificate of the control plane is due"
	exit 0
fi
lock_host
renew_for_etcd "$etcd_client" "$etcd_client_key"

pods="kube-apiserver kube-controller-manager kube-scheduler"
for pod in $pods; do
	grep -q "$markers" "$manifests/$pod.yaml" || fail "spray has not written $manifests/$pod.yaml; run: spray cluster"
done

if ready 127.0.0.1; then take_turn; fi
if ! each_file keep; then
	each_file forget
	end_turn
	fail "the old certificates could not be kept aside, so nothing was renewed"
fi
if ! renew; then
	each_file put_back
	end_turn
	fail "kubeadm could not renew the certificates, so the old ones are back"
fi
# Perhaps only admin.conf had expired. An API server that is really down needs no turn.
if [ -z "$have_turn" ] && within 60 ready 127.0.0.1; then take_turn; fi

restarted=
reload kube-apiserver "$certs"/apiserver.crt "$certs"/apiserver-kubelet-client.crt "$certs"/front-proxy-client.crt
reload kube-controller-manager /etc/kubernetes/controller-manager.conf
reload kube-scheduler /etc/kubernetes/scheduler.conf

# Root's own kubeconfig is kept up only while it is a copy.
own=/root/.kube/config
if [ -f "$own" ] && [ ! -L "$own" ] && [ "$(sha256sum <"$own")" = "$(sha256sum <"$config/.admin.conf.spray-old")" ]; then
	cp "$config/admin.conf" "$own.new"
	mv -f "$own.new" "$own"
fi
each_file forget
end_turn
echo "the certificates of $node are renewed"
