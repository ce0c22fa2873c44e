package spec

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/spray/spray/engine/secret"
	"github.com/spray/spray/internal/vars"
)

// Inputs gathers the variables and local files that specs are built from.
type Inputs struct {
	mu sync.Mutex
	// hashes has a hash of each value that an input has had, on any host and at any version.
	hashes map[string]map[[sha256.Size]byte]bool
	secret map[string]bool
}

// WatchInputs has each later Build note what it reads.
func (s *Source) WatchInputs() *Inputs {
	s.inputs = &Inputs{hashes: map[string]map[[sha256.Size]byte]bool{}, secret: map[string]bool{}}
	for _, m := range s.machines {
		s.inputs.note("the hosts", fmt.Sprint(m.Name, " ", m.ControlPlane, m.EtcdMember, m.Worker), false)
	}
	return s.inputs
}

func (in *Inputs) note(name, value string, secret bool) {
	if in == nil {
		return
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.hashes[name] == nil {
		in.hashes[name] = map[[sha256.Size]byte]bool{}
	}
	in.hashes[name][sha256.Sum256([]byte(value))], in.secret[name] = true, in.secret[name] || secret
}

// Digests returns what digest makes of each input's hash. secret says that the input may hold a secret.
func (in *Inputs) Digests(digest func(hash string, secret bool) string) map[string]string {
	in.mu.Lock()
	defer in.mu.Unlock()
	all := map[string]string{}
	for name, hashes := range in.hashes {
		sorted := slices.SortedFunc(maps.Keys(hashes), func(a, b [sha256.Size]byte) int { return slices.Compare(a[:], b[:]) })
		all[name] = digest(fmt.Sprintf("%x", sorted), in.secret[name])
	}
	return all
}

// noteVariables notes each variable that is set. How an operator logs in changes nothing that a run does.
func (p *Reader) noteVariables() {
	s := p.Source
	if s.inputs == nil {
		return
	}
	mentioned := slices.DeleteFunc(slices.Clone(vars.Declarations), func(d *vars.Declaration) bool { return !p.Mentions(d) || d.Section == loginVars })
	for _, m := range s.machines {
		r := p.On(m.Name)
		for _, d := range mentioned {
			if found := r.Setting(d); !found.Value.Blank() {
				value := strings.ReplaceAll(string(found.Value.JSON), s.Dir+"/", "./")
				s.inputs.note(d.Name, m.Name+" "+value, d.Secret || p.SecretsIn(found.Value) != nil || secret.InSetting(d.Name, value) != nil)
			}
		}
	}
}

// ReadFile reads a file on the operator's machine that is part of the inventory.
func (s *Source) ReadFile(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	s.inputs.note("a file that it names", strings.TrimPrefix(path, s.Dir)+"\x00"+string(content), true)
	return content, err
}
