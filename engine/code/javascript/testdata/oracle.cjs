// Prints the import edges that the TypeScript compiler finds, as {file: [imported]}.
// Usage: node oracle.cjs TYPESCRIPT ROOT < files.json
const fs = require('node:fs');
const path = require('node:path');
const [typescript, root] = process.argv.slice(2);
const ts = require(typescript);
const files = JSON.parse(fs.readFileSync(0, 'utf8'));
const known = new Set(files);

// Nothing is installed, so the host pretends that the repository's packages are linked into node_modules.
const manifest = (dir) => ts.readConfigFile(path.join(dir, 'package.json'), ts.sys.readFile).config ?? {};
const linked = new Map();
for (const file of files.filter((f) => path.basename(f) === 'package.json' && !/fixture|node_modules/.test(f))) {
  const { name } = manifest(path.join(root, path.dirname(file)));
  if (name) linked.set(name, path.join(root, path.dirname(file)));
}
function real(file) {
  const [, owner, name, rest] = /^(.*?)\/node_modules\/((?:@[^/]+\/)?[^/]+)(.*)/.exec(file) ?? [];
  if (!name) return file;
  const { dependencies, devDependencies } = manifest(owner);
  const place = /^(?:file|link):(.*)/.exec(dependencies?.[name] ?? devDependencies?.[name]);
  if (place) return path.resolve(owner, place[1]) + rest;
  return owner === root && linked.has(name) ? linked.get(name) + rest : file;
}
const host = {
  ...ts.sys,
  fileExists: (file) => ts.sys.fileExists(real(file)),
  readFile: (file) => ts.sys.readFile(real(file)),
  directoryExists: (dir) => dir.includes('/node_modules') || ts.sys.directoryExists(dir),
  realpath: real,
  readDirectory: () => [],
  onUnRecoverableConfigFileDiagnostic() {},
};

const parsed = new Map();
function optionsFor(file) {
  const found = ts.findConfigFile(path.dirname(file), ts.sys.fileExists);
  const config = found?.startsWith(root) ? found : undefined;
  if (!parsed.has(config)) {
    const own = config && ts.getParsedCommandLineOfConfigFile(config, {}, host)?.options;
    const resolution = own?.moduleResolution ? {} : { module: ts.ModuleKind.Preserve, moduleResolution: ts.ModuleResolutionKind.Bundler };
    parsed.set(config, { ...own, ...resolution, allowJs: true, resolveJsonModule: true });
  }
  return parsed.get(config);
}

function specifiers(source) {
  const found = [];
  const take = (node) => node && ts.isStringLiteralLike(node) && found.push(node.text);
  (function visit(node) {
    if (ts.isImportDeclaration(node) || ts.isExportDeclaration(node) || ts.isJSDocImportTag(node)) take(node.moduleSpecifier);
    else if (ts.isExternalModuleReference(node)) take(node.expression);
    else if (ts.isImportTypeNode(node)) take(node.argument.literal);
    else if (ts.isCallExpression(node) && (node.expression.kind === ts.SyntaxKind.ImportKeyword || node.expression.escapedText === 'require')) take(node.arguments[0]);
    if (source.flags & ts.NodeFlags.JavaScriptFile) node.jsDoc?.forEach(visit);
    ts.forEachChild(node, visit);
  })(source);
  return found;
}

const edges = {};
for (const name of files.filter((f) => /\.[cm]?[jt]sx?$/.test(f) && !f.includes('node_modules/'))) {
  const file = path.join(root, name);
  const text = ts.sys.readFile(file);
  if (text === undefined) continue;
  const source = ts.createSourceFile(file, text, ts.ScriptTarget.Latest);
  const targets = source.referencedFiles.map((reference) => path.resolve(path.dirname(file), reference.fileName));
  for (const specifier of specifiers(source)) {
    for (const mode of [ts.ModuleKind.ESNext, ts.ModuleKind.CommonJS]) {
      targets.push(ts.resolveModuleName(specifier, file, optionsFor(file), host, undefined, undefined, mode).resolvedModule?.resolvedFileName);
    }
  }
  const inside = targets.filter(Boolean).map((target) => path.relative(root, real(target)));
  edges[name] = [...new Set(inside)].filter((target) => known.has(target) && target !== name);
}
console.log(JSON.stringify(edges));
