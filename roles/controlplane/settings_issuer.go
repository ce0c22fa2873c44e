package controlplane

import (
	"encoding/json"

	"github.com/spray/spray/internal/spec"
	"github.com/spray/spray/internal/vars"
)

// Issuer is an OpenID Connect issuer whose tokens the API accepts.
type Issuer struct {
	URL, ClientID string
	CA            []byte
	// Claims are those that give a token's user and groups.
	Claims []string
}

// readIssuer returns the first issuer that the inventory names, in either way, or the zero Issuer.
func readIssuer(r *spec.Reader) Issuer {
	jwt := vars.ValueOf(authenticationJWT.Get(r))
	if !authenticationFile.Get(r) {
		if !oidcEnabled.Get(r) {
			return Issuer{}
		}
		flags := vars.Bound(r, oidcFlags)
		flags["oidc-issuer-url"], flags["oidc-client-id"] = oidcURL.Get(r), oidcClient.Get(r)
		jwt = issuerOfFlags(flags, oidcCACert.Get(r))
	}
	var entries []struct {
		Issuer struct {
			URL, CertificateAuthority string
			Audiences                 []string
		}
		ClaimMappings struct{ Username, Groups struct{ Claim string } }
	}
	if json.Unmarshal(jwt.JSON, &entries) != nil || len(entries) == 0 || len(entries[0].Issuer.Audiences) == 0 {
		return Issuer{}
	}
	first, claims := entries[0].Issuer, entries[0].ClaimMappings
	return Issuer{first.URL, first.Audiences[0], []byte(first.CertificateAuthority), []string{claims.Username.Claim, claims.Groups.Claim}}
}
