package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/mcpsafe/mcpsafe/examples/schoolgle/internal/access"
	"github.com/mcpsafe/mcpsafe/examples/schoolgle/internal/database"
	"github.com/mcpsafe/mcpsafe/examples/schoolgle/internal/demo"
	"github.com/mcpsafe/mcpsafe/examples/schoolgle/internal/mailer"
	"github.com/mcpsafe/mcpsafe/examples/schoolgle/internal/service"
	"github.com/mcpsafe/mcpsafe/store/postgres/postgrestest"
)

const (
	placeholderSender = "office@school.example"
	demoTokenLife     = 30 * 24 * time.Hour
)

func (c serveCommand) runDemo(ctx context.Context, p process) (err error) {
	server, err := postgrestest.Start(ctx)
	if errors.Is(err, postgrestest.ErrNotInstalled) {
		return errors.New("the demo needs PostgreSQL 15 or later, with initdb on PATH. Install it with `apt-get install postgresql`, " +
			"`dnf install postgresql-server` or `brew install postgresql@17 && brew link postgresql@17`. It need not be running")
	}
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Stop()) }()
	if c.MailFolder == "" {
		if c.MailFolder, err = os.MkdirTemp("", "schoolgle-mail-"); err != nil {
			return err
		}
		defer os.RemoveAll(c.MailFolder)
	}
	if c.Listen == "" {
		c.Console = cmp.Or(c.Console, "127.0.0.1:0") // No other process could approve a call.
	}

	opts := service.Options{Supabase: demo.NewProject(), Secrets: [][]byte{[]byte(rand.Text() + rand.Text())}}
	if opts.Mailer, err = mailer.Folder(c.MailFolder, placeholderSender); err != nil {
		return err
	}
	tokenOf := func(m demo.Member) string { return demo.Sign(opts.Supabase, m.Claims(opts.Supabase, demoTokenLife)) }
	opts.LocalToken = tokenOf(demo.Admin)
	return withDatabase(ctx, server.URL(), func(db *database.DB) error {
		if err := demo.Load(ctx, db); err != nil {
			return err
		}
		key, _, err := access.CreateKey(ctx, db, access.Key{School: demo.Oakfield, Name: "Demo partner", Permissions: []string{"read:financials", "read:evidence"}})
		if err != nil {
			return err
		}
		fmt.Fprintln(p.stderr, "Demo: two made-up schools in a private PostgreSQL, which is removed at exit. Oakfield has every module, Riverside only Finance Bot.")
		for _, m := range demo.Members {
			fmt.Fprintf(p.stderr, "%s:\n  %s\n", m.Label, tokenOf(m))
		}
		fmt.Fprintf(p.stderr, "Oakfield, partner's API key:\n  %s\nDatabase:\n  %s\nE-mails are not sent, but written to:\n  %s\n", key, server.URL(), c.MailFolder)
		if c.Listen == "" {
			fmt.Fprintln(p.stderr, "On stdio you are Oakfield's administrator.")
		}
		opts.DB = db
		return c.serve(ctx, p, opts, "")
	})
}
