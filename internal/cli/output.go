package cli

import (
	"bytes"
	"encoding/json"
	"io"
	"regexp"
	"strings"

	"github.com/spray/spray/internal/ui"
)

// document prints a query's answer as JSON.
func (c *call) document(answer any) error {
	data, err := redactedJSON(answer, c.redactor.Redact)
	if err != nil {
		return err
	}
	var indented bytes.Buffer
	if err := json.Indent(&indented, data, "", "  "); err != nil {
		return err
	}
	return c.print(indented.Bytes())
}

// event prints one line of a run's JSON.
func (c *call) event(e any) error {
	data, err := redactedJSON(e, c.redactor.Redact)
	if err != nil {
		return err
	}
	return c.print(data)
}

var jsonString = regexp.MustCompile(`"(?:[^"\\]|\\.)*"(:?)`)

// redactedJSON redacts each text on its own, so that no secret's spelling can break the syntax or a key.
func redactedJSON(value any, redact func(string) string) ([]byte, error) {
	encode := func(value any) ([]byte, error) {
		var b bytes.Buffer
		encoder := json.NewEncoder(&b)
		encoder.SetEscapeHTML(false)
		err := encoder.Encode(value)
		return b.Bytes(), err
	}
	data, err := encode(value)
	return jsonString.ReplaceAllFunc(data, func(quoted []byte) []byte {
		var text string
		if json.Unmarshal(quoted, &text) != nil {
			return quoted // a key, with its colon
		}
		safe, _ := encode(redact(text)) // a string always encodes
		return bytes.TrimSpace(safe)
	}), err
}

// print writes a result as it is.
func (c *call) print(result []byte) error {
	c.answered = true
	_, err := c.stdout.Write(result)
	return err
}

// answer prints a query's result in the format that was asked for.
func (c *call) answer(result any, text func(io.Writer) error) error {
	if c.stoppedReading() {
		return c.gentle.Err()
	}
	if c.json {
		return c.document(result)
	}
	var b bytes.Buffer
	if err := text(&b); err != nil {
		return err
	}
	return c.print([]byte(c.redactor.Redact(b.String())))
}

// report prints an answer in prose, whose lines may be broken to fit a terminal.
func (c *call) report(result any, text func(io.Writer) error) error {
	return c.answer(result, func(w io.Writer) error {
		var b strings.Builder
		if err := text(&b); err != nil {
			return err
		}
		// Masked first: a secret that is broken over two lines would not be found.
		_, err := io.WriteString(w, ui.Fold(c.stdout, c.redactor.Redact(b.String())))
		return err
	})
}
