package jinja

import (
	"context"
	"errors"
	"fmt"

	"github.com/spray/spray/inventory/internal/py"
)

const (
	// MaxText is the longest text that a template may make.
	MaxText = 4 << 20

	maxTokens = 100_000 // in a template's source
	maxSteps  = 50_000_000
	maxItems  = 200_000  // in a list, or in a value with all that is nested in it
	maxHeld   = 64 << 20 // bytes in all the values that are in use at once

	stepsBetweenLooks = 10_000 // at whether the context has ended
	itemBytes         = 32
	entryBytes        = 128
)

// ErrLimit is matched by the error of a template that takes or makes too much.
var ErrLimit = errors.New("over a limit")

type limitError struct{ error }

func (limitError) Is(target error) bool { return target == ErrLimit }

// Limitf returns an error that Is ErrLimit.
func Limitf(format string, args ...any) error { return limitError{fmt.Errorf(format, args...)} }

func exceed(format string, args ...any) { panic(failure{Limitf(format, args...)}) }

// Budget bounds the work and memory of one variable together with all that it refers to.
type Budget struct {
	ctx             context.Context
	steps, nextLook int
	// held is no less than the bytes that the templates' values take now.
	held int
}

// NewBudget returns a full budget, which ends with ctx. It is not safe for concurrent use.
func NewBudget(ctx context.Context) *Budget { return &Budget{ctx: ctx} }

// Held returns a mark for Release.
func (b *Budget) Held() int { return b.held }

// Release gives back the memory of all that was made after the mark.
func (b *Budget) Release(mark int) { b.held = mark }

func (r *run) spend(steps int) {
	b := r.budget
	if b.steps += steps; b.steps < b.nextLook {
		return
	}
	if b.steps > maxSteps {
		exceed("the template takes more than %d steps", maxSteps)
	}
	must(0, b.ctx.Err())
	b.nextLook = b.steps + stepsBetweenLooks
}

func (r *run) hold(bytes int) {
	if r.budget.held += bytes; r.budget.held > maxHeld {
		exceed("the template needs more than %d MiB of memory", maxHeld>>20)
	}
}

// charge charges the budget for the new value v, checks its size and returns it.
func (r *run) charge(v any) any {
	switch v := v.(type) {
	case string:
		checkText(len(v))
		r.spend(1 + len(v)/64)
		r.hold(len(v))
	case *py.List:
		checkItems(len(v.Items))
		r.spend(1 + len(v.Items)/4)
		r.hold(itemBytes * len(v.Items))
	case *py.Dict:
		r.spend(1 + len(v.Keys()))
		r.hold(entryBytes * len(v.Keys()))
	}
	return v
}

// collect gives back what a loop's rounds have made and no longer use. mark is what was held before the loop.
// Without it, a loop that builds a list with "all = all + [one]" would be charged for every version of the list.
func (r *run) collect(mark int) {
	if r.budget.held <= maxHeld/2 {
		return
	}
	inUse, seen := r.out.text.Len(), map[any]bool{}
	for f := r.frame; f != nil; f = f.parent {
		for _, v := range f.vars {
			inUse += r.weigh(v, seen, 0)
		}
	}
	r.budget.held = min(r.budget.held, mark+inUse)
}

// weigh returns the bytes of v, without the lists, dicts and namespaces that have been seen.
func (r *run) weigh(v any, seen map[any]bool, depth int) (bytes int) {
	r.spend(1)
	switch v := v.(type) {
	case string:
		return len(v)
	case *py.List, *py.Dict, *namespace:
		if seen[v] {
			return 0
		}
		seen[v] = true
		checkDepth(depth)
	}
	switch v := v.(type) {
	case *py.List:
		for _, item := range v.Items {
			bytes += itemBytes + r.weigh(item, seen, depth+1)
		}
	case *py.Dict:
		for _, k := range v.Keys() {
			bytes += entryBytes + r.weigh(k, seen, depth+1) + r.weigh(v.At(k), seen, depth+1)
		}
	case *namespace:
		for _, attribute := range v.attributes {
			bytes += r.weigh(attribute, seen, depth+1)
		}
		bytes += r.weigh(py.NewList(v.items...), seen, depth+1)
	}
	return bytes
}

func checkText(size int) {
	if size > MaxText {
		exceed("the template makes more than %d MiB of text", MaxText>>20)
	}
}

func checkItems(count int) {
	if count > maxItems {
		exceed("the template makes a value of more than %d items", maxItems)
	}
}

func checkDepth(depth int) {
	if depth > py.MaxDepth {
		exceed("a value contains itself, or is nested more than %d deep", py.MaxDepth)
	}
}
