package mcpsafe

import (
	"context"
	"fmt"
	"maps"
	"strings"

	"github.com/mcpsafe/mcpsafe/middleware"
)

// Findings returns the ways in which the policy does not fit the server: each
// rule that matches nothing, and each target that is blocked because its rule cannot be applied.
func (e *Explainer) Findings(ctx context.Context) ([]string, error) {
	targets, err := e.chain.Targets(ctx)
	if err != nil {
		return nil, err
	}
	var findings []string
	for _, t := range targets {
		if t.Problem == nil {
			continue
		}
		if _, err := e.book.rule(t.Kind, t.Name, t.Class); err != nil {
			findings = append(findings, err.Error())
			continue
		}
		finding := fmt.Sprintf("the %s %q is blocked: %v", t.Kind, t.Name, t.Problem)
		sources := e.book.sources(t.Kind, t.Name, t.Class)
		maps.DeleteFunc(sources, func(key, _ string) bool { return !strings.HasPrefix(t.Problem.Error(), key) })
		for _, source := range sources {
			finding = source + ": " + finding
		}
		findings = append(findings, finding)
	}
	if e.standIn != nil {
		return findings, nil
	}
	return append(findings, e.book.unmatchedAmong(targets)...), nil
}

func (b *rulebook) unmatchedAmong(targets []middleware.Target) []string {
	names := map[middleware.Kind][]string{}
	for _, t := range targets {
		names[t.Kind] = append(names[t.Kind], t.Name)
	}
	var warnings []string
	for _, kind := range []middleware.Kind{middleware.KindTool, middleware.KindResource, middleware.KindPrompt} {
		warnings = append(warnings, b.unmatched(kind, names[kind])...)
	}
	return warnings
}
