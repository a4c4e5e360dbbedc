package redact

import (
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"
)

const (
	maxLocalPart  = 64
	maxDomain     = 255
	minCardDigits = 13
)

// Names such as logo@2x.png and getty@tty1.service are not addresses.
var notTopLevelDomains = setOf(`png jpg jpeg gif svg webp avif js css json ts go txt yaml yml html patch service socket`)

// findEmail is anchored at the @ of an address.
func (sc *scanner) findEmail(i int) {
	text := sc.text
	if sc.keepPersonal || text[i] != '@' || i+1 == sc.seen.userinfo {
		return
	}
	start, end := localPartStart(text, i), i+1+domainSize(head(text[i+1:], maxDomain))
	if start < i && end > i+1 && text[start:i] != "git" {
		sc.add(start, end)
	}
}

// isAlphabetic leaves out the scripts written without spaces, where an address has no visible end.
func isAlphabetic(r rune) bool { return r < 0x800 && (unicode.IsLetter(r) || unicode.IsDigit(r)) }

func localPartStart(text string, end int) int {
	start := end
	for end-start < maxLocalPart {
		r, size := utf8.DecodeLastRuneInString(text[:start])
		inName := r == '\'' && letter.has(at(text, start-2)) && letter.has(at(text, start)) && !wordByte.has(at(text, start-3))
		if !isAlphabetic(r) && !strings.ContainsRune("._+-", r) && !inName {
			break
		}
		start -= size
	}
	// The n of a \n before the address is not part of it.
	if start > 0 {
		if after := start - 1 + readEscape(text[start-1:]).size; after > start && after < end {
			start = after
		}
	}
	return skip(text[:end], start, dot|hyphen|plusSlash)
}

// domainSize returns the length of the domain name that s begins with, or 0.
func domainSize(s string) int {
	if version := strings.TrimPrefix(s, "v"); digit.has(at(version, 0)) {
		if n := skip(version, 0, digit); at(version, n) == '.' && digit.has(at(version, n+1)) {
			return 0 // package@1.2.3-rc.final
		}
	}
	size, label, last := 0, 0, ""
	for i := 0; ; {
		r, width := utf8.DecodeRuneInString(s[i:])
		if isAlphabetic(r) || r == '-' {
			i += width
			continue
		}
		if top := s[label:i]; label > 0 && skip(top, 0, letter|nonASCII) >= 2 {
			last = strings.TrimRight(top, "-")
			size = label + len(last)
		}
		if r != '.' || i == label {
			break
		}
		i++
		label = i
	}
	if notTopLevelDomains.has(last) {
		return 0
	}
	return size
}

// A layout is a way to write a number: d is any digit, N is 2 to 9, and all else stands for itself.
type layout struct {
	pattern string
	valid   func(number string) bool // nil accepts all
}

// layouts holds the layouts by how many digits they begin with. Of two that match, the first is the longer.
var layouts = func() (table [17][]layout) {
	add := func(valid func(string) bool, patterns ...string) {
		for _, pattern := range patterns {
			n := len(pattern) - len(strings.TrimLeft(pattern, "dN0123456789"))
			table[n] = append(table[n], layout{pattern, valid})
		}
	}
	for _, separator := range []string{" ", "-", "."} {
		for _, groups := range []string{"dddd dddd dddd dddd ddd", "dddd dddd dddd dddd", "dddd dddd dddd ddd", "dddd dddddd ddddd", "dddd dddddd dddd", "dddd ddd ddd ddd"} {
			add(isCard, strings.ReplaceAll(groups, " ", separator))
		}
	}
	// Unbroken runs of 13 and of 17 to 19 digits are mostly barcodes and database ids.
	add(isCard, "dddddddddddddddd", "ddddddddddddddd", "dddddddddddddd")
	add(isSSN, "ddd-dd-dddd", "ddd dd dddd")
	// North American and British telephone numbers.
	add(nil, "ddd-ddd-dddd", "Ndd.ddd.dddd", "Ndd ddd dddd", "(ddd) ddd-dddd", "(ddd)ddd-dddd", "(ddd) ddd dddd", "1-ddd-ddd-dddd", "1.Ndd.ddd.dddd")
	add(nil, "07ddddddddd", "07ddd dddddd", "07ddd ddd ddd", "01ddd dddddd", "01dd ddd dddd", "02d dddd dddd",
		"03dd ddd dddd", "08dd ddd dddd", "(02d) dddd dddd", "(01dd) ddd dddd", "(01ddd) dddddd")
	return table
}()

// findNumber is anchored at the first byte of a card, telephone or social security number.
func (sc *scanner) findNumber(i int) {
	text := sc.text
	first := text[i]
	if sc.keepPersonal || !digit.has(first) && first != '+' && first != '(' || !startsWord(text, i) {
		return
	}
	if first == '+' {
		sc.add(i, internationalEnd(text, i))
		return
	}
	digits := skip(text, i, digit) - i
	if digits >= len(layouts) || continuesNumber(at(text, i-1), at(text, i-2)) {
		return
	}
	for _, l := range layouts[digits] {
		end := i + len(l.pattern)
		if matchesLayout(text[i:], l.pattern) && !wordByte.has(at(text, end)) && !continuesNumber(at(text, end), at(text, end+1)) &&
			(l.valid == nil || l.valid(text[i:end])) {
			sc.add(i, end)
			return
		}
	}
}

// continuesNumber reports whether a match is only part of a decimal, a version or an id.
func continuesNumber(neighbour, beyond byte) bool {
	return (dot | hyphen).has(neighbour) && digit.has(beyond)
}

