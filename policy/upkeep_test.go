package policy

import "testing"

func TestWhichBuildIsOlder(t *testing.T) {
	for _, c := range []struct {
		name  string
		a, b  Build
		older bool
	}{
		{"a lower version, installed later", Build{"v1.9.0", 2, 1}, Build{"v1.10.0", 1, 2}, true},
		{"one version, built earlier", Build{"v1.0.0+dirty", 1, 1}, Build{"v1.0.0+dirty", 2, 2}, true},
		{"no version, built earlier", Build{"v2.0.0", 1, 1}, Build{"(devel)", 2, 2}, true},
		{"a file that was only touched", Build{"(devel)", 1, 1}, Build{"(devel)", 2, 1}, false},
	} {
		if c.a.Before(c.b) != c.older || c.b.Before(c.a) {
			t.Errorf("%s: %v one way and %v the other", c.name, c.a.Before(c.b), c.b.Before(c.a))
		}
	}
}
