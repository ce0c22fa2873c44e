# Approves a kubelet's request for a serving certificate if, but for its key, it is byte for byte one that spray has allowed that node.
set -euf
export HOME=/run/spray-kubectl # for kubectl's cache

api() { "$kubectl" --kubeconfig "$kubeconfig" --server "https://$server" --request-timeout 20s "$@" </dev/null; }

# keyless REQUEST prints it in hexadecimal, without its outer header and its key.
keyless() (
	body=$(printf %s "$1" | base64 -d | sed '/^-----/d' | base64 -d | base64 -w 64)
	# In any other form, the signer might read something else in it than this script does.
	[ "$(printf '%s\n' '-----BEGIN CERTIFICATE REQUEST-----' "$body" '-----END CERTIFICATE REQUEST-----' | base64 -w 0)" = "$1" ] || exit 0
	printf %s "$body" | base64 -d | od -An -v -tx1 | tr -d ' \n' | sed -E 's/^30(81..|82....)//; s/(03420004).{128}/\1/'
)

# The API vouches for the user. Hexadecimal keeps a name, which the requester chooses, from adding lines or fields.
list() {
	api get certificatesigningrequests --output 'go-template={{range .items}}{{if not .status.conditions -}}
{{if eq (or .spec.signerName "kubernetes.io/kubelet-serving") "kubernetes.io/kubelet-serving" -}}
{{printf "%x %x %s\n" .metadata.name .spec.username .spec.request}}{{end}}{{end}}{{end}}'
}
if ! pending=$(list); then
	# An API server that restarts is no fault of this service's.
	api get --raw /readyz >/dev/null || exit 0
	pending=$(list)
fi

# text HEX prints it if it is a plain name.
text() (
	printf %s "$1" | grep -Eqx '(2[de]|3[0-9a]|6[1-9a-f]|7[0-9a])+' || exit 0
	for byte in $(printf %s "$1" | sed 's/../& /g'); do printf %b "\\0$(printf %o "0x$byte")"; done
)

status=0
while read -r name user request; do
	name=$(text "$name") user=$(text "$user")
	case "$name $user" in "csr-"*" system:node:"?*) ;; *) continue ;; esac
	allowed=$(api get configmap --namespace kube-system --ignore-not-found "$prefix${user#system:node:}" --output 'jsonpath={.data.requests}') || { status=1; continue; }
	asked=$(keyless "$request" 2>/dev/null) || asked=
	for one in $allowed; do
		case $asked in "$one"*)
			api certificate approve "$name" || status=1
			continue 2
			;;
		esac
	done
	echo "$name stays pending: $user asks for other names than the inventory gives it"
done <<END
$pending
END
exit $status
