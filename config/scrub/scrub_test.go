package scrub

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// only makes those the process's secrets.
func only(values ...string) {
	hidden.Store(nil)
	for _, value := range values {
		Hide("X", value)
	}
}

func quoted(text string) string {
	data, _ := json.Marshal(text)
	return string(data)
}

func wrapped(text string, width int) string {
	var lines []string
	for line := range slices.Chunk([]byte(text), width) {
		lines = append(lines, string(line))
	}
	return strings.Join(lines, "\n")
}

func std(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) }

var encodings = []func(string) string{
	func(s string) string { return s }, std, quoted, url.QueryEscape, url.PathEscape,
	func(s string) string { return base64.URLEncoding.EncodeToString([]byte(s)) },
	func(s string) string { return wrapped(std(s), 19) },
	func(s string) string { return quoted(wrapped(std(s), 19)) },
	func(s string) string { return url.QueryEscape(std(s)) },
	func(s string) string { return wrapped(hex.EncodeToString([]byte(s)), 15) },
	func(s string) string { return fmt.Sprintf("%X", s) },
	func(s string) string { return quoted(quoted(s)) },
	func(s string) string { return strings.ReplaceAll(strconv.QuoteToASCII(s), "/", `\/`) },
}

func TestNoEncodingAndNoCutGivesASecretAway(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		secret := rapid.StringMatching(`[a-zA-Z0-9]{4}[a-z0-9 /+=&%"\\<é~?\n]{8,40}[A-Z]{4}`).Draw(t, "secret")
		only(secret)
		around := rapid.StringMatching(`[#!]{0,5}`)
		encode := encodings[rapid.IntRange(0, len(encodings)-1).Draw(t, "encoding")]
		before, after := around.Draw(t, "before"), around.Draw(t, "after")
		text := "«" + encode(before+secret+after) + "»"

		var streamed strings.Builder
		w := NewWriter(&streamed)
		for piece := range slices.Chunk([]byte(text), rapid.IntRange(1, 30).Draw(t, "piece")) {
			_, _ = w.Write(piece)
		}
		_ = w.Flush()
		// What is left is what stood around it, and at most the start of a line.
		most := len(encode(before+"####"+after)) + len("«[secret X]»") + MinLength
		for _, got := range []string{Text(text), streamed.String()} {
			if !strings.Contains(got, "[secret X]") || len(got) > most || !strings.HasPrefix(got, "«") || !strings.HasSuffix(got, "»") {
				t.Fatalf("%q became %q", text, got)
			}
		}
	})
}

func TestOtherTextPassesUnchangedAndInTime(t *testing.T) {
	only("0123-a-secret", "back\\\\\\\\\\\\\\\\slash")
	rapid.Check(t, func(t *rapid.T) {
		line := rapid.StringMatching(`[0-3a-cu%\\ M\n]{0,60}`).Draw(t, "line") + " on port 3\n"
		var out strings.Builder
		w := NewWriter(&out)
		for piece := range slices.Chunk([]byte(line), rapid.IntRange(1, 9).Draw(t, "piece")) {
			_, _ = w.Write(piece)
		}
		if out.String() != line || Text(line) != line {
			t.Fatalf("%q came out as %q before any flush", line, &out)
		}
	})
}

func TestPartsOfASecret(t *testing.T) {
	const line = "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC"
	only("postgres://app:p%40ss-w0rd@db/main", "-----BEGIN KEY-----\n"+line+"\n-----END KEY-----", "overlap-1234", "1234-overlap", "http://me:password@proxy")
	for text, want := range map[string]string{
		"auth failed for p@ss-w0rd":        "auth failed for [secret X]",
		"+" + line + "\n-----END KEY-----": "+[secret X]\n-----END KEY-----",
		"overlap-1234-overlap":             "[secret X]",
		"Basic " + std("me:password"):      "Basic [secret X]Q=",
		"the password is wrong":            "the password is wrong",
	} {
		if got := Text(text); got != want {
			t.Errorf("%q became %q, want %q", text, got, want)
		}
	}
}

func TestValueLeavesWhatItSharesAlone(t *testing.T) {
	only("12345678")
	type inner struct{ Text string }
	type outer struct {
		inner
		Pointer *inner
		List    []string
		Map     map[string]any
		Raw     json.RawMessage
	}
	const s = "12345678"
	original := outer{inner{s}, &inner{s}, []string{"a", s}, map[string]any{s: []any{s}}, json.RawMessage(`{"n":` + s + `}`)}
	copied := original
	if !Value(&copied) || Value(&copied) {
		t.Error("Value must report a change the first time, and only then")
	}
	after, err := json.Marshal(copied)
	before, _ := json.Marshal(original)
	if err != nil || strings.Count(string(after), "[secret X]") != 6 || strings.Count(string(before), s) != 6 {
		t.Errorf("%s became %s (%v)", before, after, err)
	}
	if err := Error(fmt.Errorf("%s: %w", s, io.EOF)); !errors.Is(err, io.EOF) || err.Error() != "[secret X]: EOF" {
		t.Errorf("the error is %v", err)
	}
}

func BenchmarkTextWithFiftySecrets(b *testing.B) {
	only()
	for i := range 50 {
		Hide("X", fmt.Sprintf("sk-%d-%x", i, i*7919+1<<40))
	}
	text := strings.Repeat("--- PASS: TestSomething/with_a_case (0.03s)\n    file_test.go:120: 50% of \"C:\\dir\"\n", 10_000)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		Text(text)
	}
}
