// Package printable makes text from users safe to show: nothing in it can move
// the cursor, hide, or reorder what is around it.
//
// Backslashes are left alone, so an escape looks like text that spells one.
package printable

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"
)

const brailleBlank = '\u2800'

// Line writes control, invisible and direction-changing characters, and bytes
// that are not UTF-8, as Go escapes such as \n, \x1b and \u202e.
func Line(s string) string { return escape(s, false) }

// Text is [Line], but keeps newlines.
func Text(s string) string { return escape(s, true) }

// JSON rewrites what [Line] would escape inside the strings of valid JSON as
// JSON escapes. The document's value does not change.
func JSON(document []byte) []byte {
	safe := make([]byte, 0, len(document))
	for _, r := range string(document) {
		// Below the space there is only the layout between values.
		if r < ' ' || !hidden(r) {
			safe = utf8.AppendRune(safe, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			safe = fmt.Appendf(safe, `\u%04x`, unit)
		}
	}
	return safe
}

func escape(s string, keepNewlines bool) string {
	var safe strings.Builder
	safe.Grow(len(s))
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		invalid := r == utf8.RuneError && size == 1
		if invalid || hidden(r) && (r != '\n' || !keepNewlines) {
			quoted := strconv.QuoteToASCII(s[:size])
			safe.WriteString(quoted[1 : len(quoted)-1])
		} else {
			safe.WriteString(s[:size])
		}
		s = s[size:]
	}
	return safe.String()
}

// hidden includes the letters, marks and symbols that count as printable and draw nothing.
func hidden(r rune) bool {
	return !unicode.IsPrint(r) || r >= utf8.RuneSelf &&
		(r == brailleBlank || unicode.In(r, unicode.Other_Default_Ignorable_Code_Point, unicode.Variation_Selector))
}
