package java

import (
	"slices"
	"strings"

	"keel/engine/code/source"
)

// members maps the name of each file and top-level type of a package to its files.
type members map[string][]string

// packageInfo is a key of [members] too.
const packageInfo = "package-info"

func membersOf(t source.Tree, pkg string) members {
	return source.Memo(t, "java package "+pkg, func(t source.Tree) members {
		files := t.Declaring(declPackage + pkg)
		m := make(members, len(files))
		for i, file := range files {
			if name := stem(file); m[name] == nil {
				m[name] = files[i : i+1 : i+1]
			} else {
				m[name] = append(m[name], file)
			}
		}
		for _, file := range t.Declaring(declMoreTypes + pkg) {
			for _, name := range only(t.Facts(file), refTypes).Names {
				if name != stem(file) {
					m[name] = append(m[name], file)
				}
			}
		}
		return m
	})
}

// generatedFrom finds the type from which an annotation processor makes a class of this name.
func (m members) generatedFrom(name string) []string {
	for _, prefix := range [...]string{"Q", "Immutable", "Modifiable", "Dagger", "AutoValue_", "Hilt_"} {
		if origin, ok := strings.CutPrefix(name, prefix); ok && m[origin] != nil {
			return m[origin]
		}
	}
	for _, suffix := range [...]string{"Impl", "Builder", "Factory"} {
		if origin, ok := strings.CutSuffix(name, suffix); ok && m[origin] != nil {
			return m[origin]
		}
	}
	if origin, _, ok := strings.Cut(name, "_"); ok {
		return m[origin]
	}
	return nil
}

// declaring finds the top-level type at the start of a dotted name such as a.b.Outer.Inner.member.
func declaring(t source.Tree, name string) []string {
	for ; name != ""; name, _ = splitLast(name) {
		if files := t.Declaring(declType + name); len(files) > 0 {
			return files
		}
		if owner, last := splitLast(name); !startsCapital(last) && !hasCapitalPart(owner) || !hasCapitalPart(owner) && len(t.Declaring(declOddName)) == 0 {
			break
		}
	}
	return nil
}

func startsCapital(name string) bool { return name != "" && isCapital(name[0]) }

func hasCapitalPart(name string) bool { return len(packageOf(name)) < len(name) }

// packageOf gives the parts of a dotted name before the first capitalised one.
func packageOf(name string) string {
	for i := range len(name) {
		if isCapital(name[i]) && (i == 0 || name[i-1] == '.') {
			return name[:max(i-1, 0)]
		}
	}
	return name
}

func isStandard(name string) bool {
	switch top, rest, _ := strings.Cut(name, "."); top {
	case "java", "jdk", "sun", "kotlin", "scala", "groovy":
		return true
	case "javax":
		switch second, _, _ := strings.Cut(rest, "."); second {
		case "accessibility", "crypto", "imageio", "lang", "management", "naming", "net", "print", "rmi", "script", "security",
			"sound", "sql", "swing", "tools", "xml":
			return true
		}
	}
	return hasAnyPrefix(name, "org.w3c.dom", "org.xml.sax", "com.sun.net.", "com.sun.source.", "com.sun.management")
}

// isPassive says whether a library is known to look for no resources but the ones in [ambientResources].
func isPassive(pkg string) bool {
	return hasAnyPrefix(pkg, "org.junit", "junit.", "org.hamcrest", "org.assertj", "org.mockito", "org.testng",
		"com.google.common.truth", "org.jspecify", "org.jetbrains.annotations", "javax.annotation", "lombok",
		"com.google.errorprone.annotations", "org.checkerframework", "com.google.common.base", "com.google.common.collect",
		"org.apache.commons.lang", "org.apache.commons.collections", "org.slf4j", "org.apache.commons.logging")
}

func hasAnyPrefix(text string, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

// maxInheritance ends a cycle of supertypes, which broken code may have.
const maxInheritance = 8

// isTest says whether a test runner takes the file's class.
func isTest(t source.Tree, file string, facts source.Facts, at location) bool {
	if at.standard && !at.forTests || facts.Flags&(isAbstract|extendsItself) == isAbstract {
		return false
	}
	return facts.Flags&hasTests != 0 || at.forTests && hasTestName(file) || inheritsTests(t, facts, maxInheritance)
}

func hasTestName(file string) bool {
	name := stem(file)
	return slices.ContainsFunc([]string{"Test", "Tests", "TestCase", "IT", "Spec", "Suite"}, func(suffix string) bool {
		return strings.HasSuffix(name, suffix)
	})
}

// stem is a file's name without its folder and extension.
func stem(file string) string {
	name, _ := splitLast(file[strings.LastIndexByte(file, '/')+1:])
	return name
}

func inheritsTests(t source.Tree, facts source.Facts, depth int) bool {
	for _, name := range only(facts, refSupertypes).Names {
		for _, file := range t.Named(name + ".java") {
			if depth > 0 && source.Memo(t, "java has tests "+string(rune('0'+depth))+file, func(t source.Tree) bool {
				super := t.Facts(file)
				return super.Flags&hasTests != 0 || inheritsTests(t, super, depth-1)
			}) {
				return true
			}
		}
	}
	return false
}
