package pin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/aymanbagabas/go-udiff"
	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/internal/introspect"
	"github.com/mcpsafe/mcpsafe/internal/suggest"
	"github.com/mcpsafe/mcpsafe/internal/tooldef"
)

// A Change is one tool on which a server and a lock file differ.
type Change struct {
	Tool string `json:"tool"`
	Kind string `json:"kind"` // "new", "changed" or "removed"
	// Diff is a unified diff from the pinned definition to the server's,
	// with invisible characters spelt out.
	Diff string `json:"diff"`
}

// Diff compares the lock file at path with a server that is not protected yet.
func Diff(ctx context.Context, path string, server *mcp.Server) ([]Change, error) {
	pinned, err := readFile(path)
	if err != nil {
		return nil, err
	}
	offered, err := definitionsOf(ctx, server)
	if err != nil {
		return nil, err
	}
	return changes(pinned, offered)
}

// Write pins the named tools of a server that is not protected yet, or with no
// names all of them, and returns what that changed. It creates the file if need be.
func Write(ctx context.Context, path string, server *mcp.Server, tools ...string) ([]Change, error) {
	pinned, err := readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		pinned, err = definitions{}, nil
	}
	if err != nil {
		return nil, err
	}
	offered, err := definitionsOf(ctx, server)
	if err != nil {
		return nil, err
	}
	next := offered
	if len(tools) > 0 {
		next = maps.Clone(pinned)
	}
	for _, name := range tools {
		switch {
		case offered[name] != nil:
			next[name] = offered[name]
		case pinned[name] != nil:
			delete(next, name)
		default:
			return nil, fmt.Errorf("the server has no tool %q%s", name, suggest.Hint(name, slices.Collect(maps.Keys(offered))))
		}
	}
	made, err := changes(pinned, next)
	if err == nil {
		err = writeFile(path, next)
	}
	if err != nil {
		return nil, fmt.Errorf("writing the lock file %q: %w", path, err)
	}
	return made, nil
}

func definitionsOf(ctx context.Context, server *mcp.Server) (definitions, error) {
	tools, err := introspect.Tools(ctx, server)
	if err != nil {
		return nil, fmt.Errorf("listing the server's tools: %w", err)
	}
	all := make(definitions, len(tools))
	for _, tool := range tools {
		if all[tool.Name], err = tooldef.Of(tool); err != nil {
			return nil, fmt.Errorf("tool %q: %w", tool.Name, err)
		}
	}
	return all, nil
}

func changes(pinned, offered definitions) ([]Change, error) {
	both := maps.Clone(pinned)
	maps.Copy(both, offered)
	var all []Change
	for _, name := range slices.Sorted(maps.Keys(both)) {
		change := Change{Tool: name, Kind: "changed"}
		switch {
		case bytes.Equal(pinned[name], offered[name]):
			continue
		case pinned[name] == nil:
			change.Kind = "new"
		case offered[name] == nil:
			change.Kind = "removed"
		}
		var sides [2]string
		for i, side := range []definitions{pinned, offered} {
			if side[name] != nil {
				text, err := indent(side[name])
				if err != nil {
					return nil, err
				}
				sides[i] = string(text)
			}
		}
		change.Diff = udiff.Unified("pinned", "server", sides[0], sides[1])
		all = append(all, change)
	}
	return all, nil
}
