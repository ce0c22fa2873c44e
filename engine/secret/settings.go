package secret

import (
	"errors"
	"fmt"
	"io"
	"path"
	"regexp"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"gopkg.in/yaml.v3"
)

// setting is one value of a file, under the last part of its name.
type setting struct {
	name, value string
	// line is set where the format is not known, so that the name is a guess.
	line string
}

// settingsOf reads a file by its extension. Any other, and one that is damaged, is read line by line.
func settingsOf(file, content string) []setting {
	switch path.Ext(file) {
	case ".yaml", ".yml", ".json", ".conf":
		if all, ok := fromYAML(content); ok {
			return all
		}
	case ".toml":
		var tables map[string]any
		if toml.Unmarshal([]byte(content), &tables) == nil {
			return fromTree("", tables)
		}
	case ".env":
		return fromEnvironment(content)
	}
	return fromLines(content)
}

func fromYAML(content string) (all []setting, ok bool) {
	for decoder := yaml.NewDecoder(strings.NewReader(content)); ; {
		var document map[string]any
		if err := decoder.Decode(&document); err != nil {
			return all, errors.Is(err, io.EOF)
		}
		all = append(all, fromTree("", document)...)
	}
}

var flag = regexp.MustCompile(`(?s)^--?([A-Za-z][\w.-]*)(?:[= ](.*))?$`)

// fromTree reads decoded YAML or TOML.
func fromTree(name string, tree any) (all []setting) {
	switch tree := tree.(type) {
	case nil:
	case map[string]any:
		for key, value := range tree {
			if label, isPair := tree["name"].(string); isPair && key == "value" {
				key = label
			}
			if strings.Contains(key, "://") {
				all = append(all, setting{value: key})
			}
			all = append(all, fromTree(key, value)...)
		}
	case []any:
		for _, item := range tree {
			all = append(all, fromTree(name, item)...)
		}
	case string:
		if parts := flag.FindStringSubmatch(tree); parts != nil && !secretName.MatchString(name) {
			return []setting{{name: parts[1], value: parts[2]}}
		}
		if strings.Contains(strings.TrimSpace(tree), "\n") && !secretName.MatchString(name) { // a file in a ConfigMap
			return settingsOf(name, tree)
		}
		return []setting{{name: name, value: tree}}
	default:
		return []setting{{name: name, value: fmt.Sprint(tree)}}
	}
	return all
}

var (
	variable  = regexp.MustCompile(`(?m)^[ \t]*(?:export )?(\w+)=(?:"((?s:[^"\\]|\\.)*)"[ \t]*$|(.*))`)
	flagStart = regexp.MustCompile(`(?:^|\s)'?--([A-Za-z][\w.-]*)[= ]?`)
)

// fromEnvironment reads systemd's environment files. A variable that holds flags gives a setting for each.
func fromEnvironment(content string) (all []setting) {
	for _, v := range variable.FindAllStringSubmatch(content, -1) {
		value := strings.TrimSpace(strings.ReplaceAll(v[2]+v[3], "\\\n", " "))
		starts := flagStart.FindAllStringSubmatchIndex(value, -1)
		if starts == nil || starts[0][0] > 0 {
			all = append(all, setting{name: v[1], value: value})
			continue
		}
		for i, start := range starts {
			end := len(value)
			if i+1 < len(starts) {
				end = starts[i+1][0]
			}
			all = append(all, setting{name: value[start[2]:start[3]], value: strings.Trim(value[start[1]:end], " \n'")})
		}
	}
	return all
}

var namedLine = regexp.MustCompile(`^(?:export |- )?"?([A-Za-z][\w.-]*)"?\s*(?:=|:\s)\s*(.*)$`)

func fromLines(content string) (all []setting) {
	for line := range strings.Lines(content) {
		line = strings.TrimSpace(line)
		if parts := flag.FindStringSubmatch(line); parts != nil {
			all = append(all, setting{parts[1], parts[2], line})
		} else if parts := namedLine.FindStringSubmatch(line); parts != nil {
			all = append(all, setting{parts[1], strings.Trim(parts[2], `"',;`), line})
		} else if line != "" {
			all = append(all, setting{value: line})
		}
	}
	return all
}
