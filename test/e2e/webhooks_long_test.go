//go:build e2e && long

package e2e

import (
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
)

const backendURL = "https://" + bridge + ":9443"

// backend is the three webhooks, and an OpenID Connect issuer. It knows the token of "visitor", and lets anyone list ConfigMaps.
type backend struct {
	ca      []byte
	key     *rsa.PrivateKey
	audited atomic.Bool // it has been told of visitor
}

func (l *lab) serveBackend(t *testing.T) *backend {
	chain, tlsKey, err := cert.GenerateSelfSignedCertKey(bridge, nil, nil)
	must(t, err)
	pair, err := tls.X509KeyPair(chain, tlsKey)
	must(t, err)
	b, mux := &backend{ca: chain}, http.NewServeMux()
	b.key, err = rsa.GenerateKey(rand.Reader, 2048)
	must(t, err)
	answer := func(path string, with func(body []byte) string) {
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			body, _ := io.ReadAll(r.Body) // a broken request gets a refusal
			w.Header().Set("Content-Type", "application/json")
			_, _ = io.WriteString(w, with(body))
		})
	}
	answer("/audit", func(body []byte) string {
		b.audited.CompareAndSwap(false, strings.Contains(string(body), `"username":"visitor"`))
		return "{}"
	})
	answer("/who", func(body []byte) string {
		var review authenticationv1.TokenReview
		known := json.Unmarshal(body, &review) == nil && review.Spec.Token == "visitors-token"
		return fmt.Sprintf(`{"apiVersion": %q, "kind": "TokenReview", "status": {"authenticated": %t, "user": {"username": "visitor"}}}`, review.APIVersion, known)
	})
	answer("/may", func(body []byte) string {
		var review authorizationv1.SubjectAccessReview
		allowed := json.Unmarshal(body, &review) == nil && review.Spec.ResourceAttributes != nil && review.Spec.ResourceAttributes.Resource == "configmaps"
		return fmt.Sprintf(`{"apiVersion": %q, "kind": "SubjectAccessReview", "status": {"allowed": %t}}`, review.APIVersion, allowed)
	})
	answer("/.well-known/openid-configuration", func([]byte) string {
		return fmt.Sprintf(`{"issuer": %q, "jwks_uri": %q}`, backendURL, backendURL+"/keys")
	})
	answer("/keys", func([]byte) string {
		return fmt.Sprintf(`{"keys": [{"kty": "RSA", "alg": "RS256", "e": "AQAB", "n": %q}]}`, base64.RawURLEncoding.EncodeToString(b.key.N.Bytes()))
	})
	server := &httptest.Server{
		Listener: l.listen(t, "9443"), TLS: &tls.Config{Certificates: []tls.Certificate{pair}},
		Config: &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute, ErrorLog: log.New(io.Discard, "", 0)},
	}
	server.StartTLS()
	t.Cleanup(server.Close)
	return b
}

// idToken returns the issuer's token for "alice", of the group "ops".
func (b *backend) idToken(t *testing.T) string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"iss": %q, "aud": "lab", "sub": "alice", "teams": ["ops"], "exp": %d}`, backendURL, time.Now().Add(time.Hour).Unix())
	signed := encode([]byte(`{"alg": "RS256"}`)) + "." + encode(claims)
	sum := sha256.Sum256([]byte(signed))
	signature, err := rsa.SignPKCS1v15(nil, b.key, crypto.SHA256, sum[:])
	must(t, err)
	return signed + "." + encode(signature)
}

// wantUser checks who the API takes the bearer of a token for, and that only the backend's authorizer gives it rights.
func (l *lab) wantUser(t *testing.T, token string, nameAndGroups ...string) {
	t.Helper()
	api := newClient(t, l.withToken(t, "cp1", token))
	user := obtain(t, "the API to know "+nameAndGroups[0], func(ctx context.Context) (*authenticationv1.SelfSubjectReview, error) {
		return api.AuthenticationV1().SelfSubjectReviews().Create(ctx, &authenticationv1.SelfSubjectReview{}, metav1.CreateOptions{})
	}).Status.UserInfo
	equal(t, "the user", append([]string{user.Username}, without(user.Groups, "system:authenticated")...), nameAndGroups)
	list(t, api.CoreV1().ConfigMaps(namespace).List)
	if _, err := api.CoreV1().Secrets(namespace).List(t.Context(), metav1.ListOptions{}); err == nil {
		t.Errorf("%s may list Secrets", user.Username)
	}
}

// TestWebhooks has the API server call the test's own servers, first by its flags and then by the structured files.
func TestWebhooks(t *testing.T) {
	l := newLab(t, shape{name: "webhooks", controlPlanes: 1})
	b := l.serveBackend(t)
	const oidc = "kube_oidc_auth: true\nkube_oidc_url: " + backendURL + "\nkube_oidc_client_id: lab\nkube_oidc_groups_claim: teams\nkube_oidc_groups_prefix: 'team:'\n"
	ca := base64.StdEncoding.EncodeToString(b.ca)
	l.step("flags", func(t *testing.T) {
		l.put(t, "cp1", "/etc/kubernetes/tokens/known_tokens.csv", "robots-token,robot,1\n")
		l.setVars(t, "hooks", fmt.Sprintf(`kube_asymmetric_encryption_algorithm: ECDSA-P256
