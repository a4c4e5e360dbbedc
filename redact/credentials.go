package redact

import (
	"bytes"
	"encoding/base64"
	"strings"
)

// findJWT is anchored at a JSON header in base64, which a dot and more parts follow.
// A paging cursor is often such JSON too, but has no dots.
func (sc *scanner) findJWT(i int) {
	text := sc.text
	if i < sc.seen.jwt || !strings.HasPrefix(text[i:], "eyJ") && !strings.HasPrefix(text[i:], "eyAi") {
		return
	}
	header := skip(text, i, base64URL|equals)
	sc.seen.jwt = header
	end, dots := header, 0
	for ; dots < 4 && at(text, end) == '.'; dots++ { // An encrypted token has five parts.
		next := skip(text, end+1, base64URL|equals)
		if dots >= 2 && next == end+1 {
			break
		}
		end = next
	}
	// Inside a word, "eyJ" may be the middle of keyJoin.
	if dots >= 2 && header-i >= 10 && end-header >= 10 && (startsWord(text, i) || end-i >= 64) {
		sc.seen.jwt = skip(text, header+1, base64URL|equals) // The claims look like a header too.
		sc.add(i, end)
	}
}

// findAuthScheme is anchored at the scheme of "Bearer …" and "Basic …".
func (sc *scanner) findAuthScheme(i int) {
	text := sc.text
	isBasic := hasPrefixFold(text[i:], "basic ")
	if !isBasic && !hasPrefixFold(text[i:], "bearer ") || !startsWord(text, i) {
		return
	}
	start := skip(text, skip(text, i, letter), blank)
	end := start
	for (base64URL | base64Std | dot).has(at(text, end)) || oneOf(at(text, end), "~%|:") {
		end++
	}
	credential := strings.TrimRight(text[start:end], ".:")
	if isBasic && isUserAndPassword(credential) || !isBasic && isBearerToken(credential) {
		sc.add(start, start+len(credential))
	}
}

// isBearerToken tells a token from the next word of a sentence.
func isBearerToken(s string) bool {
	return len(s) >= 20 || len(s) >= 6 && anyOf(s, digit) || len(s) >= 8 && anyOf(s[1:], upperCase|underscore|hyphen)
}

func isUserAndPassword(s string) bool {
	var buffer [192]byte
	s = head(strings.TrimRight(s, "="), base64.RawStdEncoding.EncodedLen(len(buffer)))
	if len(s) < 4 || len(s)%4 == 1 || !allOf(s, wordByte|plusSlash) {
		return false
	}
	var encoded [256]byte
	n, err := base64.RawStdEncoding.Decode(buffer[:], encoded[:copy(encoded[:], s)])
	decoded := buffer[:n]
	return err == nil && bytes.IndexByte(decoded, ':') >= 0 &&
		!bytes.ContainsFunc(decoded, func(r rune) bool { return r < ' ' || r == '\uFFFD' })
}

// findPEM is anchored at the first dash of a PEM block. Certificates, public keys and signatures are no secret.
func (sc *scanner) findPEM(i int) {
	const dashes, begin, end = "-----", "-----BEGIN ", "-----END "
	text := sc.text
	if !strings.HasPrefix(text[i:], begin) {
		return
	}
	label, _, ok := strings.Cut(head(text[i+len(begin):], maxName), dashes)
	if !ok || !allOf(label, upperCase|digit|blank|dot) ||
		strings.Contains(label, "CERTIFICATE") || strings.Contains(label, "PUBLIC") || strings.Contains(label, "SIGN") {
		return
	}
	start := i + len(begin) + len(label) + len(dashes)
	body, _, _ := strings.Cut(text[start:], begin)
	if n := strings.Index(body, end); n >= 0 {
		n += len(end)
		if closing := strings.Index(head(body[n:], maxName), dashes); closing >= 0 {
			n += closing + len(dashes)
		}
		sc.add(i, start+n)
		return
	}
	// The block was cut short, or this is only its first line, quoted in a program.
	n := 0
	for (base64Std | space | hyphen).has(at(body, n)) || oneOf(at(body, n), `\:,`) {
		n++
	}
	if n = skipBack(body, n, space); n >= 16 {
		sc.add(i, start+n)
	}
}

// findURLPassword is anchored at the :// of a URL. People do not escape their
// passwords, so one may hold any of @ / ? and #.
func (sc *scanner) findURLPassword(i int) {
	text := sc.text
	if !strings.HasPrefix(text[i:], "://") {
		return
	}
	start := i + len("://")
	colon, lastAt := -1, -1
	hasHost := false // what follows the last @ is plainly a host
scan:
	for n := start; n < len(text); n++ {
		switch b := text[n]; {
		case space.has(b), b == '"', strings.HasPrefix(text[n:], "://"):
			break scan
		case b == '[' && colon < 0: // an IPv6 address, or a mask
			if size := strings.IndexAny(head(text[n:], maxName), "]/"); size > 0 && text[n+size] == ']' {
				n += size
			}
		case b == ':' && colon < 0:
			colon, hasHost = n, false
		case b == '@':
			lastAt = n
			hasHost = false
		case b == '.' || b == ':':
			hasHost = lastAt > colon
		case oneOf(b, "/?#,") && (colon < 0 || hasHost || lastAt > colon && (b == '?' || b == ',') || isPort(text[colon+1:n])):
			break scan
		}
	}
	if lastAt < 0 {
		return
	}
	sc.seen.userinfo = lastAt + 1
	if colon >= 0 && colon < lastAt {
		if !isPlaceholder(text[colon+1 : lastAt]) {
			sc.add(colon+1, lastAt)
		}
	} else {
		colon = lastAt
	}
	// A token often stands where the user would.
	if user := text[start:colon]; len(user) >= 20 && allOf(user, base64URL) && anyOf(user, digit) {
		sc.add(start, colon)
	}
}

func isPort(s string) bool {
	return s != "" && len(s) <= 16 && (len(s) <= 5 && allOf(s, digit) || isPlaceholder(s))
}

// findDSNPassword is anchored at the @ of MySQL's user:password@tcp(host).
func (sc *scanner) findDSNPassword(i int) {
	text := sc.text
	if !strings.HasPrefix(text[i:], "@tcp(") && !strings.HasPrefix(text[i:], "@unix(") {
		return
	}
	line := lineBefore(text, i)
	_, password, ok := strings.Cut(line[strings.LastIndexAny(line, " \t\"")+1:], ":")
	if ok && !strings.HasPrefix(password, "//") && !isPlaceholder(password) {
		sc.add(i-len(password), i)
	}
}
