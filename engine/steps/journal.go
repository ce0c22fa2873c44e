package steps

import (
	"regexp"
	"slices"
	"strings"
)

var (
	died      = regexp.MustCompile(`\.service: [Mm]ain process exited, code=`)
	stackDump = regexp.MustCompile(`^goroutine \d+ .*\[`)
	// chatter is klog's level for information, and etcd's and containerd's.
	chatter = regexp.MustCompile(`^I\d{4} |^Flag --|^\{"level":"info"| level=info `)
)

// lastWords picks from a unit's journal the lines that say why it died, if it has since it was last
// told to stop. By then the next start may have buried them. It returns nil for a unit that has not.
func lastWords(lines []string) []string {
	end := len(lines) - 1
	for ; end >= 0 && !died.MatchString(lines[end]); end-- {
		if strings.HasPrefix(lines[end], "Stopping ") {
			return nil
		}
	}
	if end < 0 {
		return nil
	}
	start := end
	for start > 0 && !strings.HasPrefix(lines[start-1], "Started ") && !strings.HasPrefix(lines[start-1], "Starting ") {
		start--
	}
	said := slices.Clone(lines[start:end])
	if i := slices.IndexFunc(said, stackDump.MatchString); i >= 0 {
		said = said[:i]
	}
	said = slices.DeleteFunc(said, func(line string) bool { return line == "" || chatter.MatchString(line) })
	return append(said[max(0, len(said)-6):], lines[end])
}

// latest returns the last complaints of a unit that still runs, and its very last lines, which say how far it has come.
func latest(lines []string) []string {
	split := max(0, len(lines)-3)
	earlier := slices.DeleteFunc(slices.Clone(lines[max(0, split-200):split]), chatter.MatchString)
	return append(earlier[max(0, len(earlier)-9):], lines[split:]...)
}
