// Package pin holds a server to the tool definitions that someone has read.
//
// A tool's description is text that the model obeys, and its annotations decide
// its class. A lock file records both, with its schemas. A tool that is new or
// differs from the file is unlisted and refused until it is pinned again.
//
// Pinning covers what a tool says, not what it does.
package pin

import (
	"cmp"
	"context"
	"log/slog"
	"os"
	"sync"

	"github.com/mcpsafe/mcpsafe/internal/cache"
	"github.com/mcpsafe/mcpsafe/internal/tooldef"
	"github.com/mcpsafe/mcpsafe/middleware"
)

// maxWarnings bounds the log, and the memory that keeps it from repeating itself.
const maxWarnings = 1000

// A Lock is a lock file in use. It notices a new version of the file within a second.
type Lock struct {
	path  string
	reads *cache.Cache[struct{}, map[string]string]

	mu      sync.Mutex
	file    os.FileInfo
	digests map[string]string // by tool name
	warned  map[string]bool   // by digest
}

// Open reads the lock file at path, which [Write] made.
func Open(path string) (*Lock, error) {
	l := &Lock{path: path, reads: cache.New[struct{}, map[string]string](cache.Fresh), warned: map[string]bool{}}
	if _, err := l.read(context.Background(), struct{}{}); err != nil {
		return nil, err
	}
	return l, nil
}

func (l *Lock) read(context.Context, struct{}) (map[string]string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	file, err := os.Stat(l.path)
	if err == nil && l.file != nil && os.SameFile(file, l.file) && file.ModTime().Equal(l.file.ModTime()) && file.Size() == l.file.Size() {
		return l.digests, nil
	}
	tools, err := readFile(l.path)
	if err != nil {
		return nil, err
	}
	l.file, l.digests = file, make(map[string]string, len(tools))
	for name, definition := range tools {
		l.digests[name] = tooldef.Digest(definition)
	}
	return l.digests, nil
}

// Stage hides and refuses each tool that differs from the file, and warns logger
// (nil is [slog.Default]) of it once. While the file cannot be read, no tool runs.
func (l *Lock) Stage(logger *slog.Logger) middleware.Stage {
	logger = cmp.Or(logger, slog.Default())
	visible := func(ctx context.Context, call middleware.Call) error {
		// A tool with no digest could not be compiled, and is blocked for that.
		if call.Kind != middleware.KindTool || call.Definition == "" {
			return nil
		}
		digests, err := l.reads.Get(ctx, struct{}{}, l.read)
		if err != nil || digests[call.Target] == call.Definition {
			return err
		}
		what := "has changed since it was reviewed"
		if digests[call.Target] == "" {
			what = "is new and has not been reviewed"
		}
		if l.firstWarning(call.Definition) {
			logger.Warn("mcpsafe: a tool "+what+", so it is refused: see `mcpsafe pin diff`", "tool", call.Target, "pins", l.path)
		}
		return middleware.Deny(middleware.CodeDefinitionChanged,
			"%s %s. Do not retry; the server's operator can review it and pin it.", call.Target, what)
	}
	return middleware.Stage{Name: "pin", Visible: visible}
}

func (l *Lock) firstWarning(digest string) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.warned[digest] || len(l.warned) >= maxWarnings {
		return false
	}
	l.warned[digest] = true
	return true
}
