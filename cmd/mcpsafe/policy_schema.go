package main

import (
	"context"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/google/jsonschema-go/jsonschema"

	"github.com/mcpsafe/mcpsafe"
	"github.com/mcpsafe/mcpsafe/middleware"
)

type policySchemaCommand struct{}

func (*policySchemaCommand) Help() string {
	return examples("mcpsafe policy schema > policy.schema.json")
}

func (*policySchemaCommand) Run(_ context.Context, s *session) error {
	schema, err := policySchema()
	if err != nil {
		return err
	}
	encoder := json.NewEncoder(s.stdout)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(schema)
}

// policyKeys are what an editor shows for each key. A key with no entry is an error.
var policyKeys = map[string]string{
	"version":        "The format's version.",
	"roles":          "Named sets of permissions.",
	"inherits":       "Roles whose permissions this one has too.",
	"permissions":    `What the role holds. "prefix:*" grants many, and "*" all but the mcpsafe: ones.`,
	"flood":          "The limit on each caller's requests of any kind. The default is 200/s.",
	"classes":        "The gate and the shared limit of each class.",
	"tools":          "Rules by a tool's name, or by a pattern with *.",
	"resources":      "Rules by registered URI or template, or by a pattern with *.",
	"prompts":        "Rules by a prompt's name, or by a pattern with *.",
	"methods":        "Rules for custom JSON-RPC methods. One without a rule is blocked.",
	"class":          "What kind of effect it has. The default comes from its name and annotations.",
	"permission":     "What the caller must hold. The default is the class's name.",
	"gate":           "Who must agree: nobody (allow), the caller's user (confirm) or someone else (approve); or block.",
	"risk":           "A label for the audit trail and for approvers.",
	"limit":          "A rate such as 100/min (s, min, h or day), or none.",
	"per":            "Whose calls the limit counts together. The default is key.",
	"module":         "What the tenant must have bought. The default is core.",
	"scope":          "For each kind of scope, the argument that names it; or any.",
	"from":           "An argument or URI variable.",
	"via":            "The look-up that turns its value into the scope's id.",
	"inject":         "Arguments to overwrite with the caller's tenant or user.",
	"sensitive":      "Fields to mask, at any depth, in whatever is recorded or shown.",
	"mask":           "Also mask the result that the client gets.",
	"require":        "A JSON Schema that the arguments must match.",
	"approve_unless": "A JSON Schema. A call that does not match it is held for approval.",
}

// policySchema describes the usual spelling of a policy. The loader accepts a few more.
func policySchema() (*jsonschema.Schema, error) {
	source, err := jsonschema.For[mcpsafe.ScopeSource](nil)
	if err != nil {
		return nil, err
	}
	schema, err := jsonschema.For[mcpsafe.Policy](&jsonschema.ForOptions{TypeSchemas: map[reflect.Type]*jsonschema.Schema{
		reflect.TypeFor[middleware.Gate]():     oneOf(middleware.Allow, middleware.Confirm, middleware.Approve, middleware.Block),
		reflect.TypeFor[middleware.Risk]():     oneOf(middleware.RiskLow, middleware.RiskMedium, middleware.RiskHigh),
		reflect.TypeFor[middleware.Per]():      oneOf(middleware.PerKey, middleware.PerUser, middleware.PerTenant, middleware.PerServer),
		reflect.TypeFor[middleware.Identity](): oneOf(middleware.InjectTenant, middleware.InjectUser),
		reflect.TypeFor[[]string]():            {Types: []string{"array", "string"}, Items: &jsonschema.Schema{Type: "string"}},
		reflect.TypeFor[map[string]mcpsafe.ScopeSource](): {AnyOf: []*jsonschema.Schema{
			oneOf("any"),
			{Type: "object", AdditionalProperties: &jsonschema.Schema{AnyOf: []*jsonschema.Schema{{Type: "string"}, source}}},
		}},
	}})
	if err != nil {
		return nil, err
	}
	if err := describeKeys(schema); err != nil {
		return nil, err
	}
	schema.Schema, schema.Title = "http://json-schema.org/draft-07/schema#", "mcpsafe policy"
	// The four sections hold the same type.
	schema.Definitions = map[string]*jsonschema.Schema{"rule": schema.Properties["tools"].AdditionalProperties}
	for _, section := range []string{"tools", "resources", "prompts", "methods"} {
		schema.Properties[section].AdditionalProperties = &jsonschema.Schema{Ref: "#/definitions/rule"}
	}
	return schema, nil
}

func describeKeys(schema *jsonschema.Schema) error {
	if schema == nil {
		return nil
	}
	inner := append([]*jsonschema.Schema{schema.AdditionalProperties}, schema.AnyOf...)
	for key, property := range schema.Properties {
		if property.Description = policyKeys[key]; property.Description == "" {
			return fmt.Errorf("the policy key %q has no description", key)
		}
		narrow(key, property)
		inner = append(inner, property)
	}
	for _, schema := range inner {
		if err := describeKeys(schema); err != nil {
			return err
		}
	}
	return nil
}

// narrow adds what a key's Go type does not say.
func narrow(key string, property *jsonschema.Schema) {
	classes := oneOf(middleware.Read, middleware.Execute, middleware.Create, middleware.Update, middleware.Delete)
	switch key {
	case "version":
		property.Enum = []any{1}
	case "class":
		property.Enum = classes.Enum
	case "classes":
		property.PropertyNames = classes
	case "flood", "limit":
		property.Pattern = `^(none|[1-9][0-9]* ?/ ?(s|sec|second|min|minute|h|hour|d|day))$`
	case "mask":
		property.Type, property.Types = "boolean", nil
	}
}

func oneOf[T any](values ...T) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "string"}
	for _, value := range values {
		schema.Enum = append(schema.Enum, fmt.Sprint(value))
	}
	return schema
}
