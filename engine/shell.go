package engine

import (
	"fmt"
	"strings"
)

// Quote makes s one word of a POSIX shell.
func Quote(s string) string {
	if s != "" && !strings.ContainsFunc(s, needsQuotes) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}

// needsQuotes reports whether r may be special to a shell. "=" is, because a first word that holds one is an assignment.
func needsQuotes(r rune) bool {
	alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !alphanumeric && !strings.ContainsRune("_-+./:@", r)
}

// QuoteAll quotes each word and joins them with spaces.
func QuoteAll(words []string) string {
	quoted := make([]string, len(words))
	for i, w := range words {
		quoted[i] = Quote(w)
	}
	return strings.Join(quoted, " ")
}

// Sh builds a Command in which each %s is the next argument, quoted, and %% is a percent sign.
// Any other % stands for itself. It panics unless there is one argument for each %s,
// because a script with a word missing must never run as root.
func Sh(format string, args ...string) Command {
	var script strings.Builder
	verbs := 0
	for i := 0; i < len(format); i++ {
		switch {
		case strings.HasPrefix(format[i:], "%s"):
			if verbs < len(args) {
				script.WriteString(Quote(args[verbs]))
			}
			verbs++
			i++
		case strings.HasPrefix(format[i:], "%%"):
			script.WriteByte('%')
			i++
		default:
			script.WriteByte(format[i])
		}
	}
	if verbs != len(args) {
		panic(fmt.Sprintf("engine.Sh: the script takes %d arguments and was given %d", verbs, len(args)))
	}
	return Command{Script: script.String()}
}

// ExitError is a script's non-zero status. It leaves out the script, which may hold secrets.
type ExitError struct {
	Status         int
	Stdout, Stderr string
}

// Error returns the end of what the script printed, which is where tools put the cause.
func (e *ExitError) Error() string {
	for _, output := range []string{e.Stderr, e.Stdout} {
		if output = strings.TrimSpace(output); output != "" {
			return tail(output)
		}
	}
	return fmt.Sprintf("exit status %d", e.Status)
}

// tail returns the last lines of text. It cuts only between lines: half a secret would get past redaction.
func tail(text string) string {
	const maxLines, maxBytes = 20, 4096
	lines := strings.Split(text, "\n")
	first := len(lines) - 1
	for size := len(lines[first]); first > 0 && len(lines)-first < maxLines; first-- {
		if size += len(lines[first-1]) + 1; size > maxBytes {
			break
		}
	}
	// The same goes for a PEM block, which is recognised by its first line.
	for i := first - 1; i >= 0 && !strings.Contains(lines[i], "-----END "); i-- {
		if strings.Contains(lines[i], "-----BEGIN ") {
			first = i
			break
		}
	}
	return strings.Join(lines[first:], "\n")
}
