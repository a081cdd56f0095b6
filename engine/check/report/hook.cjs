// keel preloads this file into every Node process of a check. In Jest, Vitest and
// Mocha it asks for a JSON report beside the usual output; elsewhere it does nothing.
'use strict';
const fs = require('fs');
const path = require('path');

const program = /\/(jest|vitest|_?mocha|react-scripts\/scripts\/test)(\.[cm]?js)?$/.exec(process.argv[1] || '');
const dir = process.env.KEEL_REPORTS;

if (program && dir) {
  // A runner that a test starts is that test's own business.
  delete process.env.KEEL_REPORTS;
  const runner = program[1].replace('_', '').replace(/^react.*/, 'jest');
  const file = path.join(dir, `${runner}-${process.pid}.json`);
  const given = (pattern) => process.argv.slice(2).some((arg) => pattern.test(arg));
  const flags = [];
  if (runner === 'jest' && !given(/^--(json|outputFile|listTests|showConfig|clearCache)/)) {
    flags.push('--json', `--outputFile=${file}`, '--bail=0');
  } else if (runner === 'vitest' && !given(/^(--outputFile(=|$)|--outputFile\.json|(bench|list|init)$)/)) {
    if (!given(/^--reporter/)) flags.push('--reporter=default');
    if (!given(/^--bail/)) flags.push('--bail=0');
    flags.push('--reporter=json', `--outputFile.json=${file}`);
  } else if (runner === 'mocha' && !given(/^(--reporter-option|-O)/)) {
    process.env.KEEL_MOCHA_REPORT = file;
    flags.push('--reporter', __filename, '--no-bail');
  }
  const end = process.argv.indexOf('--');
  process.argv.splice(end < 0 ? process.argv.length : end, 0, ...flags);
}

// Mocha takes a single reporter, so this one prints as the spec reporter does too.
module.exports = function Reporter(runner, options) {
  const home = Object.keys(require.cache).find((name) => name.endsWith('/mocha/lib/mocha.js'));
  new (require(home).reporters.Spec)(runner, options);
  const testResults = [];
  let wasInterrupted = false;
  const record = (status) => (test, error) => {
    // A failing hook ends its suite, and Mocha says nothing of the tests left.
    if (test.type !== 'test') wasInterrupted = true;
    const failureMessages = error ? [String(error.stack || error)] : [];
    const assertion = { title: test.titlePath().join(' > '), status, failureMessages };
    testResults.push({ name: test.file || '', assertionResults: [assertion] });
  };
  runner.on('pass', record('passed')).on('fail', record('failed')).on('pending', record('pending'));
  runner.once('end', () => fs.writeFileSync(process.env.KEEL_MOCHA_REPORT, JSON.stringify({ wasInterrupted, testResults })));
};
