package redact

import "strings"

// secrecy is what a field's name says about its value. The greater one wins.
type secrecy uint8

const (
	public    secrecy = iota
	ambiguous         // a secret's name that prose and programs also use otherwise, such as token
	personal
	secret
	declared // named by the user: no exception applies
)

// A term is one or more words of a sensitive name, run together.
type term struct {
	text    string
	secrecy secrecy
	atEnd   bool // counts only at the end of a name, and not in the plural
}

// terms holds the built-in terms by their first two letters.
var terms = func() (table [26][26][]term) {
	for _, group := range []struct {
		term
		list string
	}{
		{term{secrecy: secret}, `password passwd passphrase passcode secret credential mnemonic seedphrase recoveryphrase
			apikey apitoken accesskey accesstoken accountkey adminkey appkey authkey authtoken bearertoken clientkey
			consumerkey decryptionkey deploykey encryptionkey hmackey idtoken licencekey licensekey masterkey
			privatekey privkey refreshtoken rolekey secretkey servicekey sessionkey sessiontoken sharedkey signingkey
			sshkey storagekey subscriptionkey sharedaccesssignature clientassertion codeverifier
			authcode authorizationcode backupcode mfacode onetimecode otpcode recoverycode verificationcode securityanswer
			functionskey githubpat`},
		{term{secrecy: secret, atEnd: true}, `authorization authorisation cookie cookies creds psk
			jsessionid phpsessid sessid pincode dbpass userpass storepass keypass requirepass`},
		{term{secrecy: ambiguous, atEnd: true}, `token auth bearer jwt pass pw pwd pin otp totp csrf xsrf`},
		{term{secrecy: personal}, `ssn socialsecurity nationalinsurance ninumber nino nationalid taxid passportnumber
			passportno driverslicense driverlicense drivinglicence iban accountnumber routingnumber sortcode
			cardnumber cardno ccnumber ccnum creditcard debitcard cvv cvc securitycode
			phonenumber phoneno mobilenumber msisdn dateofbirth birthdate`},
		{term{secrecy: personal, atEnd: true}, `phone phones telephone mobile tel fax dob`},
	} {
		for text := range strings.FieldsSeq(group.list) {
			group.text = text
			bucket := &table[text[0]-'a'][text[1]-'a']
			*bucket = append(*bucket, group.term)
		}
	}
	return table
}()

var (
	// A name that ends in one of these describes a secret and does not hold it.
	descriptors = setOf(`id ids name names type types kind count length len size limit limits budget usage used cost
		rate ratio index offset position pos url uri endpoint path file filename dir arn ref env var field label
		prefix placeholder prompt policy policies strength regex pattern format method methods mode scope scopes
		provider source store manager version algorithm alg status state error errors required enabled disabled
		supported valid verified set at in on date time ttl timeout lifetime duration age days seconds expiry expires
		expiration changed updated created stdin helper brand symbol address balance exchange expression setting`)

	// These may follow a term that counts only at the end: token_value is a token.
	trailers = setOf(`value val string str text raw plain plaintext data bytes hex b base hash header
		new old current confirm confirmation prod production staging dev test live v`)

	// These mark a token as a cursor or a piece of text rather than a credential.
	harmlessTokens = setOf(`page paging pagination next prev previous continuation continue cursor scroll sync resume
		skip delta starting start end progress cancel cancellation idempotency max min num per total first last stop
		input output prompt completion eos bos pad unk sep cls mask`)

	// Names such as PGPASSWORD run these into the word before.
	gluedTerms = [...]string{"password", "passwd", "secret", "apikey", "token"}
)

// secrecyOf judges a field's name by its words.
func (sc *scanner) secrecyOf(name string) secrecy { return sc.judge(name, false) }

