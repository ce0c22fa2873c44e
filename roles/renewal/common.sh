set -eu
umask 077

fail() { echo "$*" >&2; exit 1; }

# lock_host waits until no run of spray has the host.
lock_host() {
	[ -z "${locked-}" ] || return 0
	exec 9>>"$lock"
	flock -w 21600 9 || fail "a run of spray has held this host for six hours"
	printf '%s\n%s\n' "k8s-certs-renew.service, since $(date -u +%FT%TZ)" "$$ timer" >"$lock"
	locked=1
}

# due FILE SECONDS says whether the certificate in a file or a kubeconfig ends within that time.
due() {
	[ -e "$1" ] || return 1
	case $1 in
	*.conf) sed -n 's/^ *client-certificate-data: *//p' "$1" | head -n 1 | base64 -d ;;
	*) cat "$1" ;;
	esac | { ! openssl x509 -noout -checkend "$2" >/dev/null 2>&1; }
}

# sign_again CERT KEY has etcd's CA issue the certificate anew, for ten years. It keeps the key, so that one rename does it all.
sign_again() (
	new=${1%/*}/.${1##*/}.spray-new
	trap 'rm -f "$new" "$new.ext"' EXIT
	names=$(openssl x509 -in "$1" -noout -text | sed -n '/Subject Alternative Name/{n;s/ Address:/:/g;s/ //g;p;}')
	printf '%s\n' basicConstraints=critical,CA:FALSE keyUsage=critical,digitalSignature,keyEncipherment \
		"extendedKeyUsage=clientAuth${names:+,serverAuth}" "${names:+subjectAltName=$names}" >"$new.ext" &&
		openssl x509 -x509toreq -in "$1" -signkey "$2" | openssl x509 -req -CA "$etcd_ca" -CAkey "$etcd_ca_key" \
			-set_serial "0x$(openssl rand -hex 16)" -days 3650 -sha256 -extfile "$new.ext" -out "$new" &&
		openssl verify -CAfile "$etcd_ca" "$new" >/dev/null &&
		chown --reference "$1" "$new" && chmod --reference "$1" "$new" && sync "$new" && mv -f "$new" "$1"
)

# renew_for_etcd CERT KEY renews it if it is due. etcd and its clients read their files at each handshake, so nothing restarts.
renew_for_etcd() {
	due "$1" "$etcd_margin" || return 0
	lock_host
	sign_again "$1" "$2" || fail "$1 could not be renewed, and is as it was; run: spray certs renew"
	echo "renewed $1"
}
