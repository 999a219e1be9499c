import { Label, type Labels } from '../../model/labels.ts';
import type { Resources } from '../../model/resources.ts';
import { gpuOf } from './gpus.ts';

/** A version has at most two digits, which tells `_v5` from the GPU in `_V710_`. */
const NAME =
  /^[a-z]+_([a-z]+)(\d+(?:-\d+)?)([a-z]*)(?:_(?!v\d\d?(?:_|$)|Promo$)(\w+?))?(?:_v(\d\d?))?(?:_Promo)?$/i;

/** `Standard_NC24ads_A100_v4` is of category nc, generation 4, size 24 and family ncads_a100_v4. */
export function labelsFromName(name: string): Labels {
  const [, category, size = '', features, accelerator, generation] = NAME.exec(name) ?? [];
  if (!category) return {};
  const family = [`${category}${features}`, accelerator, generation && `v${generation}`].filter(Boolean);
  return {
    [Label.category]: category.toLowerCase(),
    [Label.family]: family.join('_').toLowerCase(),
    [Label.generation]: generation ?? '1',
    [Label.size]: size,
  };
}

/** Empty for a type whose capacity has no GPU. */
export function gpuLabelsOf(name: string, capacity: Resources): Labels {
  const gpu = gpuOf(name);
  if (!gpu || !capacity[`${gpu.maker}.com/gpu`]) return {};
  return {
    ...(gpu.name && { [Label.gpuName]: gpu.name }),
    ...(gpu.memory && { [Label.gpuMemory]: String(gpu.memory) }),
    [Label.gpuManufacturer]: gpu.maker,
    [Label.gpuDriver]: gpu.driver,
  };
}
