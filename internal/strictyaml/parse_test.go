package strictyaml

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

func valueOf(text string) (any, *Error) {
	root, err := Parse([]byte(text))
	if err != nil {
		return nil, err
	}
	return root.Value()
}

func TestHowAFileWasSavedDoesNotMatter(t *testing.T) {
	const clean = "a:\n  b: [1, é😀]\nc: x/y\n"
	encode := func(e encoding.Encoding) string {
		text, err := e.NewEncoder().String(clean)
		if err != nil {
			t.Fatal(err)
		}
		return text
	}
	want := map[string]any{"a": map[string]any{"b": []any{int64(1), "é😀"}}, "c": "x/y"}
	for name, text := range map[string]string{
		"clean":            clean,
		"BOM":              "\ufeff" + clean,
		"CRLF":             strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":               strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16LE":         encode(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)),
		"UTF-16BE":         encode(unicode.UTF16(unicode.BigEndian, unicode.UseBOM)),
		"UTF-16LE, no BOM": encode(unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)),
		"UTF-16BE, no BOM": encode(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)),
		"UTF-32LE":         encode(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)),
		"UTF-32BE":         encode(utf32.UTF32(utf32.BigEndian, utf32.UseBOM)),
		"no-break spaces":  strings.ReplaceAll(clean, " ", "\u00a0"),
		"trailing spaces":  strings.ReplaceAll(clean, "\n", " \t\u00a0\n") + "\t\n",
		"padded key":       strings.Replace(clean, "c:", `"c ":`, 1),
		"document markers": clean + "---\n",
		"JSON with tabs":   "\t{\"a\":\n\t\t{\"b\": [1, \"é\\ud83d\\ude00\"]},\n\t\"c\": \"x\\/y\"}",
	} {
		t.Run(name, func(t *testing.T) {
			root, err := Parse([]byte(text))
			if err != nil {
				t.Fatal(err)
			}
			if got, err := root.Value(); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("got %v, %v", got, err)
			}
			if line := root.Child("c").Line; line != 3 {
				t.Errorf("c is on line %d", line)
			}
		})
	}
}

func TestValuesAreWhatWasWritten(t *testing.T) {
	for text, want := range map[string]any{
		"[2024-01-01, yes, True, ~, '007']":                []any{"2024-01-01", "yes", true, nil, "007"},
		"[9007199254740993, 0.5, 1e3, -0]":                 []any{int64(9007199254740993), 0.5, 1000.0, int64(0)},
		"['a''\u00a01', \"\\\"\u00a0\", b\u00a0c,\u00a0d]": []any{"a'\u00a01", "\"\u00a0", "b\u00a0c", "d"},
		"- &a {x: a, y: a}\n- &b {y: b, z: b}\n- {<<: [*a, *b], x: own}": []any{
			map[string]any{"x": "a", "y": "a"}, map[string]any{"y": "b", "z": "b"}, map[string]any{"x": "own", "y": "a", "z": "b"},
		},
	} {
		if got, err := valueOf(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %#v, %v", text, got, err)
		}
	}
}

func TestFaultsNameTheirLineAndCause(t *testing.T) {
	var bomb strings.Builder
	bomb.WriteString("a0: &a0 [x, x, x, x, x, x, x, x, x]\n")
	for i := 1; i < 6; i++ {
		fmt.Fprintf(&bomb, "a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d,", i-1), 9))
	}
	for _, test := range []struct {
		name, text string
		line       int
		cause      string
	}{
		{"empty", "", 0, "empty"},
		{"only comments", "# nothing\n---\n", 0, "empty"},
		{"too large", "a: 1\n#" + strings.Repeat("x", MaxBytes), 0, "1 MiB"},
		{"two documents", "a: 1\n---\nb: 2\n", 2, "second document"},
		{"repeated key", "a: 1\nb: 2\na: 3\n", 3, "already set on line 1"},
		{"repeated JSON key", "{\"a\": 1,\n\"a\": 2}", 2, "already set on line 1"},
		{"repeated key in a merge", "a:\n  <<: {b: 1, b: 2}\n", 2, "already set"},
		{"repeated merge", "a: &a {}\nb:\n  <<: *a\n  <<: *a\n", 4, "repeated"},
		{"merge of text", "a:\n  <<: b\n", 2, "can merge only"},
		{"alias bomb", bomb.String(), 1, "aliases expanded"},
		{"alias bomb of text", "a: &a " + strings.Repeat("x", MaxBytes/2) + "\nb: [" + strings.Repeat("*a,", 9) + "]", 1, "aliases expanded"},
		{"alias loop", "a: &a [*a]", 1, "contains itself"},
		{"deep JSON", strings.Repeat("[", 100) + strings.Repeat("]", 100), 1, "nested"},
		{"tab", "a:\n  b: 1\n  c: 2\n\td: 3\n", 4, "tabs"},
		{"star", "a:\n  b: 1\n  *: {}\n", 3, "in quotes"},
		{"star in a list", "a: 1\nb: [*]\n", 2, "in quotes"},
		{"star first", "a: 1\n*_b: {}\nc: 1\n", 2, "unquoted *"},
		{"indentation", "a:\n  b:\n    c: 1\n    d: 1\n   e: 1\nf: 1\n", 5, "indentation"},
		{"open quote", "a: \"b\nc: 1\nd: 1\n", 1, "never closed"},
		{"open bracket", "a: 1\nb: {c: 1\nd: 1\n", 2, "close each bracket"},
		{"JSON comma", "{\n\"a\": 1,\n\"b\": 2\n\"c\": 3\n}", 4, "not valid JSON"},
		{"JSON comment", "{\n// why\n\"a\": 1\n}", 2, "comments with #"},
		{"fence", "```yaml\na: 1\n```\n", 1, "Markdown"},
		{"curly value", "a: 1\nb: “c”\n", 2, "curly"},
		{"curly key", "a: 1\n‘b’: c\n", 2, "curly"},
		{"curly closing quote", "a: 1\nb: \"c”\n", 2, "curly"},
		{"list as a key", "[a]: 1\n", 1, "key must be text"},
		{"tag", "a: !include b\n", 1, "not supported"},
		{"octal", "a: 1\nb: 0500\n", 2, "ambiguous"},
		{"thousands", "a: [1,000]\n", 1, "ambiguous"},
		{"infinity", "a: .inf\n", 1, "finite"},
		{"Latin-1", "a: 1\nb: caf\xe9\n", 2, "UTF-8"},
		{"control character", "a: 1\nb: \x1b[2J\nc: 1\n", 2, "control characters"},
		{"key hidden in a comment", "a: 1\n# note\u2028b: 2\n", 2, "line break"},
	} {
		t.Run(test.name, func(t *testing.T) {
			if _, err := valueOf(test.text); err == nil || err.Line != test.line || !strings.Contains(err.Message, test.cause) {
				t.Errorf("got %v, want line %d: …%s…", err, test.line, test.cause)
			}
		})
	}
}
