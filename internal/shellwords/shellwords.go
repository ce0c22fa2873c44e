// Package shellwords splits text into words, with a POSIX shell's quoting and none of its expansions.
package shellwords

import (
	"errors"
	"fmt"
	"strings"
)

// Split takes a # as any other character.
func Split(s string) ([]string, error) { return split(s, dialect{escaped: `"\`}) }

// BeforeComment ends at a word that starts with #.
func BeforeComment(s string) ([]string, error) {
	return split(s, dialect{escaped: `"\`, comments: true})
}

// Assignments splits an environment file of systemd's.
func Assignments(s string) ([]string, error) { return split(s, dialect{escaped: "\"\\$`"}) }

// UnitWords splits a variable as systemd does for a command line, where a backslash counts within any quotes.
func UnitWords(s string) ([]string, error) { return split(s, dialect{alwaysEscapes: true}) }

type dialect struct {
	// escaped has the characters before which a backslash within double quotes is dropped.
	escaped                 string
	alwaysEscapes, comments bool
}

func split(s string, d dialect) ([]string, error) {
	var (
		words  []string
		word   []byte
		inWord bool
		quote  byte
	)
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case quote != 0 && c == quote:
			quote = 0
		case c == '\\' && (quote != '\'' || d.alwaysEscapes):
			if i++; i == len(s) {
				return nil, errors.New("a backslash is the last character; remove or double it")
			}
			if quote == '"' && !d.alwaysEscapes && strings.IndexByte(d.escaped, s[i]) < 0 {
				word = append(word, c)
			}
			word, inWord = append(word, s[i]), true
		case quote != 0:
			word = append(word, c)
		case c == '"' || c == '\'':
			quote, inWord = c, true
		case strings.IndexByte(" \t\r\n", c) >= 0:
			if inWord {
				words, word, inWord = append(words, string(word)), nil, false
			}
		case c == '#' && d.comments && !inWord:
			return words, nil
		default:
			word, inWord = append(word, c), true
		}
	}
	if quote != 0 {
		return nil, fmt.Errorf("an opening %c has no closing one", quote)
	}
	if inWord {
		words = append(words, string(word))
	}
	return words, nil
}
