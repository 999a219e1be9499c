import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { onTestFinished } from 'vitest';

/** The environment of a user's shell, without what `npm test` adds to PATH. */
export function shellEnvironment() {
  const path = (process.env.PATH ?? '').split(':').filter((folder) => !folder.includes('node_modules'));
  return { ...process.env, PATH: path.join(':'), NODE_PATH: '' };
}

/** What a program prints when it is run from such a shell. */
export async function run(cwd: string, program: string, ...args: string[]) {
  const env = shellEnvironment();
  return (await promisify(execFile)(program, args, { cwd, env, maxBuffer: 2 ** 26 })).stdout;
}

export function scratchFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'updraft-package-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}
