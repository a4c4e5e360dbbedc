package mcpsafe

import (
	"maps"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpsafe/mcpsafe/internal/strictyaml"
	"github.com/mcpsafe/mcpsafe/internal/suggest"
	"github.com/mcpsafe/mcpsafe/middleware"
	"github.com/mcpsafe/mcpsafe/rbac"
)

// A policyDecoder fills a Policy from a file's tree. It judges keys and shapes
// only: values are the [policyChecker]'s job, so that literals get the same checks.
type policyDecoder struct{ *policyReport }

// A policyValue is a node and the way to it.
type policyValue struct {
	*strictyaml.Node
	path policyPath
}

// policyFields holds the reader of each key that a mapping may have.
type policyFields map[string]func(policyValue)

func readInto[T any](field *T, read func(policyValue) T) func(policyValue) {
	return func(v policyValue) { *field = read(v) }
}

func textInto[T ~string](d policyDecoder, field *T) func(policyValue) {
	return func(v policyValue) { *field = T(d.text(v)) }
}

func sectionInto[T any](d policyDecoder, field *map[string]T, read func(policyValue) T) func(policyValue) {
	return func(v policyValue) {
		if v.Kind != strictyaml.Null {
			*field = readEntries(d, v, read)
		}
	}
}

func readEntries[T any](d policyDecoder, v policyValue, read func(policyValue) T) map[string]T {
	entries := map[string]T{}
	for _, member := range d.members(v) {
		entries[member.Key] = read(member)
	}
	return entries
}

func (d policyDecoder) policy(root *strictyaml.Node) *Policy {
	p := new(Policy)
	d.fields(policyValue{Node: root}, policyFields{
		"version":   readInto(&p.Version, d.version),
		"roles":     sectionInto(d, &p.Roles, d.role),
		"flood":     textInto(d, &p.Flood),
		"classes":   sectionInto(d, &p.Classes, d.class),
		"tools":     sectionInto(d, &p.Tools, d.rule),
		"resources": sectionInto(d, &p.Resources, d.rule),
		"prompts":   sectionInto(d, &p.Prompts, d.rule),
		"methods":   sectionInto(d, &p.Methods, d.rule),
	})
	return p
}

func (d policyDecoder) version(v policyValue) int {
	if text := d.text(v); text != "" && text != "1" && text != "1.0" {
		d.refuse(v, unknownPolicyVersion, text)
	}
	return policyVersion
}

// role takes nothing for an empty role or list, since that can only grant less.
func (d policyDecoder) role(v policyValue) (role rbac.Role) {
	list := func(v policyValue) []string {
		if v.Kind == strictyaml.Null {
			return nil
		}
		return d.list(v)
	}
	if v.Kind != strictyaml.Null {
		d.fields(v, policyFields{"inherits": readInto(&role.Inherits, list), "permissions": readInto(&role.Permissions, list)})
	}
	return role
}

func (d policyDecoder) class(v policyValue) (class ClassRule) {
	d.fields(v, policyFields{"gate": textInto(d, &class.Gate), "limit": textInto(d, &class.Limit), "per": textInto(d, &class.Per)})
	return class
}

func (d policyDecoder) rule(v policyValue) (rule Rule) {
	d.fields(v, policyFields{
		"class":          textInto(d, &rule.Class),
		"permission":     textInto(d, &rule.Permission),
		"gate":           textInto(d, &rule.Gate),
		"risk":           textInto(d, &rule.Risk),
		"limit":          textInto(d, &rule.Limit),
		"per":            textInto(d, &rule.Per),
		"module":         textInto(d, &rule.Module),
		"scope":          func(v policyValue) { rule.Scope, rule.AnyScope = d.scope(v) },
		"inject":         readInto(&rule.Inject, d.inject),
		"sensitive":      readInto(&rule.Sensitive, d.list),
		"mask":           readInto(&rule.Mask, d.flag),
		"require":        readInto(&rule.Require, d.condition),
		"approve_unless": readInto(&rule.ApproveUnless, d.condition),
	})
	return rule
}

func (d policyDecoder) scope(v policyValue) (sources map[string]ScopeSource, isAny bool) {
	if v.Kind != strictyaml.Scalar {
		return readEntries(d, v, d.scopeSource), false
	}
	if isAny = strings.EqualFold(strings.TrimSpace(v.Text), anyScope); !isAny {
		d.refuse(v, "%q is not a scope: write any, or a kind and its argument, such as {project: projectId}", v.Text)
	}
	return nil, isAny
}

