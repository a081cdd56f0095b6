package java

import (
	"bytes"

	"keel/engine/code/source"
)

// typeName acts on a capitalised name, at its first use.
func (s *scanner) typeName(name []byte) {
	f := &s.facts
	switch string(name) {
	case "SpringApplication", "SpringApplicationBuilder", "SpringRunner", "SpringExtension", "SpringJUnit4ClassRunner",
		"AnnotationConfigApplicationContext", "AnnotationConfigWebApplicationContext", "ClassPathXmlApplicationContext",
		"FileSystemXmlApplicationContext", "GenericXmlApplicationContext", "XmlBeanDefinitionReader",
		"ClassPathBeanDefinitionScanner", "ApplicationContextRunner", "WebApplicationContextRunner",
		"AbstractJUnit4SpringContextTests", "AbstractTestNGSpringContextTests", "ApplicationModules",
		"SeContainerInitializer", "Weld", "Arquillian", "Persistence", "ResourceConfig", "BeanContext", "Flyway":
		f.Flags |= startsBeans
	case "Reflections", "ClassGraph", "ClassFileImporter", "AnalyzeClasses", "ClassPath", "AssignableTypeFilter",
		"FilterType", "ClassPathScanningCandidateComponentProvider", "Cucumber", "CucumberOptions", "IncludeEngines",
		"ClasspathSuite", "JavaCompiler", "ScriptEngineManager", "GroovyShell", "XMLDecoder":
		f.Flags |= loadsAnyClass
	case "ServiceLoader", "SpringFactoriesLoader":
		f.Flags |= loadsServices
	case "ResourceBundle":
		f.Flags |= loadsBundles
		f.ReadsFiles = true
	case "FileInputStream", "FileReader", "RandomAccessFile", "FileChannel", "Files", "File", "ZipFile", "JarFile",
		"ClassPathResource", "ResourceLoader":
		f.ReadsFiles = true
	case "JavaMigration", "BaseJavaMigration":
		f.Flags |= isAnnotated
	case "JAXBContext":
		f.Flags |= loadsByPrefix
	case "ProcessBuilder":
		f.Flags |= spawns
	case "AbstractProcessor":
		f.Declares = append(f.Declares, declProcessor)
	case "TestCase", "Specification", "TestSuite":
		if s.inSupers || string(name) == "TestSuite" {
			f.Flags |= hasTests
		}
	}
}

// annotation acts on the annotation whose name starts at i.
func (s *scanner) annotation(i int) {
	var buffer [128]byte
	name, end := s.dotted(buffer[:0], i, false)
	name = name[bytes.LastIndexByte(name, '.')+1:]
	f := &s.facts
	switch string(name) {
	case "Test", "ParameterizedTest", "RepeatedTest", "TestFactory", "TestTemplate", "Nested", "RunWith", "Suite",
		"Theory", "ArchTest", "CartesianTest", "Cucumber":
		f.Flags |= hasTests
	case "SelectPackages":
		f.Flags |= hasTests | selectsPackage
		s.pathCall(end)
	case "Component", "Service", "Repository", "Controller", "RestController", "ControllerAdvice", "RestControllerAdvice",
		"Configuration", "Named", "Entity":
		if s.depth == 0 || string(name) != "Named" {
			f.Flags |= isComponent
		}
	case "Autowired", "Inject", "Resource":
		f.Flags |= isInjected
	case "SpringBootApplication", "EnableAutoConfiguration", "ComponentScan", "ComponentScans", "EntityScan", "MapperScan",
		"ConfigurationPropertiesScan", "EnableJpaRepositories":
		f.Flags |= startsBeans | isAnnotated
	case "ContextConfiguration", "ContextHierarchy", "SpringJUnitConfig", "SpringJUnitWebConfig", "EnableWeld":
		f.Flags |= startsBeans
	case "Aspect": // Like a processor, it may change any class.
		f.Flags |= isAnnotated
		f.Declares = append(f.Declares, declProcessor)
	case "AutoService":
		f.Declares = append(f.Declares, declProvider)
	case "JvmName":
		if text := bytes.Split(s.src[end:min(end+maxText, len(s.src))], []byte(`"`)); len(text) > 2 && len(text[1]) > 0 {
			s.types = append(s.types, string(text[1]))
		}
	case "file":
		if s.at(end, ':') {
			s.annotation(end + 1)
		}
	case "", "interface", "Deprecated", "SuppressWarnings", "FunctionalInterface", "Retention", "Target", "Documented", "Inherited",
		"Generated", "Data", "Value", "Getter", "Setter", "Builder", "ToString", "EqualsAndHashCode", "Slf4j",
		"NoArgsConstructor", "AllArgsConstructor", "RequiredArgsConstructor", "Nullable", "NullMarked":
	default:
		switch {
		case s.depth > 0 && !s.foreign:
		case bytes.HasSuffix(name, []byte("Test")): // @SpringBootTest, @WebMvcTest, @QuarkusTest and their kin.
			f.Flags |= startsBeans
		case isCapital(name[0]):
			f.Flags |= isAnnotated
		}
	}
}

