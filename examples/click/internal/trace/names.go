package trace

import (
	"regexp"
	"strings"
)

// The extension's mask.js has the same patterns. They match a name in snake case.
var (
	secretName   = regexp.MustCompile(`password|passwd|secret|api_?key|token|csrf|xsrf|cookie|authorization|credential|(^|_)(pass|pwd|pin|otp|totp|jwt|bearer|auth|session|sessionid|sid|signature|sig|cvv|cvc|private_key|access_key)(_id|_key|_code)?$`)
	cursorName   = regexp.MustCompile(`(page|next|continuation|cursor)_?token`)
	personalName = regexp.MustCompile(`e_?mail|phone|(^|_)(mobile|ssn|iban|address|street|postcode|zip|birth|birthday|dob|passport|salary|card_number|account_number)(_|$)`)
	personName   = regexp.MustCompile(`(^|_)(name|firstname|lastname|surname|username|login|employee|customer|user|owner|author|assignee|manager|contact|approver|requester|reporter|member|person|by)s?$`)
	forgeryName  = regexp.MustCompile(`csrf|xsrf|authenticity_token|verification_?token|^token$`)

	wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	nonWord   = regexp.MustCompile(`[^a-z0-9]+`)
)

// Snake returns a name of any style as lower-case words joined by underscores.
func Snake(name string) string {
	return strings.Trim(nonWord.ReplaceAllString(strings.ToLower(wordStart.ReplaceAllString(name, "${1}_${2}")), "_"), "_")
}

// IsSecretName reports whether a field, header or parameter of that name holds a credential.
func IsSecretName(name string) bool {
	name = Snake(name)
	return secretName.MatchString(name) && !cursorName.MatchString(name)
}

// IsForgeryName reports whether name is usual for an anti-forgery token.
func IsForgeryName(name string) bool { return forgeryName.MatchString(Snake(name)) }

// A privacy is what a field's name says of its value.
type privacy int

const (
	public   privacy = iota
	person           // a text is masked; an object is looked into
	personal         // all of it is masked
	secret
)

func privacyOf(name string) privacy {
	switch snake := Snake(name); {
	case secretName.MatchString(snake) && !cursorName.MatchString(snake):
		return secret
	case personalName.MatchString(snake):
		return personal
	case personName.MatchString(snake) && snake != "operation_name" && !strings.HasSuffix(snake, "sort_by") && !strings.HasSuffix(snake, "order_by"):
		return person
	}
	return public
}

// keptHeader reports whether a request header can matter to inference.
func keptHeader(name string) bool {
	return name == "accept" || name == "content-type" || strings.HasPrefix(name, "x-") || name != "cookie" && IsSecretName(name)
}
