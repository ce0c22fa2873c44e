package secret

import (
	"encoding/base64"
	"fmt"
	"strings"
	"sync"
	"testing"
)

func b64(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

func TestRedact(t *testing.T) {
	var r Set
	for _, secret := range []string{"", "pw", "hunter2 it's", "overlap-one", "one-overlap", "first long line\nsecond long line\n"} {
		r.Add(secret)
	}
	cases := map[string]string{
		"a hunter2 it's b":                              "a X b",
		`'hunter2 it'\''s' ?p=hunter2+it%27s`:           "'X' ?p=X",
		b64("hunter2 it's"):                             "X",
		"pw in upward":                                  "X in upward",
		"overlap-one-overlap":                           "X",
		"+first long line\n+second long line\n":         "+X\n",
		"I01 first long line\nI02 second long line\n":   "I01 X\nI02 X\n",
		"--token abc123.0123456789abcdef --v":           "--token X --v",
		"client-key-data: QUJD\nuser: x":                "client-key-data: X\nuser: x",
		`{"client-key-data":"QUJD"}`:                    `{"client-key-data":"X"}`,
		"  token: eyJhbGciOi.eyJpc3Mi.c2ln":             "  token: X",
		"get https://me:p@ss@proxy:3128/a@b":            "get https://me:X@proxy:3128/a@b",
		"certificate key:\n" + strings.Repeat("ab", 32): "certificate key:\nX",
		"-----BEGIN EC PRIVATE KEY-----\nAAAA\nBB==\n-----END EC PRIVATE KEY-----\nok": "-----BEGIN EC PRIVATE KEY-----\nX-----END EC PRIVATE KEY-----\nok",
		"+-----BEGIN PRIVATE KEY-----\n+AAAA":                                          "+-----BEGIN PRIVATE KEY-----\nX",
		"@@ -9 +9 @@\n AAAA\n-BBBB\n -----END PRIVATE KEY-----":                        "@@ -9 +9 @@\nX -----END PRIVATE KEY-----",
	}
	for _, kind := range []string{"RSA ", "EC ", "", "OPENSSH ", "ENCRYPTED "} {
		cases["tls.key: "+b64("-----BEGIN "+kind+"PRIVATE KEY-----\nAAAA")] = "tls.key: X"
	}
	for _, harmless := range []string{
		"https://registry:5000/pause@sha256:abc", "create token: connection refused", "node01.cluster.local",
		"-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----", b64("-----BEGIN CERTIFICATE-----"),
	} {
		cases[harmless] = harmless
	}
	for text, want := range cases {
		if got := strings.ReplaceAll(r.Redact(text), Mask, "X"); got != want {
			t.Errorf("Redact(%q) = %q, want %q", text, got, want)
		}
	}
	for _, user := range []string{"a:", "ab:", "abc:"} {
		encoded := b64(user + "hunter2 it's!")
		if got := r.Redact(encoded); len(got)-len(Mask) > len(encoded)-15 {
			t.Errorf("%s became %s", encoded, got)
		}
	}
}

func TestSetIsConcurrent(t *testing.T) {
	var r Set
	var wg sync.WaitGroup
	for i := range 20 {
		wg.Go(func() {
			secret := fmt.Sprint("secret", i)
			if r.Add(secret); r.Redact(secret) != Mask {
				t.Errorf("%s shows", secret)
			}
		})
	}
	wg.Wait()
}
