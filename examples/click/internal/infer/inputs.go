package infer

import (
	"cmp"
	"encoding/json"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/mcpsafe/mcpsafe/examples/click/internal/action"
	"github.com/mcpsafe/mcpsafe/examples/click/internal/trace"
)

var (
	cacheBuster = regexp.MustCompile(`^(_|_?t|_?ts|timestamp|nocache|cb|rand)$`)
	clientKey   = regexp.MustCompile(`^(source|client|format|version|api_version|locale|jsonrpc|utf8|commit|fields|include|expand)$`)
	sizeKey     = regexp.MustCompile(`^(limit|first|take|count|size|page_size|per_page|max_results|top|page_limit)$`)
	searchKey   = regexp.MustCompile(`^(q|query|search|term|text|keyword)$`)
	integer     = regexp.MustCompile(`^(0|[1-9][0-9]{0,17})$`)
	plainID     = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)
)

// inferInputs builds the templates and the input schema. It returns the name of a secret that the request needs, if any.
func (e *endpoint) inferInputs() (secret string) {
	e.inputs, e.fixed = map[string][]any{}, map[string]any{}
	e.Action.InputSchema = &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}, AdditionalProperties: &jsonschema.Schema{Not: &jsonschema.Schema{}}}
	for i, p := range e.first.params {
		values := e.column(func(c *call) any { return c.params[i].value })
		schema := e.addInput(p.name, p.name, typed(values), true)
		if schema.Type == "string" && schema.Format == "" && schema.Pattern == "" && allMatch(values, plainID) {
			schema.Pattern = plainID.String()
		}
	}
	for _, c := range e.calls {
		for at := range c.leaves {
			if key := keyOf(at); !e.forged[at] && trace.IsSecretName(key) {
				secret = max(secret, key)
			}
		}
	}
	request := &e.Action.Request
	query, _ := e.template([]string{"query"}, e.column(func(c *call) any { return c.query })).(map[string]any)
	for name, value := range query {
		if request.Query == nil {
			request.Query = map[string]string{}
		}
		request.Query[name], _ = action.Text(value)
	}
	request.Body = e.template([]string{"body"}, e.column(func(c *call) any { return c.body }))
	return secret
}

func (e *endpoint) column(value func(*call) any) []any {
	values := make([]any, len(e.calls))
	for i, c := range e.calls {
		values[i] = value(c)
	}
	return values
}

// template returns what stands at a path, given each call's value there. Nil leaves it out.
func (e *endpoint) template(path []string, values []any) any {
	at, key := place(path...), path[len(path)-1]
	seen := present(values)
	switch {
	case e.forged[at]:
		return nil
	case at == e.pagePlace:
		return "{{" + e.Action.Pagination.Param + "}}"
	case e.first.graphQL && len(path) == 2 && path[0] == "body" && key != "variables":
		return values[len(values)-1]
	case at == place("body", "id") && e.first.leaves[place("body", "jsonrpc")] != nil:
		return json.Number("1") // It only pairs a reply with its request.
	case len(seen) == 0:
		return nil
	case path[0] == "query" && cacheBuster.MatchString(key) && allMatch(seen, digits):
		return nil
	}
	if objects := all[map[string]any](seen); objects != nil {
		members := map[string]any{}
		for _, name := range keysOf(objects) {
			inner := make([]any, len(values))
			for i, value := range values {
				object, _ := value.(map[string]any)
				inner[i] = object[name]
			}
			if member := e.template(append(slices.Clone(path), name), inner); member != nil {
				members[name] = member
			}
		}
		return members
	}
	if e.isConstant(path, values) {
		if path[0] == "body" {
			e.fixed[key] = seen[0]
		}
		return seen[0]
	}
	if path[0] == "query" || strings.HasPrefix(e.first.Headers["content-type"], trace.FormType) {
		values = typed(values)
	}
	return "{{" + e.inputName(path, values) + "}}"
}

