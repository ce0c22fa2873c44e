package inventory

import (
	"errors"
	"slices"
	"sync"

	"github.com/spray/spray/inventory/internal/jinja"
	"github.com/spray/spray/inventory/internal/py"
)

// result is the value of a variable, or its failure.
type result struct {
	value any
	typed string
	size  py.Size
	err   error

	// A result holds for every host that resolves the names in reads alike, unless perHost is set.
	reads   []read
	perHost bool

	once sync.Once
	data any
	text string
}

// read records which definition a name led to; nil stands for none.
type read struct {
	name string
	to   *variable
}

func (r *result) exported() (data any, text string) {
	r.once.Do(func() {
		r.data, r.text = py.ToGo(r.value), r.typed
		if r.text == "" && r.value != nil {
			r.text = py.Str(r.value)
		}
	})
	return r.data, r.text
}

// holdsWithin reports whether r also holds where another template asks for it. Most failures depend on the way to them.
func (r *result) holdsWithin() bool {
	return r.err == nil || errors.Is(r.err, ErrUndefined) || errors.Is(r.err, ErrNeedsFacts) || errors.Is(r.err, jinja.ErrLimit)
}

// mostShared bounds the results of one variable that hosts share. A few serve groups that override what its template reads.
const mostShared = 8

// cached returns the result that v has for this host, or nil.
func (s *Scope) cached(v *variable) *result {
	if own, ok := s.results.Load(v); ok {
		return own.(*result)
	}
	for _, r := range s.envCache.sharedResults(v) {
		if !slices.ContainsFunc(r.reads, s.differs) {
			return r
		}
	}
	return nil
}

func (c *envCache) sharedResults(v *variable) []*result {
	stored, _ := c.shared.Load(v)
	results, _ := stored.([]*result)
	return results
}

// differs reports whether a name means something else for this host than where it was read.
func (s *Scope) differs(rd read) bool {
	if rd.to == nil {
		if _, hasFact, _ := s.fact(rd.name); hasFact {
			return true
		}
	}
	return s.find(rd.name) != rd.to
}

// remember keeps a result for this host, or for all that it holds for.
func (s *Scope) remember(v *variable, r *result) {
	switch shared := s.envCache.sharedResults(v); {
	case errors.Is(r.err, jinja.ErrLimit):
		// It would cost as much again on each host.
		s.envCache.shared.Store(v, []*result{{err: r.err}})
	case r.perHost || len(shared) >= mostShared:
		s.results.Store(v, r)
	default:
		// Of two that are added at once, one is lost, and is only computed again.
		s.envCache.shared.Store(v, append(slices.Clip(shared), r))
	}
}

// addResult counts a result of v. Once all are too large together, every later one fails at the variable that made them so.
func (c *envCache) addResult(v *variable, size py.Size) error {
	if c.resultBytes.Add(int64(size.Memory())) > maxResults {
		c.full.CompareAndSwap(nil, &variableError{v, jinja.Limitf("with this, the templates of all hosts make more than %d MiB", maxResults>>20)})
		return c.full.Load()
	}
	return nil
}
