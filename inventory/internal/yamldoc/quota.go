package yamldoc

import (
	"fmt"
	"strings"
)

// Quota bounds the values of several documents together. Keys, lists and maps count, and so does all that an alias repeats.
type Quota struct {
	Owner    string // what the values are of, for the error
	Limit    int
	used     int
	exceeded bool
}

// Exceeded reports whether a document has been refused for its values.
func (q *Quota) Exceeded() bool { return q.exceeded }

// Spend counts n values, which are at that line. Its error is of type *Error.
func (q *Quota) Spend(n, line int) error {
	q.used += n
	return q.fits(0, line)
}

func (q *Quota) fits(n, line int) error {
	if q.used+n <= q.Limit {
		return nil
	}
	q.exceeded = true
	return &Error{line, fmt.Sprintf("%s has more than %d values", q.Owner, q.Limit)}
}

// checkMarks refuses YAML that has the punctuation for too many values. The library builds its whole tree before any can be counted.
func (q *Quota) checkMarks(text string) error {
	marks, number := 0, 0
	for line := range strings.Lines(text) {
		number++
		if line = strings.TrimSpace(line); strings.HasPrefix(line, "#") {
			marks++
		} else {
			marks += marksIn(line)
		}
		if err := q.fits(marks, number); err != nil {
			return err
		}
	}
	return nil
}

// marksIn returns the most values that a line's punctuation can start.
func marksIn(line string) (marks int) {
	for i := range len(line) {
		spaced := i+1 == len(line) || line[i+1] == ' ' || line[i+1] == '\t'
		switch c := line[i]; {
		case c == ',' || c == '{' || spaced && (c == ':' || c == '?'): // a key and its value
			marks += 2
		case c == '[' || c == '&' || c == '#' || spaced && c == '-':
			marks++
		}
	}
	return marks
}
