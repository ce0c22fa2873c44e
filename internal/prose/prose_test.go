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

func TestCount(t *testing.T) {
	if got := Count(0, "node") + ", " + Count(1, "node") + ", " + Count(2, "node"); got != "0 nodes, 1 node, 2 nodes" {
		t.Error(got)
	}
}

func TestFold(t *testing.T) {
	for line, want := range map[string]string{
		"":                       "",
		"fits  so it":            "fits  so it",
		"één twee drie vier":     "één twee\n  drie vier",
		"see http://a/long/way":  "see\n  http://a/long/way",
		"  http://a/long/way on": "  http://a/long/way\n  on",
		"do run `spray up`, now": "do run\n  `spray up`,\n  now",
		"an odd ` is no quote":   "an odd ` is\n  no quote",
	} {
		if got := Fold(line, 12, 2); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
