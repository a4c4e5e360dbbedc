// Package settings imports so little that it is initialised before procmgr, in the helper too.
package settings

import "os"

// It needs a variable and a file in the working folder, and with ONCE set it cannot run twice.
func init() {
	name := os.Getenv("SETTINGS")
	if _, err := os.Stat(name); err != nil {
		os.Exit(3)
	}
	if os.Getenv("ONCE") != "" {
		os.Remove(name)
	}
}
