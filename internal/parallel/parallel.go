// Package parallel calls a function for all items at once, and waits for every call.
package parallel

import "golang.org/x/sync/errgroup"

// Map returns f's result for each item, in the items' order. At most limit calls run at a time; 0 is no limit.
func Map[T, R any](limit int, items []T, f func(T) R) []R {
	results := make([]R, len(items))
	var g errgroup.Group
	if limit > 0 {
		g.SetLimit(limit)
	}
	for i, item := range items {
		g.Go(func() error { results[i] = f(item); return nil })
	}
	_ = g.Wait() // none fails
	return results
}

// Each is Map without results.
func Each[T any](limit int, items []T, f func(T)) {
	Map(limit, items, func(item T) bool { f(item); return true })
}

// Filter returns the items that keep holds for, in their order.
func Filter[T any](limit int, items []T, keep func(T) bool) (kept []T) {
	for i, holds := range Map(limit, items, keep) {
		if holds {
			kept = append(kept, items[i])
		}
	}
	return kept
}
