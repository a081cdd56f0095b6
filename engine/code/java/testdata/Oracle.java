import com.sun.source.tree.*;
import com.sun.source.util.*;
import java.nio.charset.StandardCharsets;
import java.nio.file.*;
import java.util.*;
import java.util.stream.*;
import javax.lang.model.element.*;
import javax.tools.*;

/** Prints each Java file beneath the current folder with each file whose top-level type it names, as javac resolves them. */
public class Oracle {
    public static void main(String[] args) throws Exception {
        Path root = Path.of("").toAbsolutePath();
        List<Path> files;
        try (Stream<Path> all = Files.walk(root)) {
            files = all.filter(p -> p.toString().endsWith(".java") && !p.endsWith("module-info.java")).sorted().collect(Collectors.toList());
        }
        JavaCompiler compiler = ToolProvider.getSystemJavaCompiler();
        StandardJavaFileManager manager = compiler.getStandardFileManager(null, null, StandardCharsets.UTF_8);
        // Libraries are missing, so javac must go on past errors.
        List<String> options = List.of("-proc:none", "-XDshould-stop.ifError=ATTR", "-XDshould-stop.ifNoError=ATTR");
        JavacTask task = (JavacTask) compiler.getTask(null, manager, error -> {}, options, null, manager.getJavaFileObjectsFromPaths(files));
        Iterable<? extends CompilationUnitTree> units = task.parse();
        task.analyze();
        Trees trees = Trees.instance(task);

        Map<String, List<Path>> declared = new HashMap<>();
        for (CompilationUnitTree unit : units) {
            for (Tree type : unit.getTypeDecls()) {
                if (type instanceof ClassTree) {
                    String name = (unit.getPackageName() == null ? "" : unit.getPackageName() + ".") + ((ClassTree) type).getSimpleName();
                    declared.computeIfAbsent(name, key -> new ArrayList<>()).add(fileOf(root, unit));
                }
            }
        }
        for (CompilationUnitTree unit : units) {
            Set<Path> named = new TreeSet<>();
            new TreePathScanner<Void, Void>() {
                @Override
                public Void visitIdentifier(IdentifierTree tree, Void unused) {
                    note(tree);
                    return null;
                }

                @Override
                public Void visitMemberSelect(MemberSelectTree tree, Void unused) {
                    note(tree);
                    return super.visitMemberSelect(tree, unused);
                }

                private void note(Tree tree) {
                    // The types that javac infers, as for "var", have no place in the source.
                    if (trees.getSourcePositions().getEndPosition(unit, tree) > 0 && trees.getElement(getCurrentPath()) instanceof TypeElement type) {
                        // All modules are compiled as one here. Of two types with one name, a build takes the nearer.
                        declared.getOrDefault(type.getQualifiedName().toString(), List.of()).stream()
                            .min(Comparator.comparingInt(file -> fileOf(root, unit).relativize(file).getNameCount()))
                            .ifPresent(named::add);
                    }
                }
            }.scan(unit, null);
            named.forEach(file -> System.out.println(fileOf(root, unit) + "\t" + file));
        }
    }

    private static Path fileOf(Path root, CompilationUnitTree unit) {
        return root.relativize(Path.of(unit.getSourceFile().toUri()));
    }
}
