package java

import (
	"path"
	"slices"
	"strings"

	"keel/engine/code/source"
)

// A group's name is one of these, a colon and a package, a type or a module's folder.
const (
	groupPackage       = "package"        // A package's files, but for the tests.
	groupBeneath       = "beneath"        // Those, and the packages within.
	groupSuite         = "suite"          // Those, and the tests.
	groupForeign       = "foreign"        // A package's files in other languages.
	groupInjected      = "injected"       // The beans that are of a type.
	groupBuild         = "build"          // What decides how a module is built.
	groupAmbient       = "ambient"        // What is loaded for every test of a module.
	groupModuleBeans   = "module-beans"   // A module's beans, and its resources that name classes.
	groupModuleClasses = "module-classes" // A module's classes, but for the tests.
	groupOwnBeans      = "own-beans"      // The beans on a module's class path.
	groupBeans         = "beans"          // Those, and the beans of the modules that use it.
	groupClasses       = "classes"        // Every class that code in a module may load by name.
	groupProviders     = "providers"      // Every service provider that it may load.
	groupOwnResources  = "own-resources"  // A module's resources, those of its tests too.
	groupResources     = "resources"      // The main resources that may share its class path.
	groupWiring        = "wiring"         // Those of them that name classes.
	groupTestWiring    = "test-wiring"    // The resources of its tests that name classes.
)

func group(kind, subject string) source.Target { return source.Group(kind + ":" + subject) }

// Group implements [source.Language].
func (Language) Group(t source.Tree, name string) []source.Edge {
	kind, subject, _ := strings.Cut(name, ":")
	l := linker{t: t, location: location{module: subject}}
	switch kind {
	case groupPackage:
		l.usesUnlessTest(t.Declaring(declPackage + subject))
	case groupBeneath:
		l.usesUnlessTest(beneath(t, subject))
	case groupSuite:
		l.uses(beneath(t, subject)...)
	case groupForeign:
		l.usesUnlessTest(t.Declaring(declForeign + subject))
	case groupInjected:
		l.injected(subject)
	case groupBuild:
		l.build()
	case groupAmbient:
		l.ambient()
	case groupModuleBeans:
		l.uses(byModule(t, declBean, declWiring)[subject]...)
	case groupModuleClasses:
		l.usesUnlessTest(byModule(t, declSource)[subject])
	case groupOwnBeans:
		l.beans(classPath(t, subject))
	case groupBeans:
		l.beans(anyClassPath(t, subject))
	case groupClasses:
		l.classes()
	case groupProviders:
		l.providers()
	case groupOwnResources:
		l.resources(subject, "*")
	case groupResources:
		for _, module := range modulesIn(anyClassPath(t, subject)) {
			l.resources(module, "main")
		}
	case groupWiring:
		l.usesIn(t.Declaring(declWiring), anyClassPath(t, subject), func(at location) bool { return !at.forTests })
	case groupTestWiring:
		l.usesIn(t.Declaring(declWiring), scope{subject: true}, func(at location) bool { return at.forTests })
	}
	return l.Edges
}

func (l *linker) usesIn(files []string, s scope, accept func(location) bool) {
	for _, file := range files {
		if at := locate(l.t, file); s.holds(at.module) && accept(at) {
			l.uses(file)
		}
	}
}

func anywhere(location) bool { return true }

func (l *linker) usesUnlessTest(files []string) {
	for _, file := range files {
		if !hasTestName(file) || !locate(l.t, file).forTests {
			l.uses(file)
		}
	}
}

// beneath lists the files of a package and of those within it, which by custom lie in its folder.
func beneath(t source.Tree, pkg string) []string {
	folder := "/" + strings.ReplaceAll(pkg, ".", "/") + "/"
	files := slices.Clone(t.Declaring(declPackage + pkg))
	for _, run := range sourceFolders(t) {
		if pkg == "" || strings.Contains(run.path, folder) {
			files = append(files, run.files...)
		}
	}
	return files
}

// folderRun is neighbouring files of one folder, whose path starts and ends with a slash.
type folderRun struct {
	path  string
	files []string
}

func sourceFolders(t source.Tree) []folderRun {
	return source.Memo(t, "java source folders", func(t source.Tree) (runs []folderRun) {
		for files := t.Declaring(declSource); len(files) > 0; {
			dir, count := source.Dir(files[0]), 1
			for count < len(files) && source.Dir(files[count]) == dir {
				count++
			}
			runs, files = append(runs, folderRun{"/" + dir + "/", files[:count]}), files[count:]
		}
		return runs
	})
}

func modulesIn(s scope) []string {
	var dirs []string
	for dir := range s {
		dirs = append(dirs, dir)
	}
	if s == nil {
		return []string{"**"}
	}
	return dirs
}

