//go:build !linux && !darwin

package keeper

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"time"
)

// Supports reports that nothing can be supervised here.
func Supports(Options) error {
	return fmt.Errorf("supervising processes needs Linux or macOS, not %s: %w", runtime.GOOS, errors.ErrUnsupported)
}

// A Client cannot be had on this system.
type Client struct{}

// Start fails.
func Start(options Options) (*Client, error) { return nil, Supports(options) }

// Launch fails.
func (*Client) Launch(Launch, [3]*os.File, func(Report)) (uint64, int, error) { return 0, 0, ErrGone }

// Measure fails.
func (*Client) Measure(uint64, bool) (Report, error) { return Report{}, ErrGone }

// Stop has nothing to stop.
func (*Client) Stop(uint64, string, time.Duration) {}

// Gone is always true.
func (*Client) Gone() bool { return true }

// Close has nothing to close.
func (*Client) Close() {}
