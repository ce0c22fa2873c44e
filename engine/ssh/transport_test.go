package ssh

import (
	"strings"
	"testing"
)

func TestLiveness(t *testing.T) {
	// One letter per probe: h for heard, a for only acknowledged, . for nothing.
	for name, tc := range map[string]struct {
		probes string
		dead   bool
	}{
		"a pause":                   {"h.....h", false},
		"powered off":               {"h......", true},
		"stalled, with a kernel":    {strings.Repeat("a", 24), false},
		"stalled for good":          {strings.Repeat("a", 25), true},
		"stalled, then powered off": {"aaaa......", true},
		"has been slow before":      {"...h..........h", false},
		"was slow long ago":         {"...hhhhhhhhhh......", true},
	} {
		var l liveness
		dead := false
		for _, p := range tc.probes {
			dead = dead || l.dead(p == 'h', p == 'a')
		}
		if dead != tc.dead {
			t.Errorf("%s: dead is %t", name, dead)
		}
	}
}