func (e *endpoint) isConstant(path []string, values []any) bool {
	key, first := trace.Snake(path[len(path)-1]), values[0]
	text, isScalar := action.Text(first)
	encoded, _ := json.Marshal(first)
	alike := first != nil && !slices.ContainsFunc(values, func(value any) bool { return !reflect.DeepEqual(value, first) })
	switch {
	case !alike || trace.HasToken(string(encoded)) || strings.Contains(string(encoded), "{{") || !isScalar && path[0] == "query":
		return false
	case e.first.pinned[place(path...)] != "", clientKey.MatchString(key) && e.field(key) == nil, sizeKey.MatchString(key) && e.pagePlace != "":
		return true
	case e.first.graphQL, e.field(key) != nil, isIDKey(key), searchKey.MatchString(key), !selectorWord.MatchString(text):
		return false // Numbers, dates and prose are data, however often they repeat.
	}
	return len(values) > 1 || related(e.verb, text) || related(e.verb, key)
}

// field returns the form control of that name that was submitted just before a call.
func (e *endpoint) field(key string) *trace.Field {
	for _, c := range e.calls {
		for i := 0; c.cause != nil && i < len(c.cause.Fields); i++ {
			if field := &c.cause.Fields[i]; trace.Snake(field.Name) == trace.Snake(key) {
				return field
			}
		}
	}
	return nil
}

func (e *endpoint) inputName(path []string, values []any) string {
	key := path[len(path)-1]
	for _, p := range e.first.params {
		if isIDKey(key) && reflect.DeepEqual(e.inputs[p.name], values) {
			return p.name
		}
	}
	taken := func(name string) bool {
		return e.inputs[name] != nil || name == action.Confirm || e.Action.Pagination != nil && name == e.Action.Pagination.Param
	}
	name := cmp.Or(trace.Snake(key), "value")
	if len(path) == 1 {
		name = "items"
	} else if taken(name) {
		name = unique(trace.Snake(path[len(path)-2])+"_"+name, taken)
	}
	schema := e.addInput(name, key, values, len(present(values)) == len(values))
	field := cmp.Or(e.field(key), &trace.Field{})
	if !trace.HasToken(field.Label) {
		schema.Description = field.Label
	}
	if schema.Type == "string" && field.MaxLength > 0 {
		schema.MaxLength = &field.MaxLength
	}
	if options := slices.DeleteFunc(slices.Clone(field.Options), func(option string) bool { return option == "" }); schema.Type == "string" && len(options) > 1 && !isIDKey(key) {
		if choices := choicesOf(options); choices != nil {
			schema.Enum = choices
		}
	}
	return name
}

func (e *endpoint) addInput(name, key string, values []any, required bool) *jsonschema.Schema {
	schema := schemaMaker{words: e.words, collection: e.first.collection(), input: true}.of(key, present(values))
	if schema == nil {
		schema = &jsonschema.Schema{Type: "string"}
		e.note("The type of %s could not be told, and is taken to be a string.", name)
	}
	e.inputs[name], e.Action.InputSchema.Properties[name] = values, schema
	if required {
		e.Action.InputSchema.Required = append(e.Action.InputSchema.Required, name)
	}
	return schema
}

// typed reads texts from a URL or a form as integers or booleans, if all of them are.
func typed(values []any) []any {
	converted := slices.Clone(values)
	for i, value := range values {
		switch text, _ := value.(string); {
		case text == "":
		case allMatch(present(values), integer):
			converted[i] = json.Number(text)
		case !slices.ContainsFunc(present(values), func(v any) bool { return v != "true" && v != "false" }):
			converted[i] = text == "true"
		}
	}
	return converted
}

func present(values []any) []any {
	return slices.DeleteFunc(slices.Clone(values), func(value any) bool { return value == nil || value == "" })
}

// all returns values as Ts, or nil if any is not one.
func all[T any](values []any) (converted []T) {
	for _, value := range values {
		v, ok := value.(T)
		if !ok {
			return nil
		}
		converted = append(converted, v)
	}
	return converted
}

func allMatch(values []any, pattern *regexp.Regexp) bool {
	return !slices.ContainsFunc(values, func(value any) bool {
		text, ok := action.Text(value)
		return !ok || !pattern.MatchString(text)
	})
}

func keysOf(objects []map[string]any) []string {
	union := map[string]any{}
	for _, object := range objects {
		maps.Copy(union, object)
	}
	return slices.Sorted(maps.Keys(union))
}
