package encryption

import (
	"regexp"
	"strings"
	"testing"

	"github.com/spray/spray/internal/testkit"
)

func TestRotate(t *testing.T) {
	const head = "apiVersion: apiserver.config.k8s.io/v1\nkind: EncryptionConfiguration\nresources:\n- resources: [secrets]\n  providers: "
	const old = "{secretbox: {keys: [{name: old, secret: MDEyMzQ1Njc4OTAxMjM0NTY3ODkwMTIzNDU2Nzg5MDE=}]}}"
	words := regexp.MustCompile(`secretbox|aescbc|identity|\b(old|new)\b`)
	for algorithm, want := range map[string][]string{
		"secretbox": {"secretbox old identity", "secretbox old new identity", "secretbox new old identity", "secretbox new identity"},
		"aescbc":    {"secretbox old identity", "secretbox old aescbc new identity", "aescbc new secretbox old identity", "aescbc new identity"},
	} {
		stages, err := Rotate([]byte(head+"["+old+", {identity: {}}]"), Request{Algorithm: algorithm}, "new")
		testkit.Fails(t, err)
		var got []string
		for _, file := range stages {
			got = append(got, strings.Join(words.FindAllString(regexp.MustCompile(`secret: [^}\n]*`).ReplaceAllString(string(file), ""), -1), " "))
		}
		testkit.Same(t, got, want)
	}
	_, err := Rotate([]byte(head+"[{kms: {name: vault, endpoint: 'unix:///kms'}}]"), Request{Algorithm: "secretbox"}, "new")
	testkit.Fails(t, err, "KMS")
}
