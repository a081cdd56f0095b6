package boards

import (
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestAValueStaysText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := "x" + rapid.StringOf(rapid.RuneFrom([]rune("a./?#&=@:%+ \"\\{}\n\té😀<"))).Draw(t, "text") + "{{v}}"
		v := values{"v": {Text: text}}

		address, err := v.url("https://shop.test/a/{{v}}/b?q={{v}}&z=1")
		parsed, _ := url.Parse(address)
		if err != nil || parsed.Host != "shop.test" || parsed.Path != "/a/"+text+"/b" || strings.Count(parsed.EscapedPath(), "/") != 3 || parsed.Query().Get("q") != text || len(parsed.Query()) != 2 {
			t.Fatal(address, err)
		}
		var fields map[string]string
		body, err := v.document(`{"a\\": "\"{{v}}", "b": {{ v }}}`, "")
		if err != nil || json.Unmarshal([]byte(body), &fields) != nil || len(fields) != 2 || fields[`a\`] != `"`+text || fields["b"] != text {
			t.Fatal(body, err)
		}
		body, _ = v.document("a={{v}}", "application/x-www-form-urlencoded")
		if form, err := url.ParseQuery(body); err != nil || len(form) != 1 || form.Get("a") != text {
			t.Fatal(body, err)
		}
	})
}
