package yamldoc

import (
	"regexp"
	"strings"

	"gopkg.in/yaml.v3"
)

// The library refuses two things that Ansible's parser takes: the escape \/, and a question
// mark inside an unquoted value between brackets, as in a URL. Both are slipped past it.
const (
	longSlash    = `\U0000002f`
	questionMark = "\ue03f" // for private use
)

var (
	escapedSlashes     = strings.NewReplacer(`\\`, `\\`, `\/`, longSlash)
	innerQuestionMarks = regexp.MustCompile(`([^\s\[{,])\?`)
)

func disguise(text string) string {
	return innerQuestionMarks.ReplaceAllString(escapedSlashes.Replace(text), "${1}"+questionMark)
}

func undisguise(n *yaml.Node) {
	n.Value = strings.ReplaceAll(n.Value, questionMark, "?")
	if n.Style&yaml.DoubleQuotedStyle == 0 {
		n.Value = strings.ReplaceAll(n.Value, longSlash, `\/`)
	}
	for _, child := range n.Content {
		undisguise(child)
	}
}
