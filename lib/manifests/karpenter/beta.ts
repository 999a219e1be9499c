// A NodePool of karpenter.sh/v1beta1, as v1 has it. The changes are those of Karpenter's "v1 Migration" guide.
import { GROUP } from '../../model/labels.ts';
import { isMapping } from '../document.ts';
import type { RawObject } from '../objects.ts';
import { nameOf, type Draft, type Mapping } from './draft.ts';

export function upgradeFromBeta(draft: Draft, node: Mapping, all: readonly RawObject[]): void {
  const [ref, disruption] = [node.nodeClassRef, draft.get('disruption')];
  // A reference could leave out the kind, since a cluster had only one.
  if (isMapping(ref) && ref.kind === undefined) {
    const [named, another] = all.filter(
      (each) => each.group !== GROUP && each.kind.endsWith('NodeClass') && nameOf(each) === String(ref.name),
    );
    if (named && !another) ref.kind = named.kind;
  }
  if (!isMapping(disruption)) return;
  if (node.expireAfter === undefined && disruption.expireAfter !== undefined)
    node.expireAfter = draft.take('disruption', 'expireAfter');
  if (disruption.consolidationPolicy === 'WhenUnderutilized')
    disruption.consolidationPolicy = 'WhenEmptyOrUnderutilized';
}
