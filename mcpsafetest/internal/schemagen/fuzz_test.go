package schemagen_test

import (
	"math/rand"
	"testing"

	"github.com/mcpsafe/mcpsafe/mcpsafetest/internal/schemagen"
)

func FuzzAnySchemaYieldsValidArgumentsOrAnError(f *testing.F) {
	for _, x := range []string{
		`{"type":"string","pattern":"^[A-Z]{2}\\d+(-[a-f]+)?$","minLength":9}`, `{"type":"integer","multipleOf":7,"minimum":-1e18,"maximum":1e18}`,
		`{"type":"array","prefixItems":[{"format":"email"}],"minItems":2,"uniqueItems":true}`, `{"oneOf":[{"$ref":"#/$defs/tree"},{"$ref":"#flag"},{"enum":[1]}]}`,
		`{"type":"object","patternProperties":{"^a":{"const":1}},"minProperties":2,"dependentRequired":{"a":["b"]}}`,
		`{"type":"number","minimum":-1.7e308,"maximum":1.7e308}`, `{"type":"integer","multipleOf":1e-300}`, `{"enum":[]}`, `{"type":[]}`, `{"anyOf":[]}`,
		`{"type":"string","minLength":-1,"maxLength":-1}`, `{"type":"array","minItems":-1,"maxItems":-1}`, `{"type":"string","pattern":"((a*)*)*","minLength":900}`,
	} {
		f.Add(x)
	}
	f.Fuzz(func(t *testing.T, x string) {
		schema, err := schemagen.Compile(requiring(x))
		if err != nil {
			return
		}
		r := rand.New(rand.NewSource(1))
		arguments, err := schema.Generate(r, true)
		for _, field := range schema.Fields() {
			field.With(arguments, field.Value(r, "mine"))
		}
		if err != nil {
			return
		}
		for _, valid := range append(schema.Smaller(arguments), arguments) {
			if err := schema.Check(valid); err != nil {
				t.Errorf("%s gave %v: %v", x, valid, err)
			}
		}
	})
}
