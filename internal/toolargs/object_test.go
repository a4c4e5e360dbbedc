package toolargs

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
)

// Each case is read differently by a map, a typed handler and a raw handler.
func TestGuardAndHandlerCannotDisagree(t *testing.T) {
	schema := mustCompile(t, `{"type":"object","properties":{
		"projectId":{"type":"string"},"task":{"type":"string"},"o":{"type":"object"},"n":{"type":"integer"}}}`)
	for _, c := range []struct{ name, sent, refusal, passed string }{
		{"a repeated key", `{"projectId":"a","projectId":"b"}`, `"projectId" appears twice`, ""},
		{"a key repeated in another case", `{"projectId":"a","projectid":"b"}`, `"projectid" differs from "projectId" only in case`, ""},
		{"only the other case", `{"ProjectID":"b"}`, `"ProjectID" differs from "projectId" only in case`, ""},
		{"Unicode folding", `{"task":"a","ta\u017f\u212a":"b"}`, `differs from "task" only in case`, ""},
		{"Unicode folding alone", `{"ta\u017f\u212a":"b"}`, `differs from "task" only in case`, ""},
		{"a key repeated as null", `{"projectId":"b","projectId":null}`, "appears twice", ""},
		{"objects that would merge", `{"o":{"a":1},"o":{"b":2}}`, "appears twice", ""},
		{"an integer beyond float64", `{"n":9007199254740993}`, "", `{"n":9007199254740993}`},
		{"an integer with an exponent", `{"n":1e2}`, "", `{"n":1e2}`},
		{"bad UTF-8", "{\"task\":\"\xff\"}", "must be valid UTF-8", ""},
		{"a lone surrogate", `{"task":"\ud800"}`, `"task" must not hold half`, ""},
		{"absent", ``, "", `{}`},
		{"null", ` null `, "", `{}`},
		{"an array", `[]`, "the arguments must be a JSON object", ""},
		{"a string", `"{}"`, "the arguments must be a JSON object", ""},
		{"trailing bytes", `{}{}`, "remove what follows", ""},
		{"an escaped NUL", `{"task":"\u0000"}`, "", `{"task":"\u0000"}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			o, err := Parse([]byte(c.sent), Limits{})
			if err == nil {
				err = schema.Prepare(o)
			}
			wantError(t, c.sent, err, c.refusal)
			if err == nil && (string(o.Bytes()) != c.passed || !reflect.DeepEqual(o.Map(), decode(t, c.passed))) {
				t.Errorf("passed %s and %v, want %s", o.Bytes(), o.Map(), c.passed)
			}
		})
	}
}

func TestLimits(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat(`{"a":`, depth) + "1" + strings.Repeat("}", depth) }
	for _, c := range []struct {
		sent   string
		limits Limits
		want   string
	}{
		{`{"a":1}`, Limits{Bytes: 7}, ""},
		{`{"a":12}`, Limits{Bytes: 7}, "at most 7 bytes"},
		{`    null`, Limits{Bytes: 7}, "at most 7 bytes"},
		{`{}`, Limits{Bytes: -1}, "at most"},
		{`{}` + strings.Repeat(" ", 4<<20), Limits{}, "at most 4194304 bytes"},
		{nested(3), Limits{Depth: 3}, ""},
		{nested(4), Limits{Depth: 3}, "more than 3 deep"},
		{nested(65), Limits{}, `"a.a.a.….a.a.a" must not be nested more than 64 deep`},
		{nested(1001), Limits{Depth: 1e6}, "more than 1000 deep"},
	} {
		_, err := Parse([]byte(c.sent), c.limits)
		wantError(t, c.sent, err, c.want)
	}
}

func TestReadingMembers(t *testing.T) {
	o := mustParse(t, `{"\u0061":"x\n\ud83d\ude00","none":null,"n":1,"o":{"inner":"y"}}`)
	for name, want := range map[string]string{
		"a": `true false "x\n😀" true`, "none": `true true "" false`, "n": `true false "" false`,
		"A": `false false "" false`, "inner": `false false "" false`,
	} {
		text, isText := o.String(name)
		if got := fmt.Sprintf("%t %t %q %t", o.Has(name), o.IsNull(name), text, isText); got != want {
			t.Errorf("%s: got %s, want %s", name, got, want)
		}
	}
}

func TestUnchangedArgumentsAreNotCopied(t *testing.T) {
	raw := []byte(`{ "org" : "acme" }`)
	o, err := Parse(raw, Limits{})
	if err != nil {
		t.Fatal(err)
	}
	o.Set("org", "acme")
	o.Delete("other")
	if got := o.Bytes(); &got[0] != &raw[0] || len(got) != len(raw) {
		t.Errorf("got a copy: %s", got)
	}
}

func TestEditsLeaveNoLookalike(t *testing.T) {
	o := mustParse(t, `{"ORG":"theirs", "USER":"root", "n":1.50}`)
	o.Set("org", "ours")
	o.Delete("user")
	if got, want := string(o.Bytes()), `{"n":1.50,"org":"ours"}`; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
}

func TestSetRefusesTextThatIsNotUTF8(t *testing.T) {
	o := mustParse(t, `{"org":"theirs","n":1}`)
	o.Set("org", "\xff")
	wantError(t, "Prepare", mustCompile(t, `{}`).Prepare(o), "not UTF-8")
	wantError(t, "Check", mustCondition(t, `{"properties":{"n":{"const":1}}}`).Check(o), "not UTF-8")
	if o.Has("org") {
		t.Errorf("the caller's value survived: %s", o.Bytes())
	}
}

func TestEditsActLikeAMap(t *testing.T) {
	holds(t, 300, func(g generator) string {
		model := g.members(func() any { return g.value(2) })
		o := mustParse(t, encode(model))
		for range 6 {
			if key := pick(g, g.key(), g.key(), `"\`, ""); g.Intn(3) == 0 {
				delete(model, key)
				o.Delete(key)
			} else {
				value := pick(g, "", "a", `","b":"`, "\x00\\\n", "😀")
				model[key] = value
				o.Set(key, value)
			}
			if want := encode(model); encode(o.Map()) != want || encode(mustParse(t, string(o.Bytes())).Map()) != want {
				return fmt.Sprintf("got %s, want %s", o.Bytes(), want)
			}
		}
		return ""
	})
}

func TestRefuseLookalikesOfPolicyFields(t *testing.T) {
	for sent, want := range map[string]string{
		`{"orgId":1,"other":{"ORGID":1}}`: "",
		`{"OrgID":1}`:                     `argument "OrgID" differs from "orgId" only in case`,
		`{"\u212aey":1}`:                  `differs from "key"`,
	} {
		wantError(t, sent, mustParse(t, sent).RefuseLookalikes([]string{"key", "orgId"}), want)
	}
}

func TestCanonicalIgnoresOnlySpelling(t *testing.T) {
	const want = `{"a":[1.0,{"x":"/é\n\u0001\"","y":null}],"b":1e2}`
	for _, sent := range []string{want, `{ "\u0062":1e2, "a":[1.0, {"y":null,"x":"\/\u00e9\u000A\u0001\u0022"}] }`} {
		if got := mustParse(t, sent).Canonical(); string(got) != want || !json.Valid(got) {
			t.Errorf("%s: got %s, want %s", sent, got, want)
		}
	}
}