// injected links the beans that a container may hand over for a type, through any number of supertypes.
func (l *linker) injected(name string) {
	for _, file := range l.t.Declaring(declSubtype + name) {
		if _, isBean := slices.BinarySearch(l.t.Declaring(declBean), file); isBean && !locate(l.t, file).forTests {
			l.uses(file)
		}
		if subtype := stem(file); len(l.t.Declaring(declSubtype+subtype)) > 0 {
			l.edge(source.Uses, group(groupInjected, subtype))
		}
	}
}

func (l *linker) beans(s scope) {
	for module := range byModule(l.t, declBean, declWiring) {
		if s.holds(module) {
			l.edge(source.Uses, group(groupModuleBeans, module))
		}
	}
	l.edge(source.Reads, group(groupOwnResources, l.module))
	l.edge(source.Reads, group(groupResources, l.module))
}

func (l *linker) classes() {
	s := anyClassPath(l.t, l.module)
	for module := range byModule(l.t, declSource) {
		if s.holds(module) {
			l.edge(source.Uses, group(groupModuleClasses, module))
		}
	}
}

// byModule sorts the files that declare any of some names into their modules.
func byModule(t source.Tree, names ...string) map[string][]string {
	return source.Memo(t, "java by module "+strings.Join(names, " "), func(t source.Tree) map[string][]string {
		files := map[string][]string{}
		for _, name := range names {
			for _, file := range t.Declaring(name) {
				module := locate(t, file).module
				files[module] = append(files[module], file)
			}
		}
		return files
	})
}

func (l *linker) providers() {
	s := anyClassPath(l.t, l.module)
	services := slices.DeleteFunc(slices.Clone(l.t.Declaring(declWiring)), func(file string) bool {
		return !strings.Contains(file, "META-INF/")
	})
	l.usesIn(slices.Concat(services, l.t.Declaring(declProvider), l.t.Named("module-info.java")), s, anywhere)
	l.edge(source.Reads, source.Glob("**/META-INF/services/*"))
}

func (l *linker) resources(module, set string) {
	l.edge(source.Reads, source.Glob(path.Join(module, "src", set, "resources/**")))
}

func (l *linker) build() {
	s := classPath(l.t, l.module)
	for dir, files := range modules(l.t).files {
		for _, file := range files {
			if s.holds(dir) || strings.Contains("/"+file, "/gradle/") {
				l.edge(source.Configures, source.File(file))
			}
		}
	}
	for dir := range source.Ancestors(path.Join(l.module, "x")) {
		for _, pattern := range [...]string{"gradle/**", ".mvn/**", "buildSrc/**", "build-logic/**"} {
			l.edge(source.Reads, source.Glob(path.Join(dir, pattern)))
		}
	}
	for _, module := range modulesIn(s) {
		for _, name := range [...]string{"gradle.properties", "gradle.lockfile", "lombok.config"} {
			l.edge(source.Configures, source.Glob(path.Join(module, name)))
		}
		// Generators turn these into classes that no file declares.
		for _, kind := range [...]string{"proto", "avro", "thrift", "antlr", "antlr4", "javacc", "xsd", "java-templates"} {
			l.edge(source.Configures, source.Glob(path.Join(module, "src/*", kind, "**")))
		}
	}
	for _, file := range l.t.Named("module-info.java") {
		if s.holds(locate(l.t, file).module) {
			l.edge(source.Reads, source.File(file))
		}
	}
}

func (l *linker) ambient() {
	s := classPath(l.t, l.module)
	l.edge(source.Uses, source.Glob(path.Join(l.module, "src/*/resources/mockito-extensions/*")))
	// A lower-case class looks like a variable and a capitalised package like a class, so any test may use them.
	l.usesIn(slices.Concat(l.t.Declaring(declProcessor), l.t.Declaring(declOddName)), s, anywhere)
	l.usesIn(ambientResources(l.t), s, anywhere)
}

// ambientResources lists what the virtual machine, the test frameworks and the loggers load unasked.
func ambientResources(t source.Tree) []string {
	return source.Memo(t, "java ambient resources", func(t source.Tree) []string {
		var files []string
		for _, name := range [...]string{
			"junit-platform.properties", "testng.xml", "logging.properties", "aop.xml",
			"logback.xml", "logback-test.xml", "log4j.properties", "log4j2.xml", "log4j2-test.xml", "log4j2.properties",
		} {
			files = append(files, t.Named(name)...)
		}
		for _, file := range t.Declaring(declWiring) {
			// A service that the repository does not declare is looked up by code that keel cannot see.
			if strings.HasSuffix(source.Dir(file), "META-INF/services") && len(declaring(t, path.Base(file))) == 0 {
				files = append(files, file)
			}
		}
		return files
	})
}
