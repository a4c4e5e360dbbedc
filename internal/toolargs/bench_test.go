package toolargs

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
)

type typicalLine struct {
	SKU      string  `json:"sku"`
	Quantity int     `json:"quantity"`
	Price    float64 `json:"price"`
}

type typicalInput struct {
	ProjectID string        `json:"projectId"`
	Title     string        `json:"title"`
	Body      string        `json:"body"`
	Limit     int           `json:"limit,omitempty"`
	Draft     bool          `json:"draft,omitempty"`
	Tags      []string      `json:"tags,omitempty"`
	Lines     []typicalLine `json:"lines,omitempty"`
}

const typicalArguments = `{"projectId":"123e4567-e89b-12d3-a456-426614174000","title":"Quarterly report",` +
	`"body":"Figures for the third quarter, with notes on costs.","limit":25,"draft":true,"tags":["finance","q3","internal"]}`

func typicalSchema(t testing.TB) *Schema {
	inferred, err := jsonschema.For[typicalInput](nil)
	if err != nil {
		t.Fatal(err)
	}
	return mustCompile(t, encode(inferred))
}

func prepare(t testing.TB, s *Schema, raw []byte, inject bool) {
	o, err := Parse(raw, Limits{})
	if err != nil {
		t.Fatal(err)
	}
	if inject {
		o.Set("projectId", "apollo")
	}
	if err := s.Prepare(o); err != nil || len(o.Bytes()) == 0 {
		t.Fatal(err)
	}
}

func TestATypicalCallBarelyAllocates(t *testing.T) {
	s, raw := typicalSchema(t), []byte(typicalArguments)
	for _, inject := range []bool{false, true} {
		if got := testing.AllocsPerRun(20, func() { prepare(t, s, raw, inject) }); got > 5 {
			t.Errorf("with inject=%t: %v allocations, want at most 5", inject, got)
		}
	}
}

func BenchmarkArguments(b *testing.B) {
	s := typicalSchema(b)
	const line = `{"sku":"AB-1234-XL","quantity":12,"price":19.99}`
	for _, c := range []struct{ name, arguments string }{
		{"200B", typicalArguments},
		{"1MBText", `{"projectId":"a","title":"t","body":"` + strings.Repeat(`A line of prose, with a \"quote\" and an é in it, to the end.\n`, 1<<14) + `"}`},
		{"1MBRecords", `{"projectId":"a","title":"t","body":"","lines":[` + strings.Repeat(line+",", 1<<20/len(line)) + line + `]}`},
	} {
		raw := []byte(c.arguments)
		run := func(name string, call func(*testing.B)) {
			b.Run(c.name+"/"+name, func(b *testing.B) {
				b.ReportAllocs()
				b.SetBytes(int64(len(raw)))
				for b.Loop() {
					call(b)
				}
			})
		}
		run("Prepare", func(b *testing.B) { prepare(b, s, raw, false) })
		run("InjectAndPrepare", func(b *testing.B) { prepare(b, s, raw, true) })
		run("EncodingJSONDecode", func(b *testing.B) {
			var members map[string]any
			if err := json.Unmarshal(raw, &members); err != nil {
				b.Fatal(err)
			}
		})
	}
}

func BenchmarkCondition(b *testing.B) {
	c := mustCondition(b, `{"properties":{"limit":{"type":"number","minimum":0,"exclusiveMaximum":500}}}`)
	o := mustParse(b, typicalArguments)
	b.ReportAllocs()
	for b.Loop() {
		if c.RefuseLookalikes(o) != nil || c.Check(o) != nil {
			b.Fatal("refused")
		}
	}
}
