// Package demo has two made-up schools, and signs tokens for their made-up staff as Supabase would.
package demo

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/mcpsafe/mcpsafe/examples/schoolgle/internal/access"
	"github.com/mcpsafe/mcpsafe/examples/schoolgle/internal/database"
)

//go:embed sample.sql
var sample string

// The schools. Oakfield has every module, and Riverside only Finance Bot.
const (
	Oakfield  = "a0000000-0000-4000-8000-000000000001"
	Riverside = "b0000000-0000-4000-8000-000000000002"
)

// A Member is one user in one school.
type Member struct{ Label, School, User string }

// The members that the demo has tokens for.
var (
	Admin      = Member{"Oakfield, administrator", Oakfield, "11111111-0000-4000-8000-000000000001"}
	Approver   = Member{"Oakfield, second administrator (to approve in the console)", Oakfield, "11111111-0000-4000-8000-000000000002"}
	Teacher    = Member{"Oakfield, teacher", Oakfield, "11111111-0000-4000-8000-000000000003"}
	OtherAdmin = Member{"Riverside, administrator", Riverside, "11111111-0000-4000-8000-000000000004"}
	Governor   = Member{"Riverside, governor (the same user as Oakfield's teacher)", Riverside, Teacher.User}

	Members = []Member{Admin, Approver, Teacher, OtherAdmin, Governor}
)

// Load migrates an empty database, as its superuser, and adds the sample data.
func Load(ctx context.Context, db *database.DB) error {
	if _, err := db.Migrate(ctx); err != nil {
		return err
	}
	if _, err := db.LoginPool().Exec(ctx, sample); err != nil {
		return fmt.Errorf("loading the sample data: %w", err)
	}
	return nil
}

// NewProject stands in for a Supabase project, with a random secret.
func NewProject() access.Supabase {
	return access.Supabase{URL: "https://demo.invalid", Secret: rand.Text() + rand.Text(), SecretOnly: true}
}

// Claims are those of the member's access token.
func (m Member) Claims(project access.Supabase, life time.Duration) jwt.MapClaims {
	return jwt.MapClaims{
		"iss": project.Issuer(), "aud": "authenticated", "role": "authenticated", "sub": m.User,
		"exp": time.Now().Add(life).Unix(), "app_metadata": map[string]any{"organization_id": m.School},
	}
}

// Sign makes a token with the project's secret.
func Sign(project access.Supabase, claims jwt.MapClaims) string {
	token, _ := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString([]byte(project.Secret)) // Any bytes are an HMAC key.
	return token
}
