package approval

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/internal/printable"
	"github.com/mcpsafe/mcpsafe/internal/shard"
	"github.com/mcpsafe/mcpsafe/middleware"
)

const (
	maxShownArguments  = 50
	maxShownValueBytes = 1000
	maxStandingPerPart = 65_536 / shard.Count

	rememberField = "remember"
)

// confirm returns nil if the caller's user agrees to the call.
func (r *Runner) confirm(ctx context.Context, call middleware.Call) error {
	subject := confirmed{call.Caller.Tenant, call.Caller.User, call.Caller.Key, call.Origin.Session, call.Definition}
	if r.standing.covers(subject) {
		return nil
	}
	message, err := question(r.cfg.Server, call)
	if err != nil {
		return err
	}
	fields := map[string]any{}
	if r.cfg.Standing > 0 {
		fields[rememberField] = map[string]any{
			"type": "boolean", "default": false,
			"title": fmt.Sprintf("Do not ask again about %s for %s", printable.Line(call.Name), inMinutes(r.cfg.Standing)),
		}
	}
	answer, err := call.Ask(ctx, "confirm", &mcp.ElicitParams{Message: message, RequestedSchema: map[string]any{"type": "object", "properties": fields}})
	if err != nil {
		return err
	}
	if answer.Action != "accept" {
		return middleware.Deny(middleware.CodeDeclined, "The user did not agree to %s, so it did not run. Do not retry or work around it; ask them what they want instead.", call.Name)
	}
	if r.cfg.Standing > 0 && answer.Content[rememberField] == true {
		r.standing.add(subject, r.cfg.Standing)
	}
	return nil
}

// question puts each argument on a line of its own, so that a long one cannot push another out of sight.
func question(server string, call middleware.Call) (string, error) {
	var arguments map[string]json.RawMessage
	if err := json.Unmarshal(shownArguments(call), &arguments); err != nil {
		return "", err
	}
	lines := []string{fmt.Sprintf("Allow %s on %s? (%s, %s risk)", printable.Line(call.Name), printable.Line(server), call.Rule.Class, call.Rule.Risk)}
	for i, name := range slices.Sorted(maps.Keys(arguments)) {
		if i == maxShownArguments {
			lines = append(lines, fmt.Sprintf("[%d more arguments are not shown]", len(arguments)-i))
			break
		}
		lines = append(lines, printable.Line(cut(name, 100)+": "+cut(string(arguments[name]), maxShownValueBytes)))
	}
	return strings.Join(lines, "\n"), nil
}

func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return fmt.Sprintf("%s [%d more bytes are not shown]", strings.ToValidUTF8(text[:limit], ""), len(text)-limit)
}

func inMinutes(d time.Duration) string {
	if d > time.Minute && d%time.Minute == 0 {
		return fmt.Sprintf("%d minutes", d/time.Minute)
	}
	return d.String()
}

// confirmed is what a standing confirmation covers. The definition stands for the tool as the user saw it.
type confirmed struct{ tenant, user, key, session, definition string }

type standingConfirmations struct {
	until shard.Map[confirmed, time.Time]
}

func (s *standingConfirmations) covers(subject confirmed) bool {
	part := s.until.Lock(subject)
	defer part.Unlock()
	return time.Now().Before(part.Items[subject])
}

func (s *standingConfirmations) add(subject confirmed, length time.Duration) {
	part := s.until.Lock(subject)
	defer part.Unlock()
	now := time.Now()
	if part.Sweep(now, now.After); len(part.Items) < maxStandingPerPart {
		part.Put(subject, now.Add(length))
	}
}
