package middleware

import (
	"fmt"
	"slices"
)

// A Class says what kind of effect a tool has. Classes are ordered from the
// mildest to the most dangerous, except for the zero value, [Unknown], which
// the guard treats as worse than any of them.
type Class uint8

// The classes. Each prints as its name in lower case.
const (
	Unknown Class = iota
	Read
	Execute
	Create
	Update
	Delete
)

var classNames = [...]string{"unknown", "read", "execute", "create", "update", "delete"}

func (c Class) String() string {
	if int(c) >= len(classNames) {
		return "invalid"
	}
	return classNames[c]
}

// MarshalText returns the class's name, so that JSON and logs show no number.
func (c Class) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

// UnmarshalText reads a name that [Class.MarshalText] wrote.
func (c *Class) UnmarshalText(name []byte) error {
	i := slices.Index(classNames[:], string(name))
	if i < 0 {
		return fmt.Errorf("%.40q is not a class: use one of %v", name, classNames)
	}
	*c = Class(i) //nolint:gosec // There are six.
	return nil
}
