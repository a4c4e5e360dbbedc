package jwtauth_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/mcpsafe/mcpsafe/authn/jwtauth"
)

func Example() {
	secret := []byte("a made-up secret of thirty-two b")
	tokens, err := jwtauth.New(jwtauth.Config{
		Issuer:   "https://login.example.com",
		Audience: "https://notes.example.com/mcp",
		Secrets:  [][]byte{secret}, // Without it, the issuer's published keys are used.
		Claims:   jwtauth.Claims{Tenant: "org.id", Roles: "https://example.com/roles"},
	})
	if err != nil {
		log.Fatal(err)
	}

	for _, audience := range []string{"https://notes.example.com/mcp", "https://billing.example.com"} {
		token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{
			"iss": "https://login.example.com", "aud": audience, "sub": "ada", "exp": time.Now().Add(time.Hour).Unix(),
			"org": map[string]any{"id": "acme"}, "https://example.com/roles": []string{"editor"},
		}).SignedString(secret)
		if err != nil {
			log.Fatal(err)
		}
		// A guard does this itself, given Auth: tokens.Authenticate.
		if caller, err := tokens.Authenticate(context.Background(), token, nil); err != nil {
			fmt.Println(err)
		} else {
			fmt.Println(caller.User, caller.Tenant, caller.Grants[0].Role)
		}
	}
	// Output:
	// ada acme editor
	// unauthenticated: This JWT is meant for another audience than "https://notes.example.com/mcp". Sign in to this server again.
}
