package mcpsafe

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpsafe/mcpsafe/internal/suggest"
	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/rbac"
)

const defaultFlood = "200/s"

var policyKinds = []middleware.Kind{middleware.KindTool, middleware.KindResource, middleware.KindPrompt, middleware.KindMethod}

// A rulebook is a compiled policy. It is immutable.
type rulebook struct {
	policy  *Policy
	roles   *rbac.Roles
	flood   middleware.Rate // zero for none
	canHold bool            // some call may need confirmation or approval
	lookups []string        // every via, sorted
	modules []string        // every module but core, sorted

	roleNames []string // sorted
	origin    policyOrigin
	classes   map[string]ClassRule
	sections  map[middleware.Kind]ruleSection
	// restrictsAccess is set once any rule names a permission or a module. A
	// resource or prompt could then leak what a tool guards, so each needs a rule.
	restrictsAccess bool
}

// newRulebook keeps p, which must come from a [policyChecker], and adds to its report.
func newRulebook(p *Policy, report *policyReport) (*rulebook, error) {
	b := &rulebook{
		policy:    p,
		roles:     compileRoles(p.Roles, report),
		flood:     checkedRate(cmp.Or(p.Flood, defaultFlood)),
		roleNames: slices.Sorted(maps.Keys(p.Roles)),
		origin:    p.origin,
		classes:   p.Classes,
		sections:  map[middleware.Kind]ruleSection{},
	}
	for _, class := range p.Classes {
		b.canHold = b.canHold || gateHolds(class.Gate)
	}
	for i, rules := range []map[string]Rule{p.Tools, p.Resources, p.Prompts, p.Methods} {
		b.sections[policyKinds[i]] = newRuleSection(policyKinds[i], rules)
		for _, rule := range rules {
			b.noteNeeds(rule)
		}
	}
	b.lookups, b.modules = sortedSet(b.lookups), sortedSet(b.modules)
	b.reportCertainFaults(report)
	if err := report.err(); err != nil {
		return nil, err
	}
	return b, nil
}

func compileRoles(roles map[string]rbac.Role, report *policyReport) *rbac.Roles {
	compiled, err := rbac.Compile(roles)
	if err != nil {
		path := policyPath{"roles"}
		if fault, ok := errors.AsType[*rbac.RoleError](err); ok {
			path = path.to(fault.Role, "inherits")
		}
		report.add(path, "%v", err)
	}
	return compiled
}

func (b *rulebook) noteNeeds(rule Rule) {
	b.canHold = b.canHold || gateHolds(rule.Gate) || rule.ApproveUnless != nil
	b.restrictsAccess = b.restrictsAccess || rule.Permission != "" || rule.Module != ""
	if rule.Module != "" && rule.Module != middleware.CoreModule {
		b.modules = append(b.modules, rule.Module)
	}
	for _, source := range rule.Scope {
		if source.Via != "" {
			b.lookups = append(b.lookups, source.Via)
		}
	}
}

// reportCertainFaults merges the rules for each name and pattern in the policy,
// and reports what is wrong whatever the server turns out to offer.
func (b *rulebook) reportCertainFaults(report *policyReport) {
	unsound := map[[2]string]bool{}
	for entry := range report.faulty {
		if entry[0] == "classes" {
			return // any gate might be other than was meant
		}
		unsound[entry] = true
	}
	for _, kind := range policyKinds {
		for _, rule := range b.sections[kind].all {
			if report.full {
				return
			}
			for _, fault := range b.certainFaults(kind, rule, unsound) {
				if fault.path.entry() != rule.path.entry() {
					fault.message = fmt.Sprintf("for %s, %s", rule.path, fault.message)
				}
				report.add(fault.path, "%s", fault.message)
			}
		}
	}
}

