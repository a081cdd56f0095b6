package java

import (
	"path/filepath"
	"testing"

	"keel/engine/code/oracletest"
)

func corpus(t testing.TB) string {
	return oracletest.Folder(t, "KEEL_TEST_JAVA_REPO", "testdata/corpus.txtar")
}

func TestNoTypeThatJavacResolvesIsMissed(t *testing.T) {
	dir := corpus(t)
	program, err := filepath.Abs("testdata/Oracle.java")
	if err != nil {
		t.Fatal(err)
	}
	oracle := oracletest.Run(t, dir, nil, "java", "-Xss16m", "-XX:TieredStopAtLevel=1", program)
	oracletest.Compare(t, oracle, oracletest.Load(t, dir, Language{}).Imports)
}

func BenchmarkScan(b *testing.B) { oracletest.Scan(b, corpus(b), Language{}, ".java") }

func BenchmarkSelect(b *testing.B) { oracletest.Select(b, corpus(b), Language{}) }