// matchesLayout also knows A, for any capital letter.
func matchesLayout(s, pattern string) bool {
	if len(s) < len(pattern) {
		return false
	}
	for i := range len(pattern) {
		b, want := s[i], pattern[i]
		switch {
		case want == 'd' && digit.has(b), want == 'N' && b >= '2' && b <= '9', want == 'A' && upperCase.has(b):
		case b != want || letter.has(want):
			return false
		}
	}
	return true
}

// internationalEnd returns the end of the telephone number whose + is at start, or start.
func internationalEnd(text string, start int) int {
	const minDigits, maxDigits = 9, 15
	rest := head(text[start:], 32)
	code := skip(rest, 1, digit)
	if code == 1 || rest[1] == '0' {
		return start
	}
	// A signed amount or a date in a diff has no country code, and no run of ten digits.
	if code-1 > 3 && (code-1 < 10 || continuesNumber(at(rest, code), at(rest, code+1))) {
		return start
	}
	end, digits := 0, 0
	for i := 1; digit.has(at(rest, i)); {
		next := skip(rest, i, digit)
		if digits += next - i; digits > maxDigits || letter.has(at(rest, next)) {
			break
		}
		if digits >= minDigits {
			end = next
		}
		for i = next; i < next+2 && oneOf(at(rest, i), " -.()"); {
			i++
		}
	}
	if number := rest[:end]; strings.Count(number, ".") == 1 && !strings.ContainsAny(number, "-(") && number[1:code] != "1" {
		return start // a decimal
	}
	return start + end
}

func isSSN(number string) bool {
	return number[:3] != "000" && number[:3] != "666" && number[4:6] != "00" && number[7:] != "0000"
}

// isCard checks the issuer's range, its length and the Luhn digit.
func isCard(number string) bool {
	var buffer [19]byte
	digits := buffer[:0]
	for i := range len(number) {
		if digit.has(number[i]) {
			digits = append(digits, number[i]-'0')
		}
	}
	sum := 0
	for i, d := range digits {
		if (len(digits)-i)%2 == 0 {
			d = d*2%10 + d/5
		}
		sum += int(d)
	}
	if sum%10 != 0 {
		return false
	}
	switch issuer := digits[0]*10 + digits[1]; len(digits) {
	case 13:
		return issuer/10 == 4
	case 14:
		return issuer == 30 || issuer == 36 || issuer == 38 || issuer == 39
	case 15:
		return issuer == 34 || issuer == 37
	default:
		return issuer >= 22 && issuer <= 27 || issuer == 30 || issuer == 35 || issuer >= 40 && issuer <= 69
	}
}

// ibanLengths holds the length of an IBAN by the letters of its country.
var ibanLengths = func() (table [26][26]int) {
	for entry := range strings.FieldsSeq(`AD24 AE23 AL28 AT20 AZ28 BA20 BE16 BG22 BH22 BI27 BR29 BY28 CH21 CR22 CY28 CZ24
		DE22 DJ27 DK18 DO28 EE20 EG29 ES24 FI18 FK18 FO18 FR27 GB22 GE22 GI23 GL18 GR27 GT28 HR21 HU28 IE22 IL23 IQ23
		IS26 IT27 JO30 KW30 KZ20 LB28 LC32 LI21 LT20 LU20 LV21 LY25 MC27 MD24 ME22 MK19 MN20 MR27 MT31 MU30 NI28 NL18
		NO15 OM23 PK24 PL28 PS29 PT25 QA29 RO24 RS22 RU33 SA24 SC31 SD18 SE24 SI19 SK24 SM27 SO23 ST25 SV28 TL23 TN24
		TR26 UA29 VA22 VG24 XK20 YE30`) {
		table[entry[0]-'A'][entry[1]-'A'], _ = strconv.Atoi(entry[2:])
	}
	return table
}()

func ibanLength(a, b byte) int {
	if !letter.has(a) || !letter.has(b) {
		return 0
	}
	return ibanLengths[lower(a)-'a'][lower(b)-'a']
}

func beginsAccountID(a, b byte) bool {
	return upperCase.has(a) && upperCase.has(b) || ibanLength(a, b) > 0
}

// findAccountID is anchored at the first letter of an IBAN or a National Insurance number.
func (sc *scanner) findAccountID(i int) {
	text := sc.text
	if third := at(text, i+2); sc.keepPersonal || !digit.has(third) && third != ' ' || !startsWord(text, i) {
		return
	}
	sc.add(i, i+ibanSize(text[i:]))
	for _, pattern := range [...]string{"AAddddddA", "AA dd dd dd A", "AA dddddd A"} {
		if end := i + len(pattern); matchesLayout(text[i:], pattern) && text[end-1] <= 'D' && !wordByte.has(at(text, end)) {
			sc.add(i, end)
		}
	}
}

// ibanSize returns the length of the IBAN that s begins with, whole or in groups of four, or 0.
func ibanSize(s string) int {
	length := ibanLength(s[0], s[1])
	if length == 0 || !digit.has(s[2]) || !digit.has(at(s, 3)) {
		return 0
	}
	end, remainder := 4, 0
	for n := 4; n < length; n++ {
		if n%4 == 0 && oneOf(at(s, end), " -") && s[end] == s[4] {
			end++
		}
		if !wordByte.has(at(s, end)) {
			return 0
		}
		remainder = mod97(remainder, s[end])
		end++
	}
	for n := range 4 {
		remainder = mod97(remainder, s[n])
	}
	if remainder != 1 || wordByte.has(at(s, end)) {
		return 0
	}
	return end
}

func mod97(remainder int, b byte) int {
	if digit.has(b) {
		return (remainder*10 + int(b-'0')) % 97
	}
	return (remainder*100 + int(lower(b)-'a') + 10) % 97
}
