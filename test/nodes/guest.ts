import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { createConnection } from 'node:net';
import { join } from 'node:path';
import { until } from '../support/wait.ts';

/** A Multiboot kernel that halts at once, so that its guest costs no CPU. */
function haltingKernel() {
  const [magic, flags, load] = [0x1badb002, 0x10000, 0x100000];
  const kernel = Buffer.alloc(8192);
  const header = [magic, flags, -(magic + flags) >>> 0, load, load, 0, 0, load + 32];
  header.forEach((word, index) => kernel.writeUInt32LE(word, 4 * index));
  // cli; hlt; jmp back to hlt
  kernel.set([0xfa, 0xf4, 0xeb, 0xfd], 32);
  return kernel;
}

export function makeImage(image, { kernel = haltingKernel(), size = '1G' } = {}) {
  mkdirSync(image);
  writeFileSync(join(image, 'vmlinuz'), kernel);
  execFileSync('qemu-img', ['create', '-q', '-f', 'qcow2', join(image, 'disk.qcow2'), size]);
  return image;
}

/** The machines of a sandbox with real nodes, as their directories and processes show them. */
export function guestsOf(sandbox) {
  const root = join(sandbox.dir, 'qemu/machines');
  return (existsSync(root) ? readdirSync(root) : [])
    .filter((name) => existsSync(join(root, name, 'qemu.pid')))
    .map((name) => guest(name, join(root, name)));
}

function guest(name, directory) {
  const pid = Number(readFileSync(join(directory, 'qemu.pid'), 'utf8'));
  return {
    name,
    pid,
    disk: join(directory, 'disk.qcow2'),
    console: () => readFileSync(join(directory, 'console.log'), 'utf8'),
    // A process that has ended but is not yet reaped has no command line.
    isRunning: () => existsSync(`/proc/${pid}`) && readFileSync(`/proc/${pid}/cmdline`).length > 0,
    run: (command) => run(join(directory, 'shell.sock'), command),
  };
}

/** Runs one line as root on the guest's serial shell, and returns what it prints. */
async function run(socketPath, command) {
  const mark = randomUUID();
  const socket = createConnection(socketPath);
  let heard = '';
  socket.on('data', (bytes) => (heard += bytes.toString()));
  // The terminal echoes the line as typed, in which the quotes keep the marks from matching.
  socket.write(`echo begin''${mark}; { ${command}; } 2>&1; echo end''${mark}\n`);
  try {
    const output = new RegExp(`begin${mark}(.*)end${mark}`, 's');
    const match = await until(`the guest to run ${command}`, () => output.exec(heard), { timeout: 240_000 });
    return match[1].replaceAll('\r', '').trim();
  } finally {
    socket.destroy();
  }
}