kube_token_auth: true
kubernetes_audit_webhook: true
audit_webhook_server_url: %[1]s/audit
audit_webhook_server_extra_args: {certificate-authority-data: %[2]s}
kube_webhook_token_auth: true
kube_webhook_token_auth_url: %[1]s/who
kube_webhook_token_auth_ca_data: %[2]s
kube_webhook_authorization: true
kube_webhook_authorization_url: %[1]s/may
kube_webhook_authorization_url_skip_tls_verify: true
`, backendURL, ca))
		l.setVars(t, "ways", "authorization_modes: [Node, RBAC, Webhook]\n"+oidc+"kube_oidc_ca_cert: "+ca+"\n")
		l.spray(t, exitDone, "cluster")
		l.wantUser(t, "visitors-token", "visitor")
		l.wantUser(t, "robots-token", "robot")
		equal(t, "that an unknown token is accepted", accepts(t, l.withToken(t, "cp1", "guessed")), false)
		eventually(t, "the audit webhook's call", func(context.Context) error {
			if !b.audited.Load() {
				return errors.New("it has not heard of visitor")
			}
			return nil
		})
		contains(t, "the CA", l.sh(t, "cp1", "openssl x509 -noout -text -in /etc/kubernetes/ssl/ca.crt"), "P-256")
		l.wantConverged(t, l.hosts())
	})
	// By default spray writes OpenID Connect's settings into a file. The API server's own flags must give the same user.
	t.Run("openid_connect", func(t *testing.T) {
		for _, anonymous := range []string{"{}", "kube_api_anonymous_auth: true"} {
			l.spray(t, exitDone, "cluster", "-e", l.extra(t, anonymous))
			equal(t, "that it has the flags", strings.Contains(l.sh(t, "cp1", apiServerCommand), "--oidc-issuer-url"), anonymous != "{}")
			l.wantUser(t, b.idToken(t), backendURL+"#alice", "team:ops")
		}
	})
	t.Run("files", func(t *testing.T) {
		l.setVars(t, "ways", fmt.Sprintf(`kube_apiserver_use_authentication_config_file: true
kube_apiserver_authentication_config_jwt:
- issuer: {url: %q, audiences: [lab], certificateAuthority: %q}
  claimMappings: {username: {expression: "claims.sub + '@lab'"}}
kube_apiserver_use_authorization_config_file: true
kube_apiserver_authorization_config_authorizers:
- {type: Node, name: node}
- {type: RBAC, name: rbac}
- type: Webhook
  name: backend
  webhook:
    {timeout: 3s, subjectAccessReviewVersion: v1, matchConditionSubjectAccessReviewVersion: v1, failurePolicy: NoOpinion,
     connectionInfo: {type: KubeConfigFile, kubeConfigFile: "{{ kube_config_dir }}/webhook-authorization-config.yaml"}}
`, backendURL, b.ca))
		l.spray(t, exitDone, "cluster")
		contains(t, "the API server's flags", l.sh(t, "cp1", apiServerCommand), "--authentication-config=", "--authorization-config=")
		l.wantUser(t, b.idToken(t), "alice@lab")
		l.wantUser(t, "visitors-token", "visitor")
		l.wantConverged(t, l.hosts())
	})
}
