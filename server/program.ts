import { Command } from 'commander';
import { bakeCommand } from './commands/bake.ts';
import { catalogCommand } from './commands/catalog.ts';
import { demoCommand } from './commands/demo.ts';
import { devicePluginCommand } from './commands/device-plugin.ts';
import { diffCommand } from './commands/diff.ts';
import { explainCommand } from './commands/explain.ts';
import { historyCommand } from './commands/history.ts';
import { importCommand } from './commands/import.ts';
import { statusCommand } from './commands/status.ts';
import { doctorCommand } from './commands/doctor.ts';
import { openNodesCommand } from './commands/open-nodes.ts';
import { planCommand } from './commands/plan.ts';
import { recordCommand } from './commands/record.ts';
import { replayCommand } from './commands/replay.ts';
import { sandboxCommand } from './commands/sandbox.ts';
import { serveCommand } from './commands/serve.ts';
import { uninstallCommand } from './commands/uninstall.ts';

/**
 * A command's file declares its flags and imports its work when it runs, so `plan` never loads the
 * Kubernetes client.
 */
export function createProgram(): Command {
  const program = new Command('updraft').description(
    'Gives Kubernetes pods that need special hardware the right node, at the lowest cost.',
  );
  program.addCommand(serveCommand());
  program.addCommand(devicePluginCommand());
  program.addCommand(sandboxCommand());
  program.addCommand(demoCommand());
  program.addCommand(planCommand());
  program.addCommand(diffCommand());
  program.addCommand(recordCommand());
  program.addCommand(replayCommand());
  program.addCommand(explainCommand());
  program.addCommand(statusCommand());
  program.addCommand(historyCommand());
  program.addCommand(doctorCommand());
  program.addCommand(catalogCommand());
  program.addCommand(importCommand());
  program.addCommand(bakeCommand());
  program.addCommand(openNodesCommand());
  program.addCommand(uninstallCommand());
  return program;
}
