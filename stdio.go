package mcpsafe

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/mcpsafe/mcpsafe/internal/lineconn"
	"github.com/mcpsafe/mcpsafe/middleware"
)

// hangUpWait is how long a connection that has ended waits for a client that does not read.
const hangUpWait = 5 * time.Second

// ServeStdio serves one client on standard input and output; see [Guard.ServeStream].
func (g *Guard) ServeStdio(ctx context.Context, token string) error {
	return g.ServeStream(ctx, token, os.Stdin, os.Stdout)
}

// ServeStream serves one client that writes a JSON-RPC message a line. Each
// request is authenticated anew with token; one that is bad from the start is an
// error at once. A malformed line is answered and the connection lives on.
//
// It returns nil when in ends or the guard shuts down, and ctx's error when ctx
// ends. Calls under way then have two seconds to finish. It closes neither stream.
func (g *Guard) ServeStream(ctx context.Context, token string, in io.Reader, out io.Writer) error {
	g.serving.Add(1)
	defer g.serving.Add(-1)
	if g.closing.Err() != nil {
		return errors.New("mcpsafe: the guard has been shut down")
	}
	v := &visit{guard: g, token: middleware.NewToken(strings.TrimSpace(token))}
	signingIn, cancel := context.WithTimeout(ctx, authTimeout)
	caller, err := v.authenticate(signingIn)
	cancel()
	// An outage may pass, and each request will say so until it has.
	if err != nil && middleware.AsDenial(err).Code != middleware.CodeUnavailable {
		return fmt.Errorf("mcpsafe: %w", v.refused(ctx, caller, err))
	}

	conn := lineconn.New(in, out, g.cfg.Stdio.MaxLineBytes, func(reason string) {
		refusal := g.inForce.Load().flood.Caller(caller)
		if refusal == nil {
			refusal = middleware.Deny(middleware.CodeInvalidArguments, "%s", reason)
		}
		_ = v.refused(ctx, caller, refusal) // The connection has an answer of its own.
	})
	defer conn.Close()
	session, err := g.server.Connect(context.WithValue(context.WithoutCancel(ctx), stdioVisitKey{}, v), conn, nil)
	if err != nil {
		return fmt.Errorf("mcpsafe: %w", err)
	}
	defer context.AfterFunc(ctx, conn.End)()
	defer context.AfterFunc(g.drained, conn.End)()

	ended := make(chan error, 1)
	go func() { ended <- session.Wait() }()
	<-conn.Ended()
	select {
	case err = <-ended:
	case <-time.After(hangUpWait):
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return err
}
