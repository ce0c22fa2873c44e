package inventory

import (
	"strings"

	"github.com/spray/spray/internal/localfile"
	"github.com/spray/spray/inventory/internal/py"
)

func (inv *Inventory) readExtraVars(arg string) error {
	switch arg = strings.TrimSpace(arg); {
	case arg == "":
		return nil
	case arg == "@":
		return commandLine.errorf("@ needs a file name right after it")
	case arg[0] == '@':
		return inv.readVarFile(inv.extra, localfile.ExpandHome(arg[1:]))
	case arg[0] == '{' || arg[0] == '[':
		return inv.readVarDocument(inv.extra, document{file: commandLine.File, text: arg})
	case arg[0] == '/' || arg[0] == '.':
		return commandLine.errorf("to read variables from a file, write -e @%s", arg)
	}
	words, err := splitAssignments(arg)
	if err != nil {
		return err
	}
	previous := ""
	for _, word := range words {
		name, value, ok := strings.Cut(py.Unescape(word), "=")
		switch {
		case ok && name != "":
		case previous != "":
			// The stray word is not shown: it may be the rest of a password.
			return commandLine.errorf(`what follows %[1]s is not name=value; quote a value that has spaces: -e "%[1]s='a b'"`, previous)
		default:
			return commandLine.errorf("%q is not name=value; -e takes name=value pairs with no space around =, JSON, or @file", word)
		}
		if err := checkInvisible(name, commandLine); err != nil {
			return err
		}
		inv.extra.set(newVariable(name, unquote(strings.TrimSpace(value)), "", commandLine))
		previous = name
	}
	return nil
}

// splitAssignments splits at white space outside quotes and templates, and keeps the quotes.
func splitAssignments(s string) ([]string, error) {
	var words []string
	var quote byte
	start, depth := 0, 0
	for i := 0; i < len(s); i++ {
		c, pair := s[i], s[i:min(i+2, len(s))]
		switch {
		case (c == '"' || c == '\'') && (i == 0 || s[i-1] != '\\') && (quote == 0 || quote == c):
			quote ^= c
		case quote != 0:
		case pair == "{{" || pair == "{%" || pair == "{#":
			depth++
			i++
		case depth > 0 && (pair == "}}" || pair == "%}" || pair == "#}"):
			depth--
			i++
		case depth == 0 && (c == ' ' || c == '\n' || c == '\t'):
			if word := s[start:i]; word != "" && word != `\` {
				words = append(words, word)
			}
			start = i + 1
		}
	}
	if quote != 0 || depth > 0 {
		return nil, commandLine.errorf("a quote or a template is not closed")
	}
	return append(words, s[start:]), nil
}

func unquote(s string) string {
	if n := len(s); n > 1 && s[0] == s[n-1] && (s[0] == '"' || s[0] == '\'') && s[n-2] != '\\' {
		return s[1 : n-1]
	}
	return s
}
