package middleware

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

func (c Class) String() string { return nameOf(classNames[:], c) }

func nameOf[T ~uint8](names []string, value T) string {
	if int(value) >= len(names) {
		return "invalid"
	}
	return names[value]
}
