// Builds the app with the project's own Vite for each line on stdin, and answers with the errors.
import path from 'node:path'
import { createInterface } from 'node:readline'
import { stripVTControlCharacters } from 'node:util'
import { build } from 'vite'

for await (const line of createInterface({ input: process.stdin })) {
  const { out, top, env = [] } = JSON.parse(line)
  for (const entry of env) process.env[entry.split('=', 1)[0]] = entry.slice(entry.indexOf('=') + 1)
  let errors = []
  try {
    await build({
      base: '/',
      logLevel: 'silent',
      // The app is built as for production, but libraries keep their whole error messages.
      define: { 'process.env.NODE_ENV': '"development"' },
      build: { outDir: out, emptyOutDir: true, write: true, watch: null, sourcemap: true, minify: false, reportCompressedSize: false },
      plugins: [{
        name: 'keel',
        outputOptions: options => ({
          ...options,
          sourcemapPathTransform: (source, map) => '/' + path.relative(top, path.resolve(path.dirname(map), source)),
        }),
      }],
    })
  } catch (failure) {
    errors = (failure?.errors?.length ? failure.errors : [failure]).slice(0, 10).map(e => ({
      message: stripVTControlCharacters(String(e?.message ?? e?.text ?? e)).slice(0, 8000),
      file: e?.loc?.file ?? e?.location?.file ?? e?.id,
      line: e?.loc?.line ?? e?.location?.line,
    }))
  }
  process.stdout.write(`\n@keel ${JSON.stringify(errors)}\n`)
}
