package prose

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

// word is a word with the spaces before it. A `quoted command` counts as one, so that it can be copied.
var word = regexp.MustCompile(" *(?:`[^`]*`|[^ ])+")

// Fold breaks a line at spaces to fit the columns, and indents what it moves down. It breaks no word, and
// nowhere in the first indent columns.
func Fold(line string, columns, indent int) string {
	var b strings.Builder
	at := 0
	for _, w := range word.FindAllString(line, -1) {
		if at > indent && at+utf8.RuneCountInString(w) > columns {
			w, at = strings.Repeat(" ", indent)+strings.TrimLeft(w, " "), 0
			b.WriteByte('\n')
		}
		b.WriteString(w)
		at += utf8.RuneCountInString(w)
	}
	return b.String()
}
