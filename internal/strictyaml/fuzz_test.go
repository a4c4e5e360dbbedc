package strictyaml

import (
	"encoding/json"
	"reflect"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

func valueOrNil(data []byte) (any, bool) {
	root, err := Parse(data)
	if err != nil {
		return nil, false
	}
	value, err := root.Value()
	return value, err == nil
}

func FuzzAFileMeansTheSameHoweverItIsSaved(f *testing.F) {
	f.Add("a: &x {b: [1, 2.5, 'c''d', \"e\\u00a0f\"]}\ng: {<<: *x, h: ~}\n")
	f.Add("{\"a\":\t[true, null, 1e3, \"\\ud83d\\ude00\"]}")
	f.Add("a:\u00a0|\r\n  one \r\n  two\r\n")
	f.Fuzz(func(t *testing.T, text string) {
		want, ok := valueOrNil([]byte(text))
		if !ok {
			return
		}
		if _, err := json.Marshal(want); err != nil {
			t.Fatalf("%q is not JSON data: %v", text, err)
		}
		// A file with a NUL among its first bytes is UTF-16 or UTF-32 already.
		if !utf8.ValidString(text) || encodingOf([]byte(text)) != encodingOf(nil) {
			return
		}
		wide := []byte{0xff, 0xfe}
		for _, unit := range utf16.Encode([]rune(text)) {
			wide = append(wide, byte(unit), byte(unit>>8))
		}
		for _, saved := range [][]byte{wide, []byte("\ufeff" + text)} {
			if got, ok := valueOrNil(saved); !ok || !reflect.DeepEqual(got, want) {
				t.Errorf("%q means %#v, but %q means %#v", text, want, saved, got)
			}
		}
	})
}
