package main

import (
	"bufio"
	"context"
	"encoding/csv"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/mcpsafe/mcpsafe/audit"
	"github.com/mcpsafe/mcpsafe/internal/printable"
)

type auditExportCommand struct {
	Format string `enum:"jsonl,csv" default:"jsonl" placeholder:"FORMAT" help:"jsonl (the default), or csv for a spreadsheet."`
	auditFilterFlags
	listFlags
}

func (c *auditExportCommand) Run(ctx context.Context, s *session) (err error) {
	if c.JSON && c.Format == "csv" {
		return usagef("--json contradicts --format csv: leave one out")
	}
	archive, filter, err := c.open(ctx, s)
	if err != nil {
		return err
	}
	out := bufio.NewWriter(s.stdout)
	defer func() {
		if flushErr := out.Flush(); err == nil {
			err = flushErr
		}
	}()
	buffered := &session{stdout: out}
	write := func(e audit.Entry) error { return buffered.printJSON(e) }
	if c.Format == "csv" {
		if write, err = startCSV(out); err != nil {
			return err
		}
	}
	for e, err := range audit.Entries(ctx, archive, filter) {
		if err == nil {
			err = write(e)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

var csvHeader = []string{
	"time", "call", "server", "session", "tenant", "user", "key", "method", "name", "class", "module", "risk",
	"arguments", "result", "outcome", "code", "error", "count", "durationMs", "approvalId", "approvedBy",
	"transport", "remote", "client",
}

// startCSV writes the header, and returns what writes an entry. The caller flushes out.
func startCSV(out *bufio.Writer) (func(audit.Entry) error, error) {
	table := csv.NewWriter(out) // It adds no buffer of its own to a bufio.Writer.
	return func(e audit.Entry) error {
		cells := []string{
			e.Time.Format(time.RFC3339Nano), e.Call, e.Server, e.Session, e.Tenant, e.User, e.Key,
			e.Method, e.Name, e.Class, e.Module, string(e.Risk), string(e.Arguments), string(e.Result),
			string(e.Outcome), string(e.Code), e.Error, strconv.FormatInt(max(e.Count, 1), 10),
			strconv.FormatInt(e.DurationMs, 10), e.ApprovalID, e.ApprovedBy, e.Transport, e.Remote, e.Client,
		}
		for i, cell := range cells {
			cells[i] = spreadsheetText(cell)
		}
		return table.Write(cells)
	}, table.Write(csvHeader)
}

// In many languages a spreadsheet also starts a cell after a semicolon.
var formulaStart = regexp.MustCompile(`(^|;)([ "]*[` + formulaSigns + `])`)

const formulaSigns = "-=+@＝＋－＠"

// spreadsheetText puts an apostrophe before whatever a spreadsheet might run as a formula.
func spreadsheetText(cell string) string {
	cell = printable.Line(cell)
	if !strings.ContainsAny(cell, formulaSigns) {
		return cell
	}
	return formulaStart.ReplaceAllString(cell, "$1'$2")
}
