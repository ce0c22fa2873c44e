package plan

import (
	"cmp"
	"crypto/pbkdf2"
	"crypto/sha256"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/spray/spray/engine"
)

// Digest returns what a plan keeps of an input, given the input's own hash. It is slow for
// one that may hold a secret, so that a password cannot be guessed from the file.
func (p *Plan) Digest(hash string, secret bool) string {
	rounds := 1
	if secret {
		rounds = 600_000
	}
	key, _ := pbkdf2.Key(sha256.New, hash, []byte(p.Salt), rounds, 16) // the length is valid
	return fmt.Sprintf("%x", key)
}

// fleeting matches what differs between two dry runs that would do the same: times, ages, and the keys that each makes anew, with their digests.
var fleeting = regexp.MustCompile(`\d{4}-\d\d-\d\d(?:[_T ][\d:.]+Z?)?|\d{8}T[\d.]+Z|\d[\w.]* ago|/\.spray-v1-[\w-]+|-ca@\d+|v1\.spray/\w+: \S+` +
	`|@@ .*\n *\+-----BEGIN (?:CERTIFICATE|PUBLIC KEY)-----(?:\n *\+.*)*`)

// text returns the notes and the changes in the form in which they are compared.
func (p *Plan) text() []byte {
	all := slices.Clone(p.Notes)
	for _, c := range p.Changes {
		summary := c.Summary
		if c.Later {
			summary = "(planned later)"
		}
		all = append(all, fmt.Sprintf("[%s] %s: %s", cmp.Or(c.Host, "cluster"), c.Step, summary))
		for _, l := range c.Diff {
			all = append(all, "    "+l)
		}
	}
	return fleeting.ReplaceAllLiteral([]byte(strings.Join(all, "\n")+"\n"), []byte("..."))
}

// Differences says how a run would now differ from the saved plan p, or returns "". Both must have the same Salt.
func (p *Plan) Differences(now *Plan) string {
	var found []string
	if p.Cluster != now.Cluster {
		return "It is for another cluster, or the cluster has been installed, reset or given a new CA since."
	}
	if p.Spray != now.Spray {
		found = append(found, fmt.Sprintf("It was made by spray %s, and this is %s.", p.Spray, now.Spray))
	}
	either := maps.Clone(now.Inputs)
	maps.Copy(either, p.Inputs)
	maps.DeleteFunc(either, func(name, _ string) bool { return p.Inputs[name] == now.Inputs[name] })
	if len(either) > 0 {
		found = append(found, "These have changed in the inventory: "+strings.Join(slices.Sorted(maps.Keys(either)), ", ")+".")
	}
	if _, hunks, differs := strings.Cut(engine.Diff("plan", p.text(), now.text()), "\n@@"); differs {
		found = append(found, "The plan has the lines that begin with -, and a run would now have those that begin with +:\n@@"+hunks)
	}
	return strings.Join(found, "\n")
}
