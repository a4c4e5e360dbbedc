// Package access turns Schoolgle's tables into what the guard asks for: callers,
// a policy, modules and limits.
package access

import (
	"context"
	_ "embed"
	"fmt"
	"slices"

	"github.com/jackc/pgx/v5"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/examples/schoolgle/internal/database"
	"github.com/mcpsafe/mcpsafe/middleware"
)

//go:embed policy.yaml
var fixedPolicy []byte

// A Definition is an active row of tool_definitions.
type Definition struct {
	Tool, Title, Description, Module string
	Risk                             middleware.Risk
	RequiresApproval                 bool
	Sensitive                        []string
}

// Definitions returns the active tools, in order of name.
func Definitions(ctx context.Context, db *database.DB) (all []Definition, err error) {
	err = db.AsServer(ctx, func(tx pgx.Tx) error {
		rows, _ := tx.Query(ctx, `
			SELECT tool_key, tool_name, coalesce(description, ''), module_key, risk_level, requires_approval, sensitive_fields
			FROM tool_definitions WHERE is_active ORDER BY tool_key`)
		all, err = pgx.CollectRows(rows, pgx.RowToStructByPos[Definition])
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading tool_definitions: %w", err)
	}
	return all, nil
}

// Policy joins policy.yaml and the definitions. High risk needs approval whatever the row says.
func Policy(definitions []Definition) (*mcpsafe.Policy, error) {
	policy, err := mcpsafe.ParsePolicy(fixedPolicy)
	if err != nil {
		return nil, err
	}
	for _, d := range definitions {
		rule := policy.Tools[d.Tool]
		rule.Module, rule.Risk, rule.Gate = d.Module, d.Risk, middleware.Allow
		rule.Sensitive = append(rule.Sensitive, d.Sensitive...)
		if d.RequiresApproval || d.Risk == middleware.RiskHigh {
			rule.Gate = middleware.Approve
		}
		policy.Tools[d.Tool] = rule
	}
	return policy, nil
}

// Permissions returns those that a key can be given, in order.
func Permissions() ([]string, error) {
	policy, err := Policy(nil)
	if err != nil {
		return nil, err
	}
	var all []string
	for _, rule := range policy.Tools {
		if rule.Permission != "" {
			all = append(all, rule.Permission)
		}
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}
