package survey

import (
	"cmp"
	"net/url"
	"strings"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/engine/steps"
	"github.com/spray/spray/internal/release"
)

// listRunc prints a line for each runc that spray has downloaded: "runc", the record's name, and "installed" if it is the file in place.
var listRunc = engine.Sh(`
for f in %s/runc*; do
	[ -f "$f" ] && [ "$f" = "${f%%.new}" ] || continue
	{ read -r _; read -r stamp program; } < "$f" || continue
	if [ "$(stat -L --printf %s "$program" 2>/dev/null)" = "$stamp" ]; then echo "runc ${f##*/} installed"; else echo "runc ${f##*/}"; fi
done
`, steps.DownloadsDir, engine.StampFormat).Script

// downloadedRunc returns the installed version among listRunc's lines. If none is, as after a copy of the disk, it returns the newest.
func downloadedRunc(out string) release.Version {
	var installed, newest release.Version
	for line := range strings.Lines(out) {
		words := strings.Fields(line)
		if len(words) < 2 || words[0] != "runc" {
			continue
		}
		id, _ := url.PathUnescape(words[1]) // a name of another form counts as no version
		v, _ := release.ParseVersion(versionNumber.FindString(id))
		if newest = release.Newer(newest, v); len(words) > 2 {
			installed = release.Newer(installed, v)
		}
	}
	return cmp.Or(installed, newest)
}
