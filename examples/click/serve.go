package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"github.com/mcpsafe/mcpsafe/examples/click/internal/action"
	"github.com/mcpsafe/mcpsafe/examples/click/internal/invoke"
	"github.com/mcpsafe/mcpsafe/examples/click/internal/review"
)

const (
	defaultWeb   = "127.0.0.1:8787"
	anyLocalPort = "127.0.0.1:0"
)

func (c command) serve(ctx context.Context) (err error) {
	s := settings{log: slog.New(slog.NewJSONHandler(c.stderr, nil)), direct: map[string]invoke.Direct{}}
	listen := c.String("listen", "", "serve MCP, the review page and the relay on this `address`, instead of stdio")
	web := c.String("web", "", "on stdio, serve the review page and the relay on this `address` (default "+defaultWeb+")")
	demo := c.Bool("demo", false, "serve a made-up timesheet app, and tools inferred from a recording of it")
	c.StringVar(&s.dir, "dir", "", dirHelp)
	c.StringVar(&s.policyFile, "policy", "", policyHelp)
	c.Func("token", "for direct_token actions, `ORIGIN=VARIABLE`: a site, and the environment variable with its token (repeatable)", s.addToken)
	c.list("allow-host", "answer to this host `name`, as is needed behind a reverse proxy", &s.http.AllowedHosts)
	c.list("trust-proxy", "believe X-Forwarded-For from this `address` or CIDR range", &s.http.TrustedProxies)
	if err := c.parse(0); err != nil {
		return err
	}
	switch {
	case *listen != "" && *web != "":
		return usageError{errors.New("--listen serves the review page too, so leave out --web")}
	case *demo && s.dir != "":
		return usageError{errors.New("the demo keeps nothing, so leave out --dir")}
	}
	s.stdio = *listen == ""
	address := cmp.Or(*listen, *web, defaultWeb)
	if *demo {
		address = cmp.Or(*listen, *web, anyLocalPort)
		stop, err := startDemo(ctx, &s)
		if err != nil {
			return err
		}
		defer stop()
	}
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("%w (if click is running already, let clients share it with --listen; or give another address)", err)
	}
	defer listener.Close()
	a, err := open(ctx, s)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.close()) }()
	if *demo {
		if err := a.introduceDemo(ctx, c.stderr); err != nil {
			return err
		}
	}
	if !s.stdio {
		fmt.Fprintf(c.stderr, "Serving MCP at http://%s/mcp\n", listener.Addr())
	}
	fmt.Fprintf(c.stderr, "The review page is at http://%s%s\n", listener.Addr(), review.Root)

	if !s.stdio {
		return a.guard.Serve(ctx, listener, a.handler())
	}
	beside, stop := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() { served <- a.guard.Serve(beside, listener, a.handler()) }()
	err = a.guard.ServeStdio(ctx, strings.TrimSpace(os.Getenv("MCPSAFE_KEY")))
	stop()
	return errors.Join(err, <-served)
}

// addToken binds a token to its site here, so that no edit of an action can send it elsewhere.
func (s *settings) addToken(value string) error {
	site, variable, _ := strings.Cut(value, "=")
	if !action.IsOrigin(site) || variable == "" {
		return errors.New("write it as https://api.example.com=VARIABLE")
	}
	u, _ := url.Parse(site)
	if address, _ := netip.ParseAddr(u.Hostname()); u.Scheme != "https" && u.Hostname() != "localhost" && !address.IsLoopback() {
		return errors.New("a token needs https, except on this computer")
	}
	token := strings.TrimSpace(os.Getenv(variable))
	if token == "" {
		return errors.New("that environment variable is not set")
	}
	s.direct[site] = invoke.Direct{Label: "the server's token", Site: site, Token: token}
	return nil
}
