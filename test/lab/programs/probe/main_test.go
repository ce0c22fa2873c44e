package main

import (
	"net/http/httptest"
	"strings"
	"testing"
)

func TestClientAgainstServer(t *testing.T) {
	server := httptest.NewServer(handler("pod-1"))
	defer server.Close()
	for _, c := range []struct {
		verb, path, want string
		fails            bool
	}{
		{"get", "/", "pod-1\n", false},
		{"get", "/bytes/3", "xxx", false},
		{"size", "/bytes/1000000", "1000000\n", false},
		{"size", "/bytes/-1", "", true},
		{"get", "/other", "", true},
	} {
		var out strings.Builder
		err := run(t.Context(), []string{c.verb, server.URL + c.path}, &out)
		if out.String() != c.want || (err != nil) != c.fails {
			t.Errorf("%s %s: got %q, %v", c.verb, c.path, out.String(), err)
		}
	}
}
