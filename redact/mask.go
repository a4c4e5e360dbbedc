package redact

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha512"
	"encoding/hex"
	"slices"
	"strings"
	"unicode/utf8"
)

// A keyed token is tokenOpen, the value's shape, '#', a seal and ']'.
const (
	tokenOpen = "[REDACTED:"
	maskOpen  = "[REDACTED" // what Mask and tokens both begin with
	maxShape  = sha512.Size
	sealSize  = 12 // hex digits
)

// merge sorts spans and joins those that overlap, in place.
func merge(spans []span) []span {
	slices.SortFunc(spans, func(a, b span) int { return cmp.Compare(a.start, b.start) })
	merged := spans[:0]
	for _, s := range spans {
		if last := len(merged) - 1; last >= 0 && s.start < merged[last].end {
			merged[last].end = max(merged[last].end, s.end)
		} else {
			merged = append(merged, s)
		}
	}
	return merged
}

// replace masks the spans of text, and reports whether that changed anything.
func (r *Redactor) replace(text string, spans []span) (masked string, changed bool) {
	for i, s := range spans {
		for s.start > 0 && !utf8.RuneStart(text[s.start]) && spans[i].start-s.start < utf8.UTFMax-1 {
			s.start--
		}
		for !utf8.RuneStart(at(text, s.end)) && s.end-spans[i].end < utf8.UTFMax-1 {
			s.end++
		}
		spans[i] = s
	}
	spans = merge(r.aroundMasks(text, merge(spans)))
	if len(spans) == 0 {
		return text, false
	}
	out := make([]byte, 0, len(text)+len(Mask))
	from := 0
	for _, s := range spans {
		out = r.appendMask(append(out, text[from:s.start]...), text[s.start:s.end])
		from = s.end
	}
	return view(append(out, text[from:]...)), true
}

// aroundMasks drops the sorted spans that lie within a mask already in text,
// and widens those that cut one.
func (r *Redactor) aroundMasks(text string, spans []span) []span {
	kept := spans[:0]
	mask := r.nextMask(text, 0)
	for _, s := range spans {
		for mask.end <= s.start {
			mask = r.nextMask(text, mask.end)
		}
		if mask.start <= s.start && s.end <= mask.end {
			continue
		}
		s.start = min(s.start, mask.start)
		for mask.end < s.end {
			mask = r.nextMask(text, mask.end)
		}
		if mask.start < s.end {
			s.end = mask.end
		}
		kept = append(kept, s)
	}
	return kept
}

// nextMask returns the first mask in text from i on, or an empty span at its end.
func (r *Redactor) nextMask(text string, i int) span {
	for {
		n := strings.Index(text[i:], maskOpen)
		if n < 0 {
			return span{len(text), len(text)}
		}
		i += n
		if size := r.maskSize(text[i:]); size > 0 {
			return span{i, i + size}
		}
		i += len(maskOpen)
	}
}

func (r *Redactor) isMask(s string) bool { return s != "" && r.maskSize(s) == len(s) }

// maskSize returns the length of the mask that s begins with, or 0. Only a token
// sealed with r's key counts, so nothing gets past by dressing as one.
func (r *Redactor) maskSize(s string) int {
	if strings.HasPrefix(s, Mask) {
		return len(Mask)
	}
	body, ok := strings.CutPrefix(s, tokenOpen)
	if !ok || len(r.key) == 0 {
		return 0
	}
	n := strings.IndexByte(head(body, maxShape+1), '#')
	if n < 0 || at(body, n+1+sealSize) != ']' || !hmac.Equal([]byte(body[n+1:][:sealSize]), r.seal(body[:n])) {
		return 0
	}
	return len(tokenOpen) + n + len("#") + sealSize + len("]")
}

// appendMask appends what stands in for value. It needs no escaping in JSON.
func (r *Redactor) appendMask(dst []byte, value string) []byte {
	if len(r.key) == 0 {
		return append(dst, Mask...)
	}
	shape := r.shape(value)
	dst = append(append(dst, tokenOpen...), shape...)
	return append(append(append(dst, '#'), r.seal(shape)...), ']')
}

// shape maps digits to digits and letters to letters of the same case, by a
// keyed digest of the whole value. It keeps the separators that make a format
// recognisable, unless they are all there is.
func (r *Redactor) shape(value string) string {
	shape := r.digest('v', value)[:0]
	noise := shape[:maxShape]
	keepSeparators := anyOf(value, wordByte|nonASCII)
	for _, c := range value {
		if len(shape) == maxShape {
			break
		}
		b, n := byte(min(c, utf8.RuneSelf)&0xff), noise[len(shape)]
		switch {
		case digit.has(b):
			b = '0' + n%10
		case upperCase.has(b):
			b = 'A' + n%26
		case !keepSeparators || !oneOf(b, "@.-_+ "):
			b = 'a' + n%26
		}
		shape = append(shape, b)
	}
	return string(shape)
}

func (r *Redactor) seal(shape string) []byte {
	return hex.AppendEncode(nil, r.digest('s', shape)[:sealSize/2])
}

func (r *Redactor) digest(purpose byte, s string) []byte {
	mac := hmac.New(sha512.New, r.key)
	mac.Write(append([]byte{purpose}, s...))
	return mac.Sum(nil)
}