// judge is secrecyOf. In a phrase, which may begin with unrelated words, only the end counts.
func (sc *scanner) judge(name string, phrase bool) secrecy {
	w := &sc.words
	w.split(name)
	if sc.isDeclared(phrase) {
		return declared
	}
	found := public
	core := -1 // the number of words before any trailers; worked out on the first match
	for n := range w.count() {
		t, next := sc.termAt(n)
		if t.secrecy <= found {
			continue
		}
		if core < 0 {
			for core = w.count(); core > 1 && (digit.has(w.word(core - 1)[0]) || trailers.has(w.word(core-1))); {
				core--
			}
		}
		if next >= core || !t.atEnd && !phrase && !descriptors.has(w.word(core-1)) {
			found = t.secrecy
		}
	}
	return found
}

func (sc *scanner) isDeclared(phrase bool) bool {
	w := &sc.words
	for _, field := range sc.fields {
		if field == "" { // A name without words, such as "$", matches its like.
			if w.count() == 0 {
				return true
			}
			continue
		}
		for n := range w.count() {
			if next, ok := w.match(n, field, true); ok && (!phrase || next == w.count()) {
				return true
			}
		}
	}
	return false
}

// termAt returns the longest built-in term that begins at the nth word, and the number of the word after it.
func (sc *scanner) termAt(n int) (found term, next int) {
	w := &sc.words
	word, before := w.word(n), ""
	if rest := w.folded[w.starts[n]:]; len(rest) > 1 && lowerCase.has(rest[0]) && lowerCase.has(rest[1]) {
		for _, t := range terms[rest[0]-'a'][rest[1]-'a'] {
			if len(t.text) > len(rest) || t.text[len(t.text)-1] != rest[len(t.text)-1] ||
				len(t.text) <= len(found.text) || t.secrecy == personal && sc.keepPersonal {
				continue
			}
			if after, ok := w.match(n, t.text, !t.atEnd); ok {
				found, next = t, after
			}
		}
	}
	if found.secrecy != public {
		before = w.word(n - 1)
	} else if len(word) > len("token") {
		for _, glued := range gluedTerms {
			if word[len(word)-1] == glued[len(glued)-1] && strings.HasSuffix(word, glued) {
				found, next, before = term{text: glued, secrecy: secret}, n+1, word[:len(word)-len(glued)]
			}
		}
	}
	if found.text == "token" {
		if harmlessTokens.has(before) {
			return term{}, 0
		}
		// GITHUB_TOKEN_WORK is a token, while token_kind is about one.
		found.secrecy, found.atEnd = ambiguous, before == ""
	}
	return found, next
}

// maxName bounds a name in text, and one given as a value. JSON keys have no bound.
const maxName = 128

// secrecyOfLabel judges a string that may be the name of a value beside it.
func (sc *scanner) secrecyOfLabel(label string) secrecy {
	if label == "" || len(label) > maxName || !allOf(label, nameByte|blank|plusSlash) {
		return public
	}
	spaces := strings.Count(label, " ")
	if spaces > 3 { // a sentence
		return public
	}
	return sc.judge(label, spaces > 0)
}

// secrecyOfFlag judges a command-line flag, dashes included, whose value is the next argument.
func (sc *scanner) secrecyOfFlag(flag string) secrecy {
	if !allOf(flag, nameByte) || strings.HasPrefix(flag, "--no-") || strings.HasPrefix(flag, "--ask-") {
		return public
	}
	return sc.secrecyOfLabel(flag)
}

func isLabelKey(key string) bool {
	return isAnyOf(key, "name", "key", "field", "header", "path", "parameterkey")
}

func isValueKey(key string) bool { return isAnyOf(key, "value", "parametervalue") }

// isAnyOf reports whether s is one of the lower-case names, in any case.
func isAnyOf(s string, names ...string) bool {
	for _, name := range names {
		if len(s) == len(name) && hasPrefixFold(s, name) {
			return true
		}
	}
	return false
}

// isPasswordBox reports whether a browser tool's selector, or its words for an element, mention a password.
func isPasswordBox(element string) bool {
	for i := range min(len(element), maxName) {
		if hasPrefixFold(element[i:], "password") {
			return true
		}
	}
	return false
}
