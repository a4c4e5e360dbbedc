package tools

import (
	"encoding/base64"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

// An encoding turns bytes into text and back.
type encoding struct {
	encode func([]byte) string
	decode func(string) ([]byte, error)
	// partial, unless nil, is how many bytes at the end are the start of a character.
	partial func([]byte) int
}

var (
	utf8Encoding = encoding{
		encode:  func(data []byte) string { return strings.ToValidUTF8(string(data), "\uFFFD") },
		decode:  func(text string) ([]byte, error) { return []byte(text), nil },
		partial: partialUTF8,
	}
	utf16Encoding = encoding{encode: encodeUTF16, decode: decodeUTF16, partial: partialUTF16}

	// encodings go by their names in Node.js.
	encodings = map[string]encoding{
		"utf-8": utf8Encoding, "utf8": utf8Encoding, "UTF-8": utf8Encoding,
		"base64":    {encode: base64.StdEncoding.EncodeToString, decode: decodeBase64},
		"base64url": {encode: base64.RawURLEncoding.EncodeToString, decode: decodeBase64},
		"hex":       {encode: hex.EncodeToString, decode: hex.DecodeString},
		"latin1":    oneByte(0xFF), "binary": oneByte(0xFF), "ascii": oneByte(0x7F),
		"utf16le": utf16Encoding, "utf-16le": utf16Encoding, "ucs2": utf16Encoding, "ucs-2": utf16Encoding,
	}
)

func encodingSchema(description string) fields {
	return oneOf(description, "utf-8", "utf8", "UTF-8", "base64", "base64url", "hex", "latin1", "binary", "ascii", "utf16le", "utf-16le", "ucs2", "ucs-2")
}

func partialUTF8(data []byte) int {
	for n := 1; n < utf8.UTFMax && n <= len(data); n++ {
		if tail := data[len(data)-n:]; utf8.RuneStart(tail[0]) && !utf8.FullRune(tail) {
			return n
		}
	}
	return 0
}

// decodeBase64 takes either alphabet, padded or not.
func decodeBase64(text string) ([]byte, error) {
	return base64.RawStdEncoding.DecodeString(strings.NewReplacer("-", "+", "_", "/").Replace(strings.TrimRight(text, "=\r\n")))
}

func oneByte(highest byte) encoding {
	return encoding{
		encode: func(data []byte) string {
			var text strings.Builder
			for _, b := range data {
				if b <= highest {
					text.WriteRune(rune(b))
				} else {
					text.WriteRune(utf8.RuneError)
				}
			}
			return text.String()
		},
		decode: func(text string) (data []byte, _ error) {
			for _, r := range text {
				if r > rune(highest) {
					return nil, errors.New("it has a character that this encoding lacks")
				}
				data = append(data, byte(r)) //nolint:gosec // It was checked just above.
			}
			return data, nil
		},
	}
}

func encodeUTF16(data []byte) string {
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = binary.LittleEndian.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}

func decodeUTF16(text string) (data []byte, _ error) {
	for _, unit := range utf16.Encode([]rune(text)) {
		data = binary.LittleEndian.AppendUint16(data, unit)
	}
	return data, nil
}

func partialUTF16(data []byte) int {
	odd := len(data) % 2
	if whole := len(data) - odd; whole >= 2 && data[whole-1]&0xFC == 0xD8 {
		return odd + 2 // the first half of a surrogate pair
	}
	return odd
}
