package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/mcpsafe/mcpsafe/authn"
	"github.com/mcpsafe/mcpsafe/examples/process/internal/config"
	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/procmgr"
)

const demoOrders = `# Made-up sample data
order,item,quantity
1001,kettle,2
1002,teapot,1
1003,mug,12
`

// runDemo serves a temporary folder. Its argument rule allows no path that leads out.
func runDemo(ctx context.Context, o options) error {
	folder, err := os.MkdirTemp("", "mcp-process-demo-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(folder)
	work := filepath.Join(folder, "work")
	if err := os.Mkdir(work, 0o700); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(work, "orders.csv"), []byte(demoOrders), 0o600); err != nil {
		return err
	}
	file := config.Defaults()
	file.AllowedExecutables, file.AllowedWorkingDirectories = []string{"echo", "sleep", "ls", "cat", "head", "wc"}, []string{work}
	inFolder := procmgr.ArgumentRule{Allow: []string{`-\w+`, `\w[\w.]*`}}
	file.ArgumentRules = map[string]procmgr.ArgumentRule{"ls": inFolder, "cat": inFolder, "head": inFolder, "wc": inFolder}
	file.MaxLaunchesPerMinute, file.DefaultResourceLimits.MaxMemoryMB = new(120), 256
	if o.store = ""; o.listen != "" {
		o.store = filepath.Join(folder, "demo.db")
	}
	fmt.Fprintln(os.Stderr, "Demo: echo, sleep, ls, cat, head and wc really run, in a temporary folder that holds a made-up orders.csv.")
	return serve(ctx, o, file, "the demo")
}

func printDemoKeys(ctx context.Context, store authn.KeyStore) error {
	fmt.Fprintln(os.Stderr, "Keys of its made-up users:")
	for _, role := range []string{"admin", "operator"} {
		key, _, err := authn.CreateKey(ctx, store, authn.Key{Tenant: "default", User: "demo-" + role, Grants: []middleware.Grant{{Role: role}}})
		if err != nil {
			return err
		}
		fmt.Fprintf(os.Stderr, "  %-9s %s\n", role, key)
	}
	return nil
}
