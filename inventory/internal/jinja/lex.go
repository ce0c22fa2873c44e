package jinja

import (
	"regexp"
	"strings"
	"unicode"

	"github.com/spray/spray/inventory/internal/py"
)

type tokenKind int

const (
	tokenEOF tokenKind = iota
	tokenText
	tokenPrint // {{
	tokenBlock // {%
	tokenEnd   // }} or %}
	tokenName
	tokenValue
	tokenOperator
)

type token struct {
	kind  tokenKind
	text  string
	value any
}

var (
	tagStart = regexp.MustCompile(`\{[{%#][-+]?`)
	rawStart = regexp.MustCompile(`^\s*raw\s*(?:-%\}\s*|%\})`)
	rawEnd   = regexp.MustCompile(`\{%([-+]?)\s*endraw\s*(?:\+%\}|-%\}\s*|%\}\n?)`)
	word     = regexp.MustCompile(`^[\pL_][\pL\pN_]*`)
	index    = regexp.MustCompile(`^\d+`)
	numeral  = regexp.MustCompile(`^(?:0[xX][0-9a-fA-F_]+|0[oO][0-7_]+|0[bB][01_]+|\d+(?:_\d+)*(?:\.\d+(?:_\d+)*)?(?:[eE][-+]?\d+)?)`)
	quoted   = regexp.MustCompile(`^(?s:"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')`)
	operator = regexp.MustCompile(`^(?://|\*\*|[=!<>]=|[-+*/%~\[\](){}<>=.:|,])`)
)

func syntaxError(format string, args ...any) { fail("template syntax: "+format, args...) }

type lexer struct {
	rest   string
	tokens []token
}

func lex(source string) []token {
	l := lexer{rest: source}
	for {
		l.checkLength()
		at := tagStart.FindStringIndex(l.rest)
		if at == nil {
			l.text(l.rest, false)
			return append(l.tokens, token{kind: tokenEOF, text: "the end"})
		}
		tag := l.rest[at[0]:at[1]]
		l.text(l.rest[:at[0]], strings.HasSuffix(tag, "-"))
		l.rest = l.rest[at[1]:]
		switch {
		case tag[1] == '#':
			l.comment()
		case tag[1] == '{':
			l.tag(tokenPrint, "}}")
		case rawStart.MatchString(l.rest):
			l.raw()
		default:
			l.tag(tokenBlock, "%}")
		}
	}
}

func (l *lexer) checkLength() {
	if len(l.tokens) > maxTokens {
		exceed("the template has more than %d tokens", maxTokens)
	}
}

func (l *lexer) text(s string, trim bool) {
	if trim {
		s = strings.TrimRightFunc(s, unicode.IsSpace)
	}
	if s != "" {
		l.tokens = append(l.tokens, token{kind: tokenText, text: s})
	}
}

func (l *lexer) skipSpace() { l.rest = strings.TrimLeftFunc(l.rest, unicode.IsSpace) }

func (l *lexer) take(prefix string) (ok bool) {
	l.rest, ok = strings.CutPrefix(l.rest, prefix)
	return ok
}

func (l *lexer) comment() {
	body, rest, ok := strings.Cut(l.rest, "#}")
	if !ok {
		syntaxError("{# starts a comment that is not closed; mark a value that is not a template with !unsafe")
	}
	if l.rest = rest; strings.HasSuffix(body, "-") {
		l.skipSpace()
	} else if !strings.HasSuffix(body, "+") {
		l.take("\n")
	}
}

func (l *lexer) raw() {
	l.take(rawStart.FindString(l.rest))
	at := rawEnd.FindStringSubmatchIndex(l.rest)
	if at == nil {
		syntaxError("raw has no endraw")
	}
	l.text(l.rest[:at[0]], l.rest[at[2]:at[3]] == "-")
	l.rest = l.rest[at[1]:]
}

// closes consumes the end of a tag. Ansible turns trim_blocks on, so a block swallows one newline.
func (l *lexer) closes(end string) bool {
	switch {
	case l.take("-" + end):
		l.skipSpace()
	case end == "%}" && l.take("+%}"):
	case !l.take(end):
		return false
	case end == "%}":
		l.take("\n")
	}
	return true
}

func (l *lexer) tag(kind tokenKind, end string) {
	l.tokens = append(l.tokens, token{kind: kind})
	for braces := 0; ; {
		l.checkLength()
		l.skipSpace()
		if braces <= 0 && l.closes(end) {
			l.tokens = append(l.tokens, token{kind: tokenEnd, text: end})
			return
		}
		if l.rest == "" {
			syntaxError("%s is missing", end)
		}
		t := l.token(kind == tokenBlock)
		l.rest = l.rest[len(t.text):]
		l.tokens = append(l.tokens, t)
		switch t.text {
		case "{":
			braces++
		case "}":
			braces--
		}
	}
}

// token reads one token. Ansible keeps backslashes in the strings of {{ }}, but not in those of {% %}.
func (l *lexer) token(escapes bool) token {
	if s := word.FindString(l.rest); s != "" {
		return token{kind: tokenName, text: s}
	}
	number := numeral
	if l.tokens[len(l.tokens)-1].text == "." {
		number = index // a.0.1 is two subscripts
	}
	if s := number.FindString(l.rest); s != "" {
		v, ok := py.Literal(s, false)
		if !ok {
			syntaxError("%s is not a valid number", s)
		}
		return token{kind: tokenValue, text: s, value: v}
	}
	if s := quoted.FindString(l.rest); s != "" {
		v := s[1 : len(s)-1]
		if escapes {
			v = py.Unescape(v)
		}
		return token{kind: tokenValue, text: s, value: v}
	}
	s := operator.FindString(l.rest)
	if l.rest[0] == '"' || l.rest[0] == '\'' {
		syntaxError("a quote is not closed")
	} else if s == "" {
		syntaxError("unexpected character %.1q", l.rest)
	}
	return token{kind: tokenOperator, text: s}
}
