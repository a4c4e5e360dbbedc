package redact

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// words is a name split into words, whatever its naming style.
type words struct {
	folded []byte // the letters and digits, in lower case
	starts []int  // where each word begins in folded, and then len(folded)
}

func (w *words) split(name string) {
	folded, starts := w.folded[:0], w.starts[:0]
	var previous class
	for i := 0; i < len(name); i++ {
		b := name[i]
		kind := classes[b] & (letter | digit)
		r := rune(lower(b))
		if b >= utf8.RuneSelf {
			var size int
			r, size = utf8.DecodeRuneInString(name[i:])
			kind, r = kindOf(r), unicode.ToLower(r)
			i += size - 1
		}
		if kind != 0 {
			capitalised := previous == upperCase && kind == lowerCase
			afterAcronym := previous == upperCase && kind == upperCase && lowerCase.has(at(name, i+1)) && !isPluralS(name, i+1)
			if kind != previous && !capitalised || afterAcronym {
				starts = append(starts, len(folded))
			}
			folded = utf8.AppendRune(folded, r)
		}
		previous = kind
	}
	starts = append(starts, len(folded))
	w.folded, w.starts = folded, starts
}

// isPluralS reports whether name[i] is the s of a word such as IDs.
func isPluralS(name string, i int) bool { return name[i] == 's' && !lowerCase.has(at(name, i+1)) }

func kindOf(r rune) class {
	switch {
	case unicode.IsUpper(r):
		return upperCase
	case unicode.IsLetter(r) || unicode.IsMark(r):
		return lowerCase
	case unicode.IsDigit(r):
		return digit
	}
	return 0
}

func (w *words) count() int { return len(w.starts) - 1 }

// word returns the nth word, or "" if there is none.
func (w *words) word(n int) string {
	if n < 0 || n >= w.count() {
		return ""
	}
	return view(w.folded[w.starts[n]:w.starts[n+1]])
}

// match reports whether whole words from the nth on spell term, or its plural if
// that is allowed. It returns the number of the word after them.
func (w *words) match(n int, term string, plural bool) (next int, ok bool) {
	if !strings.HasPrefix(view(w.folded[w.starts[n]:]), term) {
		return 0, false
	}
	end := w.starts[n] + len(term)
	next, ok = slices.BinarySearch(w.starts, end)
	if !ok && plural && w.folded[end] == 's' {
		next, ok = slices.BinarySearch(w.starts, end+1)
	}
	return next, ok
}

func (w *words) endsWithID() bool {
	last := w.word(w.count() - 1)
	return last == "id" || last == "ids"
}
