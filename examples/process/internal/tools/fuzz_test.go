package tools

import (
	"bytes"
	"testing"
	"unicode/utf8"
)

func FuzzTextSurvivesEachEncodingAndAnyPageBreak(f *testing.F) {
	f.Add("plain", uint(2))
	f.Add("é€😀", uint(7))
	f.Add("-_8=\r\n", uint(1))
	f.Fuzz(func(t *testing.T, text string, cut uint) {
		if !utf8.ValidString(text) {
			return // JSON has no such text.
		}
		for name, as := range encodings {
			data, err := as.decode(text)
			if err != nil {
				continue
			}
			if back, err := as.decode(as.encode(data)); err != nil || !bytes.Equal(back, data) {
				t.Errorf("in %s, %q comes back as %q: %v", name, data, back, err)
			}
			if as.partial == nil {
				continue
			}
			page := data[:cut%uint(len(data)+1)]
			page = page[:len(page)-as.partial(page)]
			if got := as.encode(page) + as.encode(data[len(page):]); got != text {
				t.Errorf("in %s, %q reads as %q over a break at %d", name, text, got, len(page))
			}
		}
	})
}
