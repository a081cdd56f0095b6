package report

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

// The tests of package check read the real runners. These feed the reader what no runner would.

var fragments = []string{
	`{"Time":"","Action":"fail","Package":"p","Test":"TestA/b"}`, `{"Time":"","Action":"output","Package":"p","Test":"TestA","Output":"panic: x\n"}`,
	`{"Time":"","Action":"fail","Package":"p"}`, `{"Time":`, "=== RUN   TestA", "--- FAIL: TestA (0.00s)", "    --- PASS: /a//b (0.00s)",
	"FAIL\tp\t0.1s", "ok  \tp\t(cached)", "# p [p.test]", "TAP version 13", "not ok 1 - a", "ok 2", "  ---", "  ...", "  location: 'a.js:1:1'",
	"# fail 1", "ℹ tests 1", "✖ failing tests:", "test at a.js:1:1", "✖ a (1ms)", "▶ a", "running 1 test", "test a ... FAILED", "---- a stdout ----",
	"     Running tests/a.rs (target/a-0123456789abcdef)", "test result: FAILED. 0 passed; 1 failed", "error: could not compile `a`",
	"[ERROR] A.java:[1,1] x", "  symbol", "1 failed in 0.1s", "\x1b[31m\xff", "", strings.Repeat("é", 900),
}

func read(chunks ...string) (Report, string) {
	r := NewReader("/tree", io.Discard)
	for _, chunk := range chunks {
		_, _ = io.WriteString(r, chunk)
	}
	return r.Report(Files{Dir: "/nonexistent"}, 1)
}

func TestAnyOutputGivesOneSoundReport(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(rapid.SampledFrom(fragments)).Draw(t, "lines"), "\n")
		whole, excerpt := read(text)
		crlf := strings.ReplaceAll(text, "\n", "\r\n")
		cut := rapid.IntRange(0, len(crlf)).Draw(t, "cut")
		if parts, _ := read(crlf[:cut], crlf[cut:]); !reflect.DeepEqual(whole, parts) {
			t.Fatalf("whole: %+v\nin parts: %+v", whole, parts)
		}
		if len(excerpt) > 12_500 || !utf8.ValidString(excerpt) || len(whole.Failures) > 0 && whole.Tally.Failed < len(whole.Failures) {
			t.Fatalf("got %+v, %q", whole, excerpt)
		}
	})
}

func TestMemoryStaysFlat(t *testing.T) {
	for _, unit := range []string{
		"no line ever ends ",
		"error: again and again\n",
		`{"Time":"","Action":"output","Package":"p","Test":"TestA","Output":"` + strings.Repeat("x", 500) + `\n"}` + "\n",
	} {
		r, chunk := NewReader("/tree", io.Discard), []byte(strings.Repeat(unit, 1<<16/len(unit)))
		for range 300 {
			_, _ = r.Write(chunk)
		}
		var stats runtime.MemStats
		runtime.GC()
		if runtime.ReadMemStats(&stats); stats.HeapAlloc > 5<<20 {
			t.Errorf("20 MB of %.20q leave %d bytes in use", unit, stats.HeapAlloc)
		}
		runtime.KeepAlive(r)
	}
}

func TestDamagedReportFails(t *testing.T) {
	for name, text := range map[string]string{"pytest.xml": `<testsuite><testcase name="a"/><test`, "jest-1.json": `{"testResults": [`} {
		dir := t.TempDir()
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, _ := NewReader("/tree", io.Discard).Report(Files{Dir: dir}, 0); got.Tally.Failed != 1 || got.Incomplete == "" {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestClosingLines(t *testing.T) {
	for text, want := range map[string]string{
		"web:test: Tests:       1 failed, 2 skipped, 3 passed, 6 total":       "&{3 1 2}",
		"pkg test:       Tests  2 passed (2)\npkg test:      Errors  1 error": "&{2 1 0}",
		"==== 2 passed, 1 warning, 1 error in 61.00s (0:01:01) ====":          "&{2 1 0}",
		"Ran 0 tests in 0.000s\n\nOK":                                         "&{0 0 0}",
		"Ran 3 tests in 0.000s\n\nOK (skipped=3)":                             "&{0 0 3}",
		"Ran 4 tests in 0.001s\n\nFAILED (failures=1, errors=1)":              "&{2 2 0}",
		"src/a.ts(1,2): error TS2322: no\nsrc/a.ts(3,2): error TS2322: no":    "&{0 1 0}",
		"copied 3 failed uploads in 2s":                                       "<nil>",
	} {
		if got, _ := read(text); fmt.Sprint(got.Tally) != want {
			t.Errorf("%s: got %v, want %s", text, got.Tally, want)
		}
	}
}

func BenchmarkReader(b *testing.B) {
	r, chunk := NewReader("/tree", io.Discard), []byte(strings.Repeat("2027-01-02 12:00:00 INFO handled a request in 3ms, status 200\n", 1000))
	b.SetBytes(int64(len(chunk)))
	for b.Loop() {
		_, _ = r.Write(chunk)
	}
}
