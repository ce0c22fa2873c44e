//go:build e2e && long

package e2e

import (
	"crypto/sha256"
	"fmt"
	"runtime"
	"testing"
)

// TestAlteredDownload has the mirror serve an altered runc with a checksum file that matches it.
func TestAlteredDownload(t *testing.T) {
	// The lab's inventory has a hash for neither version. spray has one built in for the first.
	const known, unknown = "1.4.3", "1.4.99"
	const allow, refused = "download_allow_http_checksums=true", "test ! -e /usr/local/bin/runc"
	l := newLab(t, shape{name: "altered", controlPlanes: 1})
	name := "runc." + runtime.GOARCH
	directory := func(version string) string {
		return "github.com/opencontainers/runc/releases/download/v" + version + "/"
	}
	// It hands over to the lab's runc, so a cluster works with it.
	const altered = "#!/bin/sh\nexec /opt/real-runc \"$@\"\n"
	l.sh(t, "cp1", fmt.Sprintf("curl -fsSL -o /opt/real-runc http://%s:8080/%s%s; chmod 755 /opt/real-runc", bridge, directory(l.pins(t).Runc), name))
	sum := fmt.Sprintf("%x", sha256.Sum256([]byte(altered)))
	for _, version := range []string{known, unknown} {
		l.publish(t, directory(version)+name, altered)
		l.publish(t, directory(version)+"runc.sha256sum", sum+"  "+name+"\n")
	}
	l.setVars(t, "cache", "download_cache_dir: cache\n")

	l.step("the_built_in_hash_refuses_it", func(t *testing.T) {
		l.setVars(t, "runc", "runc_version: "+known+"\n")
		l.spray(t, exitFailed, "cluster").says(t, "built into spray", "runc_binary_checksum")
		l.spray(t, exitFailed, "cluster", "-e", allow).says(t, "built into spray", sum)
		l.spray(t, exitFailed, "bundle", l.file("altered.tar"), "--arch", runtime.GOARCH, "-e", allow).says(t, "built into spray")
		l.sh(t, "cp1", refused)
	})
	l.step("a_hash_over_http_is_refused", func(t *testing.T) {
		l.setVars(t, "runc", "runc_version: "+unknown+"\n")
		l.spray(t, exitFailed, "cluster").says(t, "plain HTTP", "runc_binary_checksum", "download_allow_http_checksums")
		l.sh(t, "cp1", refused)
	})
	l.step("the_variable_allows_it", func(t *testing.T) {
		l.spray(t, exitDone, "cluster", "-e", allow).says(t, "checksums came over plain HTTP")
		contains(t, "runc's hash", l.sh(t, "cp1", "sha256sum /usr/local/bin/runc"), sum)
		l.wantNodes(t, l.hosts()...)
		// What is installed is not fetched again, so it needs no hash.
		l.wantConverged(t, l.hosts())
	})
}
