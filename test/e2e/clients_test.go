//go:build e2e

package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// keepWriting writes to the API, as soon as there is one, until the returned check, which looks for every write that was acknowledged.
func (l *lab) keepWriting(t *testing.T) (check func(t *testing.T)) {
	t.Helper()
	var (
		maps         typedv1.ConfigMapInterface
		asked        time.Time
		acknowledged []string
		longest      time.Duration
		last         = time.Now()
	)
	write := func(ctx context.Context) error {
		if maps == nil {
			if time.Since(asked) < 2*time.Second {
				return errors.New("there is no cluster yet")
			}
			asked = time.Now()
			config, err := l.findConfig(numbered("cp", l.controlPlanes)...)
			if err != nil {
				return err
			}
			maps = typedv1.NewForConfigOrDie(config).ConfigMaps(namespace)
		}
		name := unique("write")
		_, err := maps.Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name}, Data: map[string]string{"name": name}}, metav1.CreateOptions{})
		if err == nil {
			acknowledged, longest, last = append(acknowledged, name), max(longest, since(last)), time.Now()
		}
		return err
	}
	stop := repeat(t, 250*time.Millisecond, func() { _ = write(context.Background()) }) // one that fails promises nothing
	return func(t *testing.T) {
		stop()
		eventually(t, "a last write", write)
		t.Logf("%d writes were acknowledged, with at most %s between two", len(acknowledged), longest)
		if longest > patience {
			t.Errorf("the API took no write for %s", longest)
		}
		stored := map[string]bool{}
		for _, m := range list(t, maps.List).Items {
			stored[m.Data["name"]] = true
		}
		for _, name := range acknowledged {
			if !stored[name] {
				t.Errorf("%s was acknowledged, and is lost", name)
			}
		}
	}
}

// keepCalling calls a Service until the returned check. Like a load balancer in front of the NodePort,
// it tries a second node when one fails; the Service is down when that fails too.
func (l *lab) keepCalling(t *testing.T, service string, nodes []string) (check func(t *testing.T)) {
	t.Helper()
	port := l.expose(t, service)
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DialContext: l.dial, DisableKeepAlives: true}}
	call := func(node string) error {
		response, err := client.Get("http://" + address(node) + ":" + port + "/")
		if err != nil {
			return err
		}
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		if err == nil && !strings.HasPrefix(string(body), service) {
			err = fmt.Errorf("%s answered %s: %q", node, response.Status, body)
		}
		return err
	}
	for _, node := range nodes {
		eventually(t, "the NodePort of "+node, func(context.Context) error { return call(node) })
	}
	var calls int
	var retries, outages []string
	stop := repeat(t, 200*time.Millisecond, func() {
		calls++
		if err := call(nodes[calls%len(nodes)]); err != nil {
			retries = append(retries, time.Now().Format(time.TimeOnly)+" "+err.Error())
			if err := call(nodes[(calls+1)%len(nodes)]); err != nil {
				outages = append(outages, time.Now().Format(time.TimeOnly)+" "+err.Error())
			}
		}
	})
	return func(t *testing.T) {
		stop()
		t.Logf("of %d calls, %d needed a second node:\n%s", calls, len(retries), strings.Join(retries, "\n"))
		equal(t, "outages", outages, nil)
	}
}