func (b *rulebook) certainFaults(kind middleware.Kind, rule *namedRule, unsound map[[2]string]bool) []mergeFault {
	var certain []mergeFault
	for i, class := range possibleClasses(kind, rule.name) {
		m := b.merge(kind, rule.name, class)
		if slices.ContainsFunc(m.matched, func(r *namedRule) bool { return unsound[r.path.entry()] }) {
			return nil
		}
		if i == 0 {
			certain = slices.DeleteFunc(slices.Clone(m.faults), func(f mergeFault) bool { return m.curable(rule, f) })
		}
		certain = slices.DeleteFunc(certain, func(f mergeFault) bool {
			return !slices.ContainsFunc(m.faults, func(g mergeFault) bool { return slices.Equal(f.path, g.path) })
		})
		if len(certain) == 0 {
			return nil
		}
	}
	return certain
}

// curable reports whether a pattern's fault may be put right, for the targets that exist, by a narrower rule.
func (m *ruleMerge) curable(pattern *namedRule, fault mergeFault) bool {
	return m.exact == nil && fault.cure != nil &&
		slices.ContainsFunc(m.book.sections[m.kind].all, func(other *namedRule) bool {
			return fault.cure(other) && patternOverlaps(pattern.name, other.name) && !slices.Contains(m.matched, other)
		})
}

// possibleClasses returns the classes that a target could be found to have, whatever its annotations.
func possibleClasses(kind middleware.Kind, name string) []middleware.Class {
	switch {
	case kind == middleware.KindResource || kind == middleware.KindPrompt:
		return []middleware.Class{middleware.Read}
	case isPattern(name):
		return policyClasses
	case kind == middleware.KindMethod:
		return []middleware.Class{middleware.Classify(name, nil)}
	}
	var classes []middleware.Class
	for _, hints := range []*mcp.ToolAnnotations{nil, {ReadOnlyHint: true}, {DestructiveHint: new(false)}, {DestructiveHint: new(true)}} {
		if class := middleware.Classify(name, hints); class != middleware.Unknown {
			classes = append(classes, class)
		}
	}
	if len(classes) == 0 {
		return []middleware.Class{middleware.Unknown}
	}
	return classes
}

// rule merges the rules that match a target, for which [middleware.Classify] found class.
// With an error, which is for the operator, comes the zero Rule, which blocks.
// The schemas in the result belong to the rulebook and must not be changed.
func (b *rulebook) rule(kind middleware.Kind, name string, class middleware.Class) (middleware.Rule, error) {
	m := b.merge(kind, name, class)
	if len(m.faults) == 0 {
		return m.rule, nil
	}
	report := policyReport{origin: b.origin}
	for _, fault := range m.faults {
		report.add(fault.path, "for the %s %q, %s", kind, shorten(name, maxKeyRunesShown), fault.message)
	}
	return middleware.Rule{}, report.err()
}

// wouldHold reports whether a target's class or any of its rules has a gate that holds, overridden or not.
func (b *rulebook) wouldHold(kind middleware.Kind, name string, class middleware.Class) bool {
	m := b.merge(kind, name, class)
	ofClass, _ := m.classRule()
	return gateHolds(ofClass.Gate) || slices.ContainsFunc(m.matched, func(r *namedRule) bool { return gateHolds(r.Gate) })
}

// sources says where each key of a target's rule was set, such as
// `policy.yaml:12 (tools."debug_*")`. Several places are joined by commas; a default is absent.
func (b *rulebook) sources(kind middleware.Kind, name string, class middleware.Class) map[string]string {
	sources := map[string]string{}
	for key, entries := range b.merge(kind, name, class).setBy {
		places := make([]string, len(entries))
		for i, entry := range entries {
			places[i] = b.origin.cite(entry, key)
		}
		sources[key] = strings.Join(places, ", ")
	}
	return sources
}

// unmatched returns a warning for each rule of a kind that matches none of the server's names.
func (b *rulebook) unmatched(kind middleware.Kind, names []string) []string {
	var warnings []string
	for _, rule := range b.sections[kind].all {
		if rule.name == "*" || slices.ContainsFunc(names, func(name string) bool { return patternMatches(rule.name, name) }) {
			continue
		}
		message := fmt.Sprintf("matches no %s of the server%s", kind, suggest.Hint(rule.name, names))
		warnings = append(warnings, b.origin.describe(b.origin.line(rule.path), rule.path, message))
	}
	return warnings
}
