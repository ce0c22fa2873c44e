# Uploads the encrypted backup $1 to the cluster's subfolder $2, and deletes this host's oldest there.
# It signs its own requests, since curl does that rightly only from 7.87 on. No secret is on a command line.
set -e
answer=$(mktemp)
trap 'rm -f "$answer"' EXIT

sha() { sha256sum | cut -c 1-64; }

# bytes HEX MASK prints the bytes of HEX, each XORed with MASK.
bytes() {
	rest=$1 escaped=
	while [ -n "$rest" ]; do
		b=$((0x${rest%"${rest#??}"} ^ $2)) rest=${rest#??}
		escaped="$escaped\\$((b / 64))$((b / 8 % 8))$((b % 8))"
	done
	printf "$escaped"
}

# hmac KEY TEXT prints the HMAC-SHA256 of TEXT. KEY and the result are in hex.
hmac() {
	key=$1
	[ ${#key} -le 128 ] || key=$(bytes "$key" 0 | sha)
	while [ ${#key} -lt 128 ]; do key=${key}00; done
	inner=$({ bytes "$key" 54; printf %s "$2"; } | sha)
	{ bytes "$key" 92; bytes "$inner" 0; } | sha
}

# request METHOD PATH QUERY [FILE] leaves the server's answer in a file. QUERY is sorted and encoded.
request() {
	now=$(date -u +%Y%m%dT%H%M%SZ) sum=$(sha <"${4:-/dev/null}") signed='host;x-amz-content-sha256;x-amz-date'
	scope=${now%T*}/$region/s3/aws4_request
	asked=$(printf '%s\n%s\n%s\nhost:%s\nx-amz-content-sha256:%s\nx-amz-date:%s\n\n%s\n%s' "$1" "$2" "$3" "$server" "$sum" "$now" "$signed" "$sum" | sha)
	signature=$(printf AWS4%s "$secret" | od -An -v -tx1 | tr -d ' \n')
	for part in "${now%T*}" "$region" s3 aws4_request "$(printf 'AWS4-HMAC-SHA256\n%s\n%s\n%s' "$now" "$scope" "$asked")"; do
		signature=$(hmac "$signature" "$part")
	done
	printf '%s\n' "Host: $server" "x-amz-content-sha256: $sum" "x-amz-date: $now" \
		"Authorization: AWS4-HMAC-SHA256 Credential=$access/$scope, SignedHeaders=$signed, Signature=$signature" | sed 's/.*/header = "&"/' |
		curl -q --config - --globoff --silent --show-error --connect-timeout 15 --speed-limit 1024 --speed-time 60 --retry 3 ${ca:+--cacert "$ca"} \
			--request "$1" ${4:+--upload-file "$4"} --write-out '\n%{http_code}\n' "$endpoint$2${3:+?$3}" 2>&1 | cat >"$answer"
	status=$(tail -n 1 "$answer")
	case $status in 2??) return ;; esac
	why=$(sed -n 's/.*<Code>\([^<]*\)<.*/\1/p; /^curl: /p' "$answer" | tail -n 1)
	echo "$1 $endpoint$2 failed: ${why:-HTTP status $status}" >&2
	exit 1
}

[ "$(head -c 19 "$1")" = age-encryption.org/ ] || { echo "$1 is not encrypted, so the upload failed" >&2; exit 1; }
own=$folder$2/${1##*/} prefix=$folder$2/spray-etcd-$host-
request PUT "/$bucket/$own" '' "$1"
echo "uploaded s3://$bucket/$own"
[ "$kept" -gt 0 ] || exit 0

# The listing begins with the oldest, and may lack the newest: then fewer are deleted. The new one stays even if the clock has gone back.
request GET "/$bucket" "list-type=2&prefix=$(printf %s "$prefix" | sed 's,/,%2F,g')"
for old in $(tr '<' '\n' <"$answer" | sed -n 's/^Key>//p' | while read -r name; do
	case $name in "$prefix"[0-9]???????T??????Z.tar.gz.age) [ "$name" = "$own" ] || echo "$name" ;; esac
done | sort -r | tail -n +"$kept"); do
	request DELETE "/$bucket/$old" ''
done
