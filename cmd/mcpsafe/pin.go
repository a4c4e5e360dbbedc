package main

import (
	"context"
	"fmt"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/internal/printable"
	"github.com/mcpsafe/mcpsafe/pin"
)

type pinCommand struct {
	Write pinWriteCommand `cmd:"" help:"Pin a server's tool definitions as they are now, and print what that changes."`
	Diff  pinDiffCommand  `cmd:"" help:"Show how a server's tools differ from the lock file. Exits with 1 if they do."`
}

type pinFlags struct {
	Pins string `default:"mcpsafe.lock" placeholder:"FILE" help:"The lock file (default: ${default})."`
	listFlags
	upstreamFlags
}

// compare prints the changes that find returns, and counts them.
func (f *pinFlags) compare(ctx context.Context, s *session, find func(*mcp.Server) ([]pin.Change, error)) (count int, err error) {
	if !f.given() {
		return 0, errNoServer
	}
	err = withServer(ctx, s, &f.upstreamFlags, func(server *mcp.Server) error {
		changes, err := find(server)
		for _, change := range changes {
			if count++; f.JSON {
				err = s.printJSON(change)
			} else {
				_, err = fmt.Fprintf(s.stdout, "%s: %s\n%s\n", change.Kind, printable.Line(change.Tool), change.Diff)
			}
			if err != nil {
				break
			}
		}
		return err
	})
	return count, err
}

type pinWriteCommand struct {
	Tool []string `sep:"none" placeholder:"NAME" help:"Pin only this tool. Repeatable."`
	pinFlags
}

func (*pinWriteCommand) Help() string {
	return examples("mcpsafe pin write -- npx -y @modelcontextprotocol/server-memory", "mcpsafe pin write --tool read_graph -- npx -y @modelcontextprotocol/server-memory")
}

func (c *pinWriteCommand) Run(ctx context.Context, s *session) error {
	count, err := c.compare(ctx, s, func(server *mcp.Server) ([]pin.Change, error) { return pin.Write(ctx, c.Pins, server, c.Tool...) })
	if err == nil {
		s.notef("Wrote %s. Tools changed in it: %d.", c.Pins, count)
	}
	return err
}

type pinDiffCommand struct {
	pinFlags
}

func (*pinDiffCommand) Help() string {
	return examples("mcpsafe pin diff --pins memory.lock -- npx -y @modelcontextprotocol/server-memory")
}

func (c *pinDiffCommand) Run(ctx context.Context, s *session) error {
	count, err := c.compare(ctx, s, func(server *mcp.Server) ([]pin.Change, error) { return pin.Diff(ctx, c.Pins, server) })
	switch {
	case err != nil:
		return err
	case count > 0:
		return fmt.Errorf("tools that differ from %s: %d; read the changes, then accept them with `mcpsafe pin write`", c.Pins, count)
	}
	s.notef("The server's tools are as %s has them.", c.Pins)
	return nil
}
