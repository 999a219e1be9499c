import { zeroThresholdProblem } from '../../api/boot-fields.ts';
import { Ec2NodeClasses } from '../../api/ec2-node-class.ts';
import { SimulatedNodeClasses } from '../../api/simulated-node-class.ts';
import { isMapping } from '../document.ts';
import { translateBoot } from './boot.ts';
import type { Draft, Imported } from './draft.ts';

/** Karpenter's CRD fills in each of these that a class leaves out. */
const METADATA_OPTIONS = {
  httpEndpoint: 'enabled',
  httpProtocolIPv6: 'disabled',
  httpPutResponseHopLimit: 1,
  httpTokens: 'required',
};

/**
 * The steps that Karpenter's and Auto Mode's classes share. The profile in a class's status is never borrowed,
 * since it is deleted with that class. `nodeRole` is for a class that names no identity.
 */
export function finishEc2Class(draft: Draft, nodeRole: string | undefined): Imported {
  const { spec } = draft;
  // IAM finds a role by its name alone.
  if (typeof spec.role === 'string' && !spec.role.startsWith('arn:')) spec.role = spec.role.split('/').at(-1);
  if (spec.role === undefined && spec.instanceProfile === undefined) {
    if (nodeRole) spec.role = nodeRole;
    else
      draft.remark(
        'needs',
        ['role'],
        "is missing, and no node can join without one: give the nodes' IAM role with --node-role",
      );
  }
  return draft.finish(Ec2NodeClasses, (valid) => {
    const zero = zeroThresholdProblem(valid.spec);
    if (zero) draft.remark('needs', zero.path.slice(1), zero.message);
  });
}

export function importEc2Class(draft: Draft, nodeRole: string | undefined): Imported {
  const { spec } = draft;
  translateBoot(draft);
  draft.lose(['context'], 'it is a field of CreateFleet, which Updraft does not call');
  if (isMapping(spec.metadataOptions))
    spec.metadataOptions = { ...METADATA_OPTIONS, ...spec.metadataOptions };
  // Karpenter keeps on-demand machines out of open reservations, which EC2 would otherwise use up.
  spec.capacityReservationPreference ??= 'none';
  return finishEc2Class(draft, nodeRole);
}

export function importKwokClass(draft: Draft): Imported {
  return draft.finish(SimulatedNodeClasses);
}
