package settings

import (
	"cmp"
	"slices"
	"strings"
)

// Directive is a line of a Corefile or of nginx's configuration, with the block that it opens.
type Directive struct {
	// Words holds its name and its arguments.
	Words []string
	Block []Directive
}

// Name returns the first word.
func (d Directive) Name() string { return d.Words[0] }

// ParseBlocks reads a text that has one directive a line, and blocks in braces. Comments are left out.
func ParseBlocks(content string) []Directive {
	directives, _ := parseBlock(strings.Split(content, "\n"))
	return directives
}

func parseBlock(lines []string) (block []Directive, rest []string) {
	for len(lines) > 0 {
		words := splitWords(lines[0])
		lines = lines[1:]
		switch last := len(words) - 1; {
		case last < 0:
		case words[0] == "}":
			return block, lines
		case last > 0 && words[last] == "{":
			d := Directive{Words: words[:last]}
			d.Block, lines = parseBlock(lines)
			block = append(block, d)
		default:
			block = append(block, Directive{Words: words})
		}
	}
	return block, nil
}

// splitWords splits a line at white space outside quotes, up to its comment.
func splitWords(line string) []string {
	quoted, escaped := false, false
	words := strings.FieldsFunc(line, func(r rune) bool {
		quoted = quoted != (r == '"' && !escaped)
		escaped = r == '\\' && !escaped
		return !quoted && strings.ContainsRune(" \t\r", r)
	})
	if i := slices.IndexFunc(words, func(word string) bool { return word[0] == '#' }); i >= 0 {
		return words[:i]
	}
	return words
}

// FormatBlocks undoes ParseBlocks.
func FormatBlocks(directives []Directive) string { return formatBlock(directives, "") }

func formatBlock(directives []Directive, indent string) string {
	var b strings.Builder
	for _, d := range directives {
		b.WriteString(indent + strings.Join(d.Words, " "))
		if len(d.Block) > 0 {
			b.WriteString(" {\n" + formatBlock(d.Block, indent+"    ") + indent + "}")
		}
		b.WriteString("\n")
	}
	return b.String()
}

// FromBlocks returns a setting for each directive that opens no block, named by the way to it.
// One whose name recurs in its block is told from the others by its first argument.
func FromBlocks(directives []Directive) Map {
	m, count := Map{}, map[string]int{}
	for _, d := range directives {
		count[d.Name()]++
	}
	for _, d := range directives {
		words := strings.Fields(strings.TrimSuffix(strings.Join(d.Words, " "), ";"))
		if named := min(count[d.Name()], 2, len(words)); len(d.Block) == 0 {
			m[strings.Join(words[:named], " ")] = cmp.Or(strings.Join(words[named:], " "), on)
		}
		m.Add(strings.Join(words, " ")+" > ", FromBlocks(d.Block))
	}
	return m
}

// Zones returns the zones of a Corefile's server block, each in one spelling. The root is ".".
func Zones(server Directive) (zones []string) {
	for _, word := range server.Words {
		zone := strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(strings.TrimSuffix(word, ",")), "dns://"), ":53")
		if zone != "." {
			zone = strings.TrimSuffix(zone, ".")
		}
		zones = append(zones, zone)
	}
	return zones
}

// FromCorefile reads a Corefile. It makes no difference whether zones share a block.
func FromCorefile(content string) Map {
	m := Map{}
	for _, server := range ParseBlocks(content) {
		for _, zone := range Zones(server) {
			for _, plugin := range server.Block {
				name := "zone " + zone + " " + plugin.Name()
				m[name] = cmp.Or(strings.TrimSpace(m[name]+" "+strings.Join(plugin.Words[1:], " ")), on)
				m.Add(name+" ", FromBlocks(plugin.Block))
			}
		}
	}
	return m
}
