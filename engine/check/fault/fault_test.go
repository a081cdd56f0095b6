package fault

import (
	"math/rand/v2"
	"testing"
)

func TestPlant(t *testing.T) {
	for _, c := range []struct{ name, source, want string }{
		{"a.ts", "// a == b\nconst s: Set<T> = `true`; /* a && b */\nif (a === 'x < y') f();", "if (a !== 'x < y') f();"},
		{"a.js", "\n\nx = a !== b", "x = a === b"},
		{"a.py", "'''a and b'''\n# True\nx = n // 2 if a is not b else 0\n", "x = n // 2 if a is b else 0"},
		{"a.go", "package a\nvar s = \"\\\" || \"\nvar ok = a <= b\r\n", "var ok = a > b"},
		{"A.java", "class A {\nList<String> l;\nboolean b = false; }", "boolean b = true; }"},
		{"a.go", "package a // true", ""},
	} {
		for seed := range uint64(10) {
			got, faulty, ok := Plant(c.name, c.source, rand.New(rand.NewPCG(seed, 0)))
			if got.After != c.want || ok && (got.Line != 3 || faulty == c.source) {
				t.Fatalf("%s: got %+v, want %q on line 3", c.source, got, c.want)
			}
		}
	}
}
