package suggest

import "testing"

func TestHint(t *testing.T) {
	known := []string{"permission", "per", "gate", "limit"}
	for got, want := range map[string]string{
		"permision": ` (did you mean "permission"?)`,
		"gaet":      ` (did you mean "gate"?)`,
		"LIMITS":    ` (did you mean "limit"?)`,
		"colour":    "",
	} {
		if hint := Hint(got, known); hint != want {
			t.Errorf("Hint(%q) = %q, want %q", got, hint, want)
		}
	}
}
