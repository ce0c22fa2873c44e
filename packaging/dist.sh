#!/usr/bin/env bash
# Fills dist/ for `make dist`, which sets VERSION, LDFLAGS, NFPM and PLATFORMS.
set -euo pipefail
cd "$(dirname "$0")/.."
root=$PWD
umask 022
# The same commit gives the same files.
SOURCE_DATE_EPOCH=$(git log -1 --format=%ct)
export SOURCE_DATE_EPOCH

rm -rf dist
common=dist/common
mkdir -p $common
cp -r LICENSE README.md docs internal/cli/completion $common
go run -buildvcs=false ./packaging/manpage "$VERSION" | gzip -9n >$common/spray.1.gz

for platform in $PLATFORMS; do
	name=spray_${VERSION#v}_${platform/\//_}
	echo "building $name"
	cp -r $common "dist/$name"
	(
		export GOOS=${platform%/*} GOARCH=${platform#*/}
		go build -buildvcs=false -trimpath -ldflags "$LDFLAGS" -o "dist/$name/spray" ./cmd/spray
		cd "dist/$name"
		if [[ $GOOS == linux ]]; then
			for format in deb rpm; do "$NFPM" package --config "$root/packaging/nfpm.yaml" --packager $format --target .. >/dev/null; done
		fi
	)
	tar -C dist --sort=name --owner=0 --group=0 --numeric-owner --mtime="@$SOURCE_DATE_EPOCH" -cf - "$name" | gzip -n >"dist/$name.tar.gz"
	rm -r "dist/$name"
done
rm -r $common
cd dist
sha256sum spray* | tee SHA256SUMS
