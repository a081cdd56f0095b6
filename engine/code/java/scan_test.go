package java

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"keel/engine/code/oracletest"
)

func TestNamesAreFoundAmongAnyStringsAndComments(t *testing.T) {
	inside := rapid.SliceOf(rapid.SampledFrom([]string{"No", "class No {", "import no.No;", `\"`, `\\`, `\\u0022`, "'", "/*", "//", "}"}))
	rapid.Check(t, func(t *rapid.T) {
		var text strings.Builder
		var want []string
		for i := range rapid.IntRange(1, 10).Draw(t, "classes") {
			noise := strings.Join(inside.Draw(t, "noise"), " ")
			value := rapid.SampledFrom([]string{
				`"` + noise + `"`, "\"\"\"\n\" " + noise + `"""`, "1 /* " + noise + " **/ / 2", "1 // " + noise + "\n", `'"'`, `'\''`, "'{'",
			}).Draw(t, "value")
			dot := rapid.SampledFrom([]string{".", " . ", "\n./**/", `\u002e`}).Draw(t, "dot")
			fmt.Fprintf(&text, "class C%d { int a = %s; class I {} a%[3]sb%[3]sT%[1]d t; }\n", i, value, dot)
			want = append(want, fmt.Sprint("a.b.T", i))
		}
		src := strings.ReplaceAll(text.String(), "\n", rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "line end"))
		facts := scanSource("A.java", []byte(src))
		if !slices.Equal(texts(facts, refQualified), want) || len(facts.Exports) != len(want) ||
			strings.Contains(only(facts, refMentions).Text, "No") || len(texts(facts, refImport)) > 0 {
			t.Fatalf("%s\n%v", src, facts)
		}
	})
}

func TestNameSetLosesNoName(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var set nameSet
		names := rapid.SliceOfN(rapid.StringMatching(`[AB][ab]{0,12}`), 0, 2000).Draw(t, "names")
		for _, name := range names {
			set.add([]byte(name))
		}
		if got := sortedSet(strings.Fields(string(set.text))); !slices.Equal(got, sortedSet(names)) {
			t.Fatalf("got %q", got)
		}
	})
}

func TestAnyText(t *testing.T) {
	files := []string{"src/test/java/a/A.java", "B.java", "a/b.kt", ".kt", "pom.xml", "a/build.gradle", "src/main/resources/a.xml"}
	oracletest.AnyText(t, Language{}, files, []string{
		"package ", "import ", "static ", "class ", "record ", "extends ", "a", "A", "B", ".", "*", "$", "_", "%s", `"`, `"""`, "'", `\`, `\u`, "0041",
		"/", "{", "}", "(", ")", "@", "\n", " ", ";", ":", "\x00", "\xff", "forName(", "@Component ", "@file:JvmName(", "@SelectPackages(",
		"<artifactId>", "<parent>", "<", "project(", "projects.", "a.xml",
	})
}
