package sqlite_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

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

	fmt.Println("readable:", store.Ping(ctx) == nil)
	// Output: readable: true
}
