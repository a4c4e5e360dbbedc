package jwtauth

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
)

func FuzzClaimsGiveNoMoreThanTheySay(f *testing.F) {
	f.Add(`access."notes.app".roles`, `{"sub":"ada","exp":4e9,"access":{"notes.app":{"roles":["editor",7]}},"projects":["a","b"],"scope":"mcp x"}`)
	f.Add("https://example.com/roles", `{"sub":"ada","exp":1,"https://example.com/roles":"viewer","projects":9007199254740993,"scp":["mcp"]}`)
	f.Fuzz(func(t *testing.T, rolesPath, payload string) {
		paths, err := parsePaths(Claims{Roles: rolesPath, Scopes: map[string]string{"project": "projects"}})
		var claims jwt.MapClaims
		if err != nil || json.Unmarshal([]byte(payload), &claims) != nil {
			return
		}
		if bare := strings.NewReplacer(`"`, ""); bare.Replace(strings.Join(paths.roles, ".")) != bare.Replace(rolesPath) {
			t.Errorf("the path %q reads as %q", rolesPath, paths.roles)
		}
		verifier := Verifier{cfg: Config{RequiredScopes: []string{"mcp"}}, paths: paths}
		principal, err := verifier.principalOf(claims)
		if err != nil {
			return
		}
		if scopes, _ := json.Marshal([]any{claims["scope"], claims["scp"]}); principal.User != claims["sub"] || !strings.Contains(string(scopes), "mcp") {
			t.Errorf("%s signs in %q", payload, principal.User)
		}
		for _, grant := range principal.Grants {
			if grant.Role == "" || grant.Scope.Kind != "project" || !slices.Contains(texts(claims["projects"]), grant.Scope.ID) {
				t.Errorf("%s grants %+v", payload, grant)
			}
		}
	})
}

func FuzzAKeySetYieldsOnlyStrongPublicKeys(f *testing.F) {
	f.Add(`{"keys":[{"kty":"oct","kid":"a","k":"c2VjcmV0"},{"kty":"RSA","kid":"b","n":"` + strings.Repeat("_", 344) + `","e":"AQAB"}]}`)
	f.Add(`{"keys":[{"kty":"OKP","crv":"Ed25519","kid":"a","use":"sig","x":"` + strings.Repeat("A", 43) + `"},{"kty":"RSA","kid":"b","n":"_w","e":"AQAB"}]}`)
	f.Add(`{"keys":[{"kty":"EC","crv":"P-256","kid":"a","x":"axfR8uEsQkf4vOblY6RA8ncDfYEt6zOg9KE5RdiYwpY","y":"T-NC4v4af5uO5-tKfA-eFivOM1drMV7Oy7ZAaDe_UfU"}]}`)
	f.Fuzz(func(t *testing.T, document string) {
		set, err := parseKeys(t.Context(), []byte(document))
		if err != nil {
			return
		}
		for id := range set.ids {
			picked, err := set.pick(&jwt.Token{Header: map[string]any{"kid": id, "alg": "RS256"}})
			if err != nil {
				continue
			}
			switch key := picked.(type) {
			case *ecdsa.PublicKey, ed25519.PublicKey:
			case *rsa.PublicKey:
				if key.N.BitLen() < minRSABits {
					t.Errorf("%s yields an RSA key of %d bits", document, key.N.BitLen())
				}
			default:
				t.Errorf("%s yields a %T", document, key)
			}
		}
	})
}
