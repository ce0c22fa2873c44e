package client

import (
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"k8s.io/client-go/tools/clientcmd/api"

	"github.com/spray/spray/internal/graph"
	"github.com/spray/spray/internal/pki"
	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/roles/controlplane"
)

// A user's certificate cannot be revoked, so its life is short.
const (
	DefaultTTL = 8 * time.Hour
	longestTTL = 30 * 24 * time.Hour
)

// Access says whose credential a kubeconfig has. The zero value is the administrator's.
type Access struct {
	User   string
	Groups []string
	TTL    time.Duration
	OIDC   bool
	// Context is the context's name, if not the usual one.
	Context string
}

// Check refuses a user who would have rights that nobody has given them.
func (a Access) Check() error {
	for _, name := range append([]string{a.User}, a.Groups...) {
		if strings.HasPrefix(name, "system:") {
			return fmt.Errorf("%s is one of Kubernetes' own names, which have rights that no binding of yours gives; choose a name that does not begin with \"system:\"", name)
		}
		if strings.ContainsFunc(name, unicode.IsControl) || name != strings.TrimSpace(name) {
			return fmt.Errorf("the name %q has a control character, or a space at an end", name)
		}
	}
	if a.User == "kube-apiserver-kubelet-client" {
		return fmt.Errorf("%s is the API server's own name; choose another", a.User)
	}
	if a.User != "" && (a.TTL < time.Second || a.TTL > longestTTL) {
		return fmt.Errorf("--ttl is %s; a certificate cannot be revoked, so give a time from 1s to %.0fh, or use --oidc", a.TTL, longestTTL.Hours())
	}
	return nil
}

// Grant turns the administrator's kubeconfig into that of the Access, and says whose credential it has.
func (a Access) Grant(g *graph.Builder, config *pki.Kubeconfig) (whose string, err error) {
	config.Context = a.Context
	if a.OIDC {
		issuer := controlplane.Of(g.Cluster).Issuer
		if err := g.Cluster.Faults.Of(spec.ForOIDC); err != nil {
			return "", err
		}
		if issuer.URL == "" {
			return "", spec.Usage(errors.New("the inventory names no OpenID Connect issuer; set kube_oidc_auth, kube_oidc_url and kube_oidc_client_id"))
		}
		config.User, config.Client, config.Login = "oidc-"+config.Cluster, pki.Pair{}, login(issuer)
		return fmt.Sprintf("This kubeconfig holds no credential. It logs in at %s, and needs the plugin kubectl oidc-login.", issuer.URL), nil
	}
	whose = "the administrator's credential, with all rights"
	if a.User != "" {
		ca := g.Survey.Keys.Cluster
		if config.Client, err = ca.Issue(pki.Request{CommonName: a.User, Groups: a.Groups, Validity: a.TTL}); err != nil {
			return "", err
		}
		config.User, whose = a.User+"-"+config.Cluster, "the credential of "+a.User+", who is in no group"
		if len(a.Groups) > 0 {
			whose = fmt.Sprintf("the credential of %s, who is in %s", a.User, strings.Join(a.Groups, ", "))
		}
	}
	leaf, err := pki.Leaf(config.Client.Cert)
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("This is %s. It is valid until %s.", whose, leaf.NotAfter.UTC().Format("2006-01-02 15:04:05 UTC")), nil
}

// login returns the call of kubelogin that gets a token from the issuer.
func login(issuer controlplane.Issuer) *api.ExecConfig {
	args := []string{"oidc-login", "get-token", "--oidc-issuer-url=" + issuer.URL, "--oidc-client-id=" + issuer.ClientID}
	// An issuer gives these claims only with their scopes.
	for _, pair := range [][2]string{{"email", "email"}, {"groups", "groups"}, {"name", "profile"}, {"preferred_username", "profile"}} {
		if slices.Contains(issuer.Claims, pair[0]) {
			args = append(args, "--oidc-extra-scope="+pair[1])
		}
	}
	if len(issuer.CA) > 0 {
		args = append(args, "--certificate-authority-data="+base64.StdEncoding.EncodeToString(issuer.CA))
	}
	return &api.ExecConfig{
		APIVersion: "client.authentication.k8s.io/v1beta1", Command: "kubectl", Args: args, InteractiveMode: api.IfAvailableExecInteractiveMode,
		InstallHint: "Install kubelogin, for example with: kubectl krew install oidc-login",
	}
}
