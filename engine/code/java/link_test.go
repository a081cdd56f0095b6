package java

import (
	"testing"

	"keel/engine/code/oracletest"
)

func load(t *testing.T, archive string) oracletest.Repository {
	return oracletest.Load(t, oracletest.Write(t, archive), Language{})
}

func TestSymbolsAndPackagesAreKept(t *testing.T) {
	d := load(t, `
-- money/Rate.java --
package money; public class Rate {}
-- shop/Price.java --
package shop;
import static money.Rate.percent;
import money.Rate.Inner;
import money.Gone;
import java.util.List;
import org.slf4j.Logger;
import static org.junit.Assert.*;
class Price {}
`).Details("shop/Price.java")
	if len(d.Imports) != 1 || d.Imports[0].Path != "money/Rate.java" {
		t.Fatalf("imports: %v", d.Imports)
	}
	oracletest.Equal(t, "symbols", d.Imports[0].Symbols, "Inner percent")
	oracletest.Equal(t, "external", d.External, "org.junit org.slf4j")
	oracletest.Equal(t, "unresolved", d.Unresolved, "money.Gone")
}

func TestInjectionSelectsTestsButIsNoImport(t *testing.T) {
	repo := load(t, `
-- src/main/java/Tax.java --
interface Tax {}
-- src/main/java/BaseTax.java --
abstract class BaseTax implements Tax {}
-- src/main/java/EuTax.java --
@Service class EuTax extends BaseTax {}
-- src/main/java/FakeTax.java --
class FakeTax implements Tax {}
-- src/main/java/Price.java --
class Price { @Autowired Tax tax; }
-- src/test/java/PriceTest.java --
class PriceTest { Price price; }
`)
	oracletest.Equal(t, "bean", repo.Selected("src/main/java/EuTax.java"), "src/test/java/PriceTest.java")
	oracletest.Equal(t, "no bean", repo.Selected("src/main/java/FakeTax.java"), "")
	oracletest.Equal(t, "importers", repo.Importers("src/main/java/EuTax.java"), "")
}

func TestAContainerSeesOnlyItsClassPath(t *testing.T) {
	const sources = `
-- shop-core/src/main/java/Audit.java --
@Service class Audit {}
-- web/src/test/java/WebTest.java --
@SpringBootTest class WebTest {}
-- batch/src/test/java/BatchTest.java --
@SpringBootTest class BatchTest {}
`
	const web, both = "web/src/test/java/WebTest.java", "batch/src/test/java/BatchTest.java web/src/test/java/WebTest.java"
	const gradle = "-- shop-core/build.gradle --\n-- batch/build.gradle --\n-- web/build.gradle.kts --\n"
	for builds, want := range map[string]string{
		`-- pom.xml --
<artifactId>all</artifactId>
<dependencyManagement><artifactId>core</artifactId></dependencyManagement>
-- shop-core/pom.xml --
<parent><artifactId>all</artifactId></parent><artifactId>core</artifactId>
-- batch/pom.xml --
<parent><artifactId>all</artifactId></parent><artifactId>batch</artifactId>
-- web/pom.xml --
<artifactId>web</artifactId><dependency><artifactId>core</artifactId></dependency>
`: web,
		gradle + `implementation(project(":shop-core"))`:                                          web,
		gradle + `implementation(projects.shopCore)`:                                              web,
		gradle + `implementation(project(name))`:                                                  web,
		gradle + "-- build.gradle --\nsubprojects { dependencies { api project(':shop-core') } }": both,
		"": both,
	} {
		oracletest.Equal(t, builds, load(t, sources+builds).Selected("shop-core/src/main/java/Audit.java"), want)
	}
}

func TestWhatIsATest(t *testing.T) {
	oracletest.Equal(t, "tests", load(t, `
-- src/main/java/SelfTest.java --
class SelfTest {}
-- src/test/java/BaseTest.java --
abstract class BaseTest { @Test void a() {} }
-- src/test/java/Child.java --
class Child extends BaseTest {}
-- src/test/java/Old.java --
class Old extends junit.framework.TestCase {}
-- src/test/java/Outer.java --
abstract class Outer { @Test void a() {} static class Inner extends Outer {} }
-- src/test/java/TestData.java --
class TestData {}
-- src/test/resources/InputTest.java --
class InputTest { @Test void a() {} }
`).Tests(), "src/test/java/Child.java src/test/java/Old.java src/test/java/Outer.java")
}
