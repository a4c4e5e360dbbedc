package verbs

import "strings"

// Legible reports whether name holds only printable ASCII. Anything else may
// be a look-alike or invisible character that keeps a verb from matching.
func Legible(name string) bool {
	return !strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' })
}

// split returns the lower-case words of a legible name in any naming style.
// Digits only separate words, and a symbol that joins two things reads "and".
func split(name string) []string {
	var words []string
	for i := 0; i < len(name); {
		if !isUpper(name[i]) && !isLower(name[i]) {
			if strings.IndexByte("&+|,;", name[i]) >= 0 {
				words = append(words, "and")
			}
			i++
			continue
		}
		end := i + wordLength(name[i:])
		words = append(words, unglue(strings.ToLower(name[i:end]))...)
		i = end
	}
	return words
}

// wordLength measures the word that s starts with.
func wordLength(s string) int {
	capitals := span(s, isUpper)
	tail := s[capitals : capitals+span(s[capitals:], isLower)]
	if capitals <= 1 || tail == "" || tail == "s" { // get, Get, URL, URLs
		return capitals + len(tail)
	}
	if _, ok := lookUp(strings.ToLower(s[:capitals])); ok { // DELETEuser
		return capitals
	}
	if _, ok := lookUp(tail); ok { // DBdelete
		if _, longer := lookUp(strings.ToLower(s[capitals-1:capitals]) + tail); !longer {
			return capitals
		}
	}
	return capitals - 1 // HTTPServer
}

func span(s string, in func(byte) bool) int {
	n := 0
	for n < len(s) && in(s[n]) {
		n++
	}
	return n
}

func isUpper(c byte) bool { return 'A' <= c && c <= 'Z' }
func isLower(c byte) bool { return 'a' <= c && c <= 'z' }
