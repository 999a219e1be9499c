import { MINUTE } from '../../runtime/clock.ts';
import { Tag, type MachineRef } from '../provider.ts';
import type { MachineObject } from './kinds.ts';
import type { Found, CapiSite } from './site.ts';

/** Far longer than three creates take. */
const SWEEP_AFTER = 10 * MINUTE;

async function machinesOf(site: CapiSite, ref: MachineRef): Promise<MachineObject[]> {
  if ('claimUid' in ref) return site.machines({ [Tag.claimUid]: ref.claimUid });
  const isMeant = ({ spec }: MachineObject): boolean => spec.providerID === ref.providerId;
  const name = ref.parameters?.name;
  if (name === undefined) return (await site.machines()).filter(isMeant);
  // A host that is used again, as on bare metal, brings its provider id to another claim's Machine.
  const named = await site.machine(name);
  return named && isMeant(named) ? [named] : [];
}

/** What a launch that was cut short left, or a Machine that Cluster API never took up. */
async function clonesOf(site: CapiSite, ref: MachineRef): Promise<Found[]> {
  if ('claimUid' in ref) return site.clones({ [Tag.claimUid]: ref.claimUid });
  const name = ref.parameters?.name;
  return name === undefined || (await site.machine(name)) ? [] : site.clones({}, name);
}

/** Deletes the Machine and leaves the rest to Cluster API. A clone is deleted only once it has no Machine. */
export async function terminateMachine(site: CapiSite, ref: MachineRef): Promise<'gone' | 'terminating'> {
  const machines = await machinesOf(site, ref);
  const clones = machines.length > 0 ? [] : await clonesOf(site, ref);
  const state = await site.state();
  if (state !== 'paused') {
    for (const machine of machines) await site.end(machine);
    await site.remove(clones);
  }
  if (machines.length + clones.length > 0) return 'terminating';
  if (state !== 'missing') return 'gone';
  const { namespace, cluster } = site.home;
  throw new Error(
    `Cluster ${namespace}/${cluster} is not in this management cluster, so its machine may still run. If it was moved, update the kubeconfig`,
  );
}

/** Deletes the clones that never got a Machine and that no claim will come back for. `recent` are those still too new. */
export async function sweepClones(
  site: CapiSite,
  now: number,
  claimed: ReadonlySet<string | undefined>,
): Promise<{ swept: string[]; recent: string[] }> {
  const unowned = (await site.clones()).filter(
    ({ metadata }) =>
      !claimed.has(metadata.name) && metadata.ownerReferences.length === 0 && !metadata.deletionTimestamp,
  );
  if (unowned.length === 0 || (await site.state()) === 'paused') return { swept: [], recent: [] };
  const machines = new Set((await site.machines()).map(({ metadata }) => metadata.name));
  const strays = unowned.filter(({ metadata }) => !machines.has(metadata.name));
  const old = strays.filter(({ metadata }) => now >= Date.parse(metadata.creationTimestamp) + SWEEP_AFTER);
  await site.remove(old);
  const names = (clones: typeof strays): string[] =>
    clones.map(({ type, metadata }) => `${type.kind}/${metadata.name}`);
  return { swept: names(old), recent: names(strays.filter((clone) => !old.includes(clone))) };
}
