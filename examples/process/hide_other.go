//go:build !linux

package main

// hideFromChildren has no /proc to close.
func hideFromChildren() error { return nil }