// imported acts on the imports whose very use says something.
func (s *scanner) imported(name []byte) {
	if bytes.HasPrefix(name, []byte("net.jqwik.api.")) {
		s.facts.Flags |= hasTests
	}
	// Spring Data implements an interface that has no annotation.
	if bytes.HasPrefix(name, []byte("org.springframework.data.")) && bytes.Contains(bytes.ToLower(name), []byte("repository")) {
		s.facts.Flags |= isAnnotated
	}
}

// call acts on a call of, or a reference to, the method src[start:end].
func (s *scanner) call(start, end int) {
	switch string(s.src[start:end]) {
	case "forName":
		if !bytes.HasSuffix(s.src[:start], []byte("Charset.")) && !bytes.HasSuffix(s.src[:start], []byte("Charset::")) {
			s.loader(end)
		}
	case "loadClass", "findClass", "resolveClassName":
		s.loader(end)
	case "getResource", "getResources", "getResourceAsStream", "getSystemResource", "getSystemResourceAsStream":
		s.facts.ReadsFiles = true
		s.pathCall(end)
	case "walk", "walkFileTree", "listFiles", "newDirectoryStream":
		s.facts.Flags |= listsFolders
	case "exec":
		if bytes.HasSuffix(s.src[:start], []byte("getRuntime().")) {
			s.facts.Flags |= spawns
			s.pathCall(end)
		}
	case "get", "of":
		if bytes.HasSuffix(s.src[:start], []byte("Paths.")) || bytes.HasSuffix(s.src[:start], []byte("Path.")) {
			s.pathCall(end)
		}
	case "resolve", "command":
		s.pathCall(end)
	}
}

// loader works out how much a call such as Class.forName(...) may load.
// The names in its strings, whole or begun, are noted like those of any string.
func (s *scanner) loader(open int) {
	at := s.skip(open + 1)
	if s.at(at, '"') {
		text, rest, _ := bytes.Cut(s.src[at+1:min(at+maxText, len(s.src))], []byte(`"`))
		dot := bytes.LastIndexByte(text, '.')
		if rest = bytes.TrimSpace(rest); len(rest) > 0 && (rest[0] == ')' || rest[0] == ',') && bytes.IndexByte(text, '$') != 0 {
			s.add(refQuoted, text)
			return
		}
		if dot > 0 && bytes.IndexByte(text, '%') != 0 {
			s.facts.Flags |= loadsByPrefix
			s.add(refPrefix, text[:dot])
			return
		}
	}
	s.facts.Flags |= loadsAnyClass
}

// pathCall marks the strings of the call that opens at i as paths.
func (s *scanner) pathCall(i int) {
	text, _ := source.Arguments(s.src, i)
	s.pathUntil = max(s.pathUntil, i+1+len(text))
}
