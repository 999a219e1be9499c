// A MachineDeployment makes the Cluster an owner of its templates, and a class has none to do that. Without the owner,
// CAPZ writes no `<template>-azure-json` Secret for the boot data, and `clusterctl move` leaves the template behind.
import type { KubeClient } from '../../kube/client.ts';
import { ApiError, isConflict } from '../../kube/errors.ts';
import type { Logger } from '../../runtime/logger.ts';
import { pauseOf, type MachineBlueprint } from './blueprint.ts';
import { Clusters, resourceType, type CapiTemplate, type OwnerReference } from './kinds.ts';

type Template = CapiTemplate<unknown>;

function ownerOf({ cluster: { metadata } }: MachineBlueprint): OwnerReference {
  return {
    apiVersion: Clusters.apiVersion,
    kind: Clusters.kind,
    name: metadata.name,
    uid: metadata.uid ?? '',
  };
}

/**
 * A Cluster that was restored from a backup has its old name and a new uid. Other projects have a kind called Cluster
 * too, and Rancher gives its own the same name, so the API group must match.
 */
function isNamesake(a: OwnerReference, b: OwnerReference): boolean {
  return a.kind === b.kind && a.name === b.name && a.apiVersion.split('/')[0] === b.apiVersion.split('/')[0];
}

/** Templates and Clusters that come from files have no uid, and are left out. */
function unowned(blueprint: MachineBlueprint): Template[] {
  const { infrastructure, sizeTemplates, bootstrap } = blueprint;
  const { uid } = ownerOf(blueprint);
  const all = [infrastructure, ...sizeTemplates.values(), bootstrap].filter(
    ({ stored }) => uid && stored.uid,
  );
  return [...new Map(all.map((template) => [template.stored.uid, template])).values()].filter(
    ({ stored }) => !stored.ownerReferences.some((owner) => owner.uid === uid),
  );
}

/** For the class's status: each template that lacks the owner, with the command that adds it. */
export function ownerNotes(blueprint: MachineBlueprint, namespace: string): string[] {
  const owner = ownerOf(blueprint);
  return unowned(blueprint).map(({ apiVersion, stored: { kind, name, ownerReferences } }) => {
    const step =
      ownerReferences.length > 0
        ? { op: 'add', path: '/metadata/ownerReferences/-', value: owner }
        : { op: 'add', path: '/metadata/ownerReferences', value: [owner] };
    const resource = `${resourceType(apiVersion, kind).plural}.${apiVersion.split('/')[0]}`;
    return (
      `Cluster ${owner.name} is not an owner of ${kind} ${name}, which CAPZ and clusterctl move need. ` +
      'Updraft adds it if its role may patch the template. Otherwise run, in the management cluster: ' +
      `kubectl -n ${namespace} patch ${resource} ${name} --type=json -p '${JSON.stringify([step])}'`
    );
  });
}

/** Adds the Cluster as a plain owner where it is missing. A refusal stops nothing: `ownerNotes` tells the user. */
export async function ownTemplates(
  client: KubeClient,
  blueprint: MachineBlueprint,
  namespace: string,
  logger: Logger,
): Promise<void> {
  if (pauseOf(blueprint.cluster)) return;
  const owner = ownerOf(blueprint);
  for (const { apiVersion, stored } of unowned(blueprint)) {
    const { kind, name, resourceVersion, ownerReferences } = stored;
    const others = ownerReferences.filter((each) => !isNamesake(each, owner));
    const patch = { metadata: { resourceVersion, ownerReferences: [...others, owner] } };
    await client.patch(resourceType(apiVersion, kind), { name, namespace }, patch).catch((error: unknown) => {
      if (!(error instanceof ApiError)) throw error;
      // Launches that run at once all try, and the next sweep makes up for any that lost to another writer.
      if (!isConflict(error))
        logger.debug(
          { kind, name, status: error.status },
          'could not make the Cluster an owner of a template',
        );
    });
  }
}
