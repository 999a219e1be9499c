import { Command } from 'commander';
import type { Supplied } from '../../lib/manifests/karpenter/translate.ts';
import { collectWarnings, InputError } from '../../lib/manifests/problems.ts';
import { printable } from '../../lib/report/printable.ts';
import { filesFlag } from '../flags.ts';
import { print, printErrors } from '../terminal.ts';

const Exit = { ready: 0, badInput: 2, needsWork: 3 } as const;

async function run(files: readonly string[], supplied: Supplied): Promise<number> {
  const [{ readSources }, { rawObjects }, { describeRemarks, importAll, importedYaml }] = await Promise.all([
    import('../../lib/manifests/sources.ts'),
    import('../../lib/manifests/objects.ts'),
    import('../../lib/tools/import/import.ts'),
  ]);
  try {
    const sources = await readSources(files, process.stdin);
    const { warn, collected } = collectWarnings();
    const imported = importAll(
      sources.flatMap((source) => rawObjects(source, warn)),
      supplied,
    );
    print(importedYaml(imported));
    for (const line of [...collected(), ...imported.flatMap(describeRemarks)])
      process.stderr.write(`${printable(line)}\n`);
    return imported.some(({ remarks }) => remarks.some(({ kind }) => kind === 'needs'))
      ? Exit.needsWork
      : Exit.ready;
  } catch (error) {
    if (!(error instanceof InputError)) throw error;
    printErrors(error.problems);
    return Exit.badInput;
  }
}

export function importCommand(): Command {
  return new Command('import')
    .description(
      "Turn Karpenter's or EKS Auto Mode's NodePools, node classes and overlays into Updraft's, and check CapacityBuffers.",
    )
    .addOption(filesFlag().makeOptionMandatory())
    .option('--node-role <name>', "the nodes' IAM role, for Auto Mode's classes and any that names none")
    .option('--aks-cluster <name>', "the AKS cluster's name or resource id, for AKSNodeClasses")
    .addHelpText(
      'after',
      '\nPrints YAML, and lists every dropped field on standard error. Exits 0 when all of it can be applied,\n3 when some object needs your hand first, and 2 on bad input.',
    )
    .exitOverride(({ exitCode }) => process.exit(exitCode === 0 ? 0 : Exit.badInput))
    .action(async ({ filename, ...supplied }: Supplied & { filename: string[] }) => {
      process.exitCode = await run(filename, supplied);
    });
}
