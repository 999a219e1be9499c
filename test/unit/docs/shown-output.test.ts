import { spawnSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, it } from 'vitest';
import { ROOT } from '../../support/pages.ts';

const REPLAY = '-f docs/samples/eager.yaml --compare docs/samples/patient.yaml --trace docs/samples/day.csv';

it.each([
  ['docs/devices.md', 'plan -f examples/dra/gpus.yaml', ({ stdout }) => stdout],
  ['docs/replay.md', `replay ${REPLAY}`, ({ stdout }) => stdout],
  [
    'docs/import.md',
    'import -f docs/samples/karpenter.yaml',
    ({ stderr }) => stderr.split(/^/m).slice(-3).join(''),
  ],
])('%s shows what updraft %s prints', (page, line, shown) => {
  const args = ['--import', './test/support/no-network.mjs', 'dist/server/main.js', ...line.split(' ')];
  const env = { AWS_EC2_METADATA_DISABLED: 'true' };
  const result = spawnSync(process.execPath, args, { cwd: ROOT, env, encoding: 'utf8' });
  expect(result.status, result.stderr).toBe(0);
  expect(readFileSync(join(ROOT, page), 'utf8')).toContain(`\`\`\`\n${shown(result)}\`\`\``);
});
