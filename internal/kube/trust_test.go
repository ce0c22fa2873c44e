package kube

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/spray/spray/internal/testkit"
)

func TestNowIsOverWhenItIsReturned(t *testing.T) {
	seconds := []int{5, 5, 6, 7}
	api := serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"creationTimestamp": "2027-01-01T00:00:0%dZ"}}`, seconds[0])
		seconds = seconds[1:]
	}))
	testkit.Same(t, testkit.Must(api.Now(t.Context())).Second(), 5)
	testkit.Same(t, seconds, []int{7})
}
