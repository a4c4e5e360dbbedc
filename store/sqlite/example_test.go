package sqlite_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/mcpsafe/mcpsafe/authn"
	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/store/sqlite"
)

func Example() {
	folder, err := os.MkdirTemp("", "example")
	if err != nil {
		fmt.Println(err)
		return
	}
	defer os.RemoveAll(folder)

	ctx := context.Background()
	store, err := sqlite.Open(ctx, filepath.Join(folder, "mcpsafe.db"))
	if err != nil {
		fmt.Println(err)
		return
	}
	defer store.Close() // after the guards that have it as their Config.Store

	// This is what "mcpsafe keys create" does. The first result is the key to hand over.
	_, key, err := authn.CreateKey(ctx, store, authn.Key{Tenant: "default", User: "ada", Grants: []middleware.Grant{{Role: "editor"}}})
	fmt.Println(key.User, key.Enabled, err)
	// Output: ada true <nil>
}
