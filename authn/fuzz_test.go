package authn_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/mcpsafe/mcpsafe/authn"
)

func FuzzTwoCredentialsAreNeverChosenBetween(f *testing.F) {
	f.Add("Bearer a", "bearer  a ", "a")
	f.Add("Basic a", "b", "c")
	f.Add("Bearer", "", " a")
	f.Fuzz(func(t *testing.T, first, second, key string) {
		alone := map[string]bool{}
		for _, header := range []http.Header{{"Authorization": {first}}, {"Authorization": {second}}, {"X-Api-Key": {key}}} {
			token, err := authn.TokenFromHeader(header)
			if err != nil || token != strings.TrimSpace(token) || !strings.Contains(header.Get("Authorization")+header.Get("X-Api-Key"), token) {
				t.Fatalf("%q gives %q, %v", header, token, err)
			}
			if token != "" {
				alone[token] = true
			}
		}
		token, err := authn.TokenFromHeader(http.Header{"Authorization": {first, second}, "X-Api-Key": {key}})
		if (err != nil) != (len(alone) > 1) || alone[token] != (len(alone) == 1) {
			t.Errorf("%q, %q and %q give %q, %v", first, second, key, token, err)
		}
	})
}
