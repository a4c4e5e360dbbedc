package keeper

import (
	"os"
	"testing"
)

func FuzzAProcessCannotForgeItsFiguresByItsName(f *testing.F) {
	for _, name := range []string{"cat", "a) Z 1 1 1", "(\n)", ""} {
		f.Add(name)
	}
	// These are the fields from the state to the resident pages.
	const figures = ") S 11 12 13 0 -1 0 0 0 0 0 1 2 3 4 20 0 5 0 777 0 9\n"
	want := member{pid: 10, parent: 11, group: 12, session: 13, cpu: 10 * tick, threads: 5, born: 777, memory: 9 * int64(os.Getpagesize())}
	f.Fuzz(func(t *testing.T, name string) {
		if got, ok := parseStat(10, []byte("10 ("+name+figures)); !ok || got != want {
			t.Errorf("with the name %q, got %+v", name, got)
		}
		if got, ok := parseStat(10, []byte(name)); ok && got.pid != 10 {
			t.Errorf("the line %q is of the process %d", name, got.pid)
		}
	})
}
