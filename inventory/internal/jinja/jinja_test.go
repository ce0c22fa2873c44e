package jinja

import (
	"errors"
	"maps"
	"slices"
	"testing"
)

type emptyContext struct{}

func (emptyContext) Resolve(name string) (any, error) {
	return Undefinedf("%s is not defined", name), nil
}
func (emptyContext) PerHost() {}

func (emptyContext) Derived(any, any, []any) {}
func (emptyContext) Lookup(string, []any, map[string]any) ([]any, error) {
	return nil, errors.New("no look-ups")
}

// Fuzzing seldom spells a filter's name, so every one is given every kind of wrong input here.
func TestWrongOperandsAreErrorsAndNeverPanics(t *testing.T) {
	values := []string{
		"none", "nope", "0", "-1", "9223372036854775807", "(-9223372036854775807 - 1)", "1.5", "''", "'é,a'", "'10.0.0.0/8'", "'::/0'",
		"[]", "[[1, 2], 'a', nope]", "{'a': [1]}", "namespace()",
	}
	var forms []string
	for _, name := range slices.Sorted(maps.Keys(filters)) {
		forms = append(forms, " | "+name)
	}
	for _, name := range slices.Sorted(maps.Keys(tests)) {
		if word.MatchString(name) {
			forms = append(forms, " is "+name)
		}
	}
	for _, name := range append([]string{
		"split", "rsplit", "partition", "rpartition", "strip", "zfill", "ljust", "format", "find", "index", "count", "join", "startswith", "get", "items",
	}, mutatingMethods...) {
		forms = append(forms, "."+name)
	}
	try := func(expression string) {
		defer func() {
			if r := recover(); r != nil {
				t.Errorf("%s: %v", expression, r)
			}
		}()
		template, err := Parse("{{ " + expression + " }}")
		if err != nil {
			t.Fatalf("%s: %v", expression, err)
		}
		_, _ = template.Render(emptyContext{}, NewBudget(t.Context()))
	}
	for _, v := range values {
		for _, a := range values {
			for _, form := range forms {
				try("(" + v + ")" + form + "(" + a + ", " + v + ")")
				try("(" + v + ")" + form + "(" + a + ")")
			}
			for _, op := range []string{"+", "-", "*", "/", "//", "%", "**", "~", "==", "<", "in"} {
				try("(" + v + ") " + op + " " + a)
			}
			try("(" + v + ")[" + a + "]")
			try("(" + v + ")[" + a + ":" + a + ":" + a + "]")
			try("range(" + v + ", " + a + ")")
		}
	}
}
