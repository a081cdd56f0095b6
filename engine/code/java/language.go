// Package java tells the import graph what Java files depend on.
//
// It links each name that a file uses to the file that declares it, and adds what the
// virtual machine and the frameworks find for themselves: beans, service providers, classes
// named in strings and resources. Kotlin, Groovy and Scala files are read more coarsely, so
// that a path through one is never lost.
package java

import (
	"path"
	"strings"
	"unicode/utf8"

	"keel/engine/code/source"
)

// Language is Java, with the other languages of its builds.
type Language struct{}

// The kinds of [source.Ref].
const (
	refPackage     uint8 = iota // Text is the file's package.
	refImport                   // Text is a type or a static member.
	refWildcard                 // Text is a package or a type.
	refQualified                // Text is a dotted name in code.
	refQuoted                   // Text is a dotted name in a string or a resource.
	refPrefix                   // Text is a package beneath which a name is computed.
	refFile                     // Text is the base name of a file that a string names.
	refTypes                    // Names are the top-level types.
	refMentions                 // Text holds the capitalised names in the code, each followed by a space.
	refSupertypes               // Names are the simple names after extends and implements.
	refArtifact                 // Text is the name of a Maven module.
	refRequirement              // Text is an artifactId that a pom names.
	refProject                  // Text is the last name in a Gradle project's path.
)

// The bits of [source.Facts.Flags].
const (
	isAbstract     uint32 = 1 << iota // No top-level type can be made.
	hasTests                          // Has an annotation such as @Test.
	isAnnotated                       // A top-level type has an annotation that a container may look for.
	isComponent                       // Has a stereotype such as @Component, at any depth.
	isInjected                        // Has @Autowired or @Inject.
	startsBeans                       // Starts a container that scans for beans.
	loadsAnyClass                     // Loads classes by computed names, or scans for any.
	loadsBundles                      // It may load a class that extends ResourceBundle.
	loadsServices                     // Uses ServiceLoader.
	selectsPackage                    // Is a suite of whole packages.
	spawns                            // Starts programs.
	listsFolders                      // Lists a folder.
	namesSuffix                       // Holds ".java".
	listsTests                        // Is a TestNG suite, whose tests do not depend on each other.
	loadsByPrefix                     // Loads a class whose name begins with a fixed package.
	extendsItself                     // A nested class extends the top-level one.
)

// The names under which [source.Tree.Declaring] finds files. Those that end in a colon are followed by a name.
const (
	declType      = "java:"
	declPackage   = "java-package:"
	declMoreTypes = "java-more-types:" // A package's files that declare a type of another name than their own.
	declSubtype   = "java-extends:"
	declSource    = "java-source"
	declForeign   = "java-foreign:"
	declBean      = "java-bean"
	declProvider  = "java-provider"
	declProcessor = "java-processor"
	declOddName   = "java-odd-name"
	declWiring    = "java-wiring"
	declBuild     = "java-build"
)

// Name implements [source.Language].
func (Language) Name() string { return "java" }

// Claims takes source files, build files, and the resources that may name classes.
func (Language) Claims(file string) bool {
	return isSource(file) || isBuildFile(file) || isWiring(file)
}

// Scan implements [source.Language].
func (Language) Scan(file string, src []byte) source.Facts {
	switch {
	case isBuildFile(file):
		return scanBuildFile(file, src)
	case isSource(file):
		return scanSource(file, src)
	}
	return scanWiring(src)
}

func isSource(file string) bool { return strings.HasSuffix(file, ".java") || isForeign(file) }

func isForeign(file string) bool {
	switch path.Ext(file) {
	case ".kt", ".groovy", ".scala", ".aj":
		return true
	}
	return false
}

func isBuildFile(file string) bool {
	return path.Base(file) == "pom.xml" || strings.HasSuffix(file, ".gradle") || strings.HasSuffix(file, ".gradle.kts")
}

// isWiring says whether a file is a resource in a format that frameworks read class names from.
func isWiring(file string) bool {
	if _, inMeta, ok := strings.Cut(file, "META-INF/"); ok {
		return !hasAnyPrefix(inMeta, "native-image/", "proguard/", "com.android.tools/") // These are for packagers.
	}
	if strings.HasSuffix(file, "testng.xml") {
		return true
	}
	return isWiringFormat(path.Ext(file)) && (strings.Contains(file, "/resources/") || strings.Contains(file, "/webapp/"))
}

func isWiringFormat(ext string) bool {
	switch ext {
	case ".xml", ".properties", ".yml", ".yaml", ".conf", ".cfg", ".ini", ".json", ".txt", ".fxml", ".bpmn", ".drl", ".jsp", ".tld":
		return true
	}
	return false
}

// texts gives the text of each reference of one kind.
func texts(facts source.Facts, kind uint8) []string {
	var all []string
	for _, ref := range facts.Refs {
		if ref.Kind == kind {
			all = append(all, ref.Text)
		}
	}
	return all
}

// only gives the reference of a kind that a file has at most one of.
func only(facts source.Facts, kind uint8) source.Ref {
	for _, ref := range facts.Refs {
		if ref.Kind == kind {
			return ref
		}
	}
	return source.Ref{}
}

// isCapital takes every letter outside ASCII for a capital.
func isCapital(c byte) bool { return c-'A' < 26 || c >= utf8.RuneSelf }

func splitLast(name string) (owner, last string) {
	dot := strings.LastIndexByte(name, '.')
	return name[:max(dot, 0)], name[dot+1:]
}

func qualify(pkg, name string) string {
	if pkg == "" {
		return name
	}
	return pkg + "." + name
}
