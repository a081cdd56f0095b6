package flaky

import "testing"

func TestReportersNameTheSameTestInTheirOwnWays(t *testing.T) {
	for _, c := range []struct {
		reported, own string
		same          bool
	}{
		{"example.com/shop/cart::TestTotal/empty", "example.com/shop/cart::TestTotal/empty", true},
		{"tests.test_cart.TestCart::test_total", "tests/test_cart.py::TestCart::test_total", true},
		{"src/cart.test.ts::cart > totals", "src/cart.test.ts::cart > totals", true},
		{"cart totals::cart totals", "src/cart.test.ts::cart > totals", true},
		{"test::totals", "cart.test.js::totals", true},
		{"example.com/shop/tax::TestTotal", "example.com/shop/cart::TestTotal", false},
		{"tests.test_cart::test_total", "tests/test_cart.py::test_total_twice", false},
		{"test::totals", "cart.test.js::subtotals", false},
	} {
		if sameTest(c.reported, c.own) != c.same {
			t.Errorf("%q and %q: want %v", c.reported, c.own, c.same)
		}
	}
}