func (d policyDecoder) scopeSource(v policyValue) (source ScopeSource) {
	if v.Kind != strictyaml.Mapping {
		return ScopeSource{From: d.text(v)}
	}
	d.fields(v, policyFields{"from": textInto(d, &source.From), "via": textInto(d, &source.Via)})
	return source
}

func (d policyDecoder) inject(v policyValue) map[string]middleware.Identity {
	return readEntries(d, v, func(v policyValue) middleware.Identity { return middleware.Identity(d.text(v)) })
}

func (d policyDecoder) condition(v policyValue) map[string]any {
	if !d.is(v, strictyaml.Mapping) {
		return nil
	}
	value, fault := v.Value()
	if fault != nil {
		d.addAt(fault.Line, v.path, "%s", fault.Message)
	}
	schema, _ := value.(map[string]any)
	return schema
}

func (d policyDecoder) flag(v policyValue) *bool {
	switch text := d.text(v); strings.ToLower(text) {
	case "":
	case "true", "yes", "on":
		return new(true)
	case "false", "no", "off":
		return new(false)
	default:
		d.refuse(v, "%q is neither true nor false", text)
	}
	return nil
}

func (d policyDecoder) list(v policyValue) []string {
	items := []*strictyaml.Node{v.Node}
	if v.Kind == strictyaml.List {
		items = v.Children
	} else if strings.ContainsFunc(strings.TrimSpace(v.Text), unicode.IsSpace) && v.Kind == strictyaml.Scalar {
		d.refuse(v, "%q could be one name or several: write a list, such as [a, b]", v.Text)
		return nil
	}
	var texts []string
	for _, item := range items {
		if text := d.text(policyValue{item, v.path}); text != "" {
			texts = append(texts, text)
		}
	}
	return texts
}

// text returns "" only after reporting a problem.
func (d policyDecoder) text(v policyValue) string {
	if !d.is(v, strictyaml.Scalar) {
		return ""
	}
	text := strings.TrimSpace(v.Text)
	if text == "" {
		d.refuse(v, "is empty: give it a value, or remove it")
	}
	return text
}

func (d policyDecoder) fields(v policyValue, fields policyFields) {
	for _, member := range d.members(v) {
		if read := fields[member.Key]; read != nil {
			read(member)
		} else if !d.full {
			d.addAt(member.Line, v.path, "unknown key %q%s", member.Key, unknownKeyAdvice(member, slices.Sorted(maps.Keys(fields))))
		}
	}
}

func unknownKeyAdvice(member policyValue, known []string) string {
	if member.Kind == strictyaml.Null {
		if strings.Contains(member.Key, ":") {
			return ": put a space after the colon"
		}
		if strings.IndexFunc(member.Key, unicode.IsDigit) == 0 {
			return ": a comma ends a value here, so write the number without one"
		}
	}
	if hint := suggest.Hint(member.Key, known); hint != "" {
		return hint
	}
	return ": use " + oneOf(known)
}

func (d policyDecoder) members(v policyValue) []policyValue {
	if !d.is(v, strictyaml.Mapping) {
		return nil
	}
	var members []policyValue
	for _, child := range v.Children {
		if member := (policyValue{child, v.path.to(child.Key)}); child.Kind == strictyaml.Invalid {
			d.refuse(member, "%s", child.Text)
		} else {
			members = append(members, member)
		}
	}
	return members
}

// is reports a value of any other kind.
func (d policyDecoder) is(v policyValue, kind strictyaml.Kind) bool {
	switch {
	case v.Kind == kind:
		return true
	case v.Kind == strictyaml.Invalid:
		d.refuse(v, "%s", v.Text)
	case v.Kind == strictyaml.Null && len(v.path) == 2:
		d.refuse(v, "has no value: indent its keys below it, or write {} for the defaults")
	case v.Kind == strictyaml.Null:
		d.refuse(v, "has no value: give it one, or remove it")
	default:
		d.refuse(v, "expected %s, but found %s", kind, v.Kind)
	}
	return false
}

func (d policyDecoder) refuse(v policyValue, format string, args ...any) {
	d.addAt(v.Line, v.path, format, args...)
}
