package strictyaml

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	xunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

var lineEnds = strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n")

// decodeText returns the file as UTF-8 with \n line ends and no byte-order mark.
func decodeText(data []byte) (string, *Error) {
	// Each decoder writes U+FFFD for bytes that it cannot read.
	decoded, err := encodingOf(data).NewDecoder().Bytes(data)
	if err != nil {
		return "", &Error{0, "the file is not text: save it as UTF-8"}
	}
	text := lineEnds.Replace(strings.TrimLeft(string(decoded), "\ufeff"))
	if i := strings.IndexAny(text, "\ufffd\x00"); i >= 0 {
		return "", &Error{lineAt(text, i), "this is not valid UTF-8 or UTF-16 text: save the file as UTF-8"}
	}
	return text, nil
}

// encodingOf follows YAML 1.2, section 5.2: a file begins with a byte-order mark or an ASCII character.
func encodingOf(data []byte) encoding.Encoding {
	switch {
	case len(data) < 4:
	case data[0] == 0 && data[1] == 0:
		return utf32.UTF32(utf32.BigEndian, utf32.IgnoreBOM)
	case data[2] == 0 && data[3] == 0:
		return utf32.UTF32(utf32.LittleEndian, utf32.IgnoreBOM)
	case data[0] == 0 || bytes.HasPrefix(data, []byte{0xfe, 0xff}):
		return xunicode.UTF16(xunicode.BigEndian, xunicode.IgnoreBOM)
	case data[1] == 0 || bytes.HasPrefix(data, []byte{0xff, 0xfe}):
		return xunicode.UTF16(xunicode.LittleEndian, xunicode.IgnoreBOM)
	}
	return xunicode.UTF8
}

func lineAt(text string, offset int) int { return 1 + strings.Count(text[:offset], "\n") }

// plainSpaces replaces the non-breaking spaces that pasting from a web page
// leaves, and drops spaces and tabs from the ends of lines.
func plainSpaces(text string) string {
	var out strings.Builder
	for line := range strings.SplitSeq(text, "\n") {
		writePlainLine(&out, strings.TrimRightFunc(line, isBlank))
		out.WriteByte('\n')
	}
	return out.String()
}

func isBlank(r rune) bool { return r == '\t' || unicode.Is(unicode.Zs, r) }

// writePlainLine leaves spaces in quotes and between letters alone: there they are data.
func writePlainLine(out *strings.Builder, line string) {
	var quote, previous rune
	escaped := false
	for i, r := range line {
		switch {
		case escaped:
			escaped = false
		case quote != 0:
			escaped = quote == '"' && r == '\\' || quote == '\'' && strings.HasPrefix(line[i:], "''")
			if r == quote && !escaped {
				quote = 0
			}
		case (r == '"' || r == '\'') && (previous == 0 || strings.ContainsRune(" \t:,[{", previous)):
			quote = r
		case r != ' ' && unicode.Is(unicode.Zs, r):
			next, _ := utf8.DecodeRuneInString(line[i+utf8.RuneLen(r):])
			if !unicode.IsLetter(previous) || !unicode.IsLetter(next) {
				r = ' '
			}
		}
		out.WriteRune(r)
		previous = r
	}
}
