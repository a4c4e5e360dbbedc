package redact

import (
	"regexp"
	"strings"
)

// A Detector returns the parts of text to mask, as [start, end] pairs of byte
// offsets in the manner of [regexp.Regexp.FindAllStringIndex].
//
// It is given each text, or each key, string and number of a JSON document,
// with escapes decoded, and may be given one several times. It must be safe for
// concurrent use and give the same answer for the same text. If it panics or
// returns a pair outside text, the whole text is masked.
type Detector func(text string) [][]int

// Pattern returns a Detector for the matches of re. If re has groups, only
// those are masked, so `badge (\d+)` keeps the word and masks the number.
// A match in which no group takes part is masked whole.
func Pattern(re *regexp.Regexp) Detector {
	if re == nil {
		return nil // New reports it.
	}
	return func(text string) [][]int {
		var found [][]int
		for _, match := range re.FindAllStringSubmatchIndex(text, -1) {
			before := len(found)
			for group := match[2:]; len(group) > 0; group = group[2:] {
				if group[0] >= 0 {
					found = append(found, group[:2])
				}
			}
			if len(found) == before {
				found = append(found, match[:2])
			}
		}
		return found
	}
}

// findCustom runs the user's literal values and detectors, and reports whether all of them worked.
func (sc *scanner) findCustom(text string) (ok bool) {
	for _, value := range sc.values {
		for from := 0; ; {
			i := strings.Index(text[from:], value)
			if i < 0 {
				break
			}
			from += i + len(value)
			sc.add(from-len(value), from)
		}
	}
	// A detector may keep its argument, and text may be a view of a reused buffer.
	return len(sc.detectors) == 0 || sc.runDetectors(strings.Clone(text))
}

func (sc *scanner) runDetectors(text string) (ok bool) {
	// The panic's value is dropped, since it may quote the text.
	defer func() { _ = recover() }()
	for _, detect := range sc.detectors {
		for _, pair := range detect(text) {
			if len(pair) < 2 || pair[0] < 0 || pair[0] > pair[1] || pair[1] > len(text) {
				return false
			}
			sc.add(pair[0], pair[1])
		}
	}
	return true
}

// valueCrossesTokens reports whether a literal value may span several tokens of
// the JSON in text, where a look at one token at a time would miss it.
func (sc *scanner) valueCrossesTokens(text string) bool {
	for _, value := range sc.values {
		if strings.ContainsAny(value, `"[{,`) && strings.Contains(text, value) {
			return true
		}
	}
	return false
}
