package prose

import (
	"strings"
	"testing"
)

func TestSome(t *testing.T) {
	for names, want := range map[string]string{"": "", "a b c": "a, b, c", "a b c d": "a, b and 2 more"} {
		if got := Some(strings.Fields(names), 2); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
