import { execFile } from 'node:child_process';
import { readdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { installFromConda } from '../../lib/sandbox/binaries/conda.ts';
import { awsEnvironment } from '../fakes/aws/server.ts';

const PACKAGES = ['opentofu=1.11.5', 'terraform-provider-aws=6.46.0'];

/** OpenTofu for the configuration in `dir`. It can reach no registry, and finds every service of AWS's at `endpoint`. */
export async function tofuIn(dir, endpoint) {
  const bin = await installFromConda({
    name: PACKAGES.join('-').replaceAll('=', '-'),
    programs: ['tofu'],
    packages: PACKAGES,
    env: process.env,
    report: console.log,
  });
  const plugins = join(bin, '../plugins');
  const provider = readdirSync(plugins, { recursive: true }).find((path) =>
    path.includes('terraform-provider-aws'),
  );
  const settings = join(dir, 'tofurc');
  // With no other method of installation here, `init` is neither needed nor able to download anything.
  writeFileSync(
    settings,
    `provider_installation {\n  dev_overrides {\n    "hashicorp/aws" = "${dirname(join(plugins, provider))}"\n  }\n}\n`,
  );
  const env = { ...awsEnvironment(endpoint), TF_CLI_CONFIG_FILE: settings, CHECKPOINT_DISABLE: '1' };
  return (command, ...flags) =>
    promisify(execFile)(join(bin, 'tofu'), [command, '-no-color', ...flags], {
      cwd: dir,
      env,
      maxBuffer: Infinity,
    });
}
