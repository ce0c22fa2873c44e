package keys

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/spray/spray/engine"
	"github.com/spray/spray/internal/layout"
	"github.com/spray/spray/internal/pki"
)

// listHeaders prints the header of each token that the kubelet has given to a pod. No signature leaves the host.
const listHeaders = `grep -rhsoE '^eyJ[A-Za-z0-9_-]+[.]' ` + layout.KubeletDir + `/pods/*/volumes/kubernetes.io~projected | sort -u`

// signedBy reports whether any token of listHeaders' output names one of these keys.
func signedBy(headers string, keyIDs []string) bool {
	return slices.ContainsFunc(strings.Fields(headers), func(encoded string) bool {
		var header struct{ Kid string }
		text, err := base64.RawURLEncoding.DecodeString(strings.TrimSuffix(encoded, "."))
		return err == nil && json.Unmarshal(text, &header) == nil && slices.Contains(keyIDs, header.Kid)
	})
}

// RenewTokens returns the step that has a kubelet replace its pods' tokens, if any is from the old key.
// It would take up to a day by itself, and does so at once when it starts.
func RenewTokens(oldKey []byte, timeout time.Duration) engine.Step {
	renewed := func(ctx context.Context, host engine.Observer) error {
		headers, err := host.Query(ctx, engine.Command{Script: listHeaders})
		if err == nil && signedBy(headers, pki.KeyIDs(oldKey)) {
			return errOldToken
		}
		return err
	}
	return engine.StepFunc(func(ctx context.Context, host engine.Observer) ([]engine.Change, error) {
		if err := renewed(ctx, host); !errors.Is(err, errOldToken) {
			return nil, err
		}
		return []engine.Change{{Summary: "restart the kubelet, so that it renews its pods' tokens", Kind: engine.Disruptive, Apply: func(ctx context.Context, host engine.Target) error {
			if _, err := host.Run(ctx, engine.Sh("systemctl restart kubelet")); err != nil {
				return err
			}
			return engine.Await(ctx, "the pods' new tokens", timeout, func(ctx context.Context) error { return renewed(ctx, host) })
		}}}, nil
	})
}

var errOldToken = errors.New("a pod still has a token from the old key")
