import { didYouMean } from '../model/messages.ts';
import {
  formatAmount,
  isMeasuredInBytes,
  parseAmount,
  parseMilli,
  type Quantity,
} from '../model/quantity.ts';
import { CORE_RESOURCES, HUGEPAGES_PREFIX, isExtended, isHugepages, pageSize } from '../model/resources.ts';
import { checkedMap, quantity, quantityProblem } from './fields.ts';
import { qualifiedNameProblem } from './label-fields.ts';

function hugepagesNameProblem(name: string): string | undefined {
  const size = quantityProblem(name.slice(HUGEPAGES_PREFIX.length)) ? 0 : pageSize(name);
  if (size < 4096 || !Number.isInteger(Math.log2(size))) {
    return `${name} names no page size: write hugepages-2Mi or hugepages-1Gi`;
  }
  // The API server accepts other spellings, but the scheduler compares names as text.
  const reported = HUGEPAGES_PREFIX + formatAmount('memory', size);
  return reported === name ? undefined : `no kubelet reports ${name}: write ${reported}`;
}

/** `others` are names that the field takes besides those of resources. */
export function resourceNameProblem(name: string, others: readonly string[] = []): string | undefined {
  if (isHugepages(name)) return hugepagesNameProblem(name);
  if (CORE_RESOURCES.includes(name) || others.includes(name)) return undefined;
  if (isExtended(name)) return qualifiedNameProblem(name);
  // "gpu" is one letter from "cpu", and never meant as that. "mem" is too far from "memory" to be found.
  const hint = /^gpus?$/i.test(name)
    ? ' A device needs its domain, as in nvidia.com/gpu.'
    : didYouMean(/^(mem|ram)$/i.test(name) ? 'Memory' : name, [
        ...others,
        ...CORE_RESOURCES,
        'hugepages-2Mi',
        'hugepages-1Gi',
      ]);
  return `${name} is not a resource name.${hint || ` A device needs its domain, as in example.com/${name}.`}`;
}

export function wholeAmountProblem(name: string, value: Quantity): string | undefined {
  if (isHugepages(name)) {
    const [bytes, page] = [parseAmount(name, value), pageSize(name)];
    if (bytes % page === 0) return undefined;
    const fix = formatAmount(name, Math.ceil(bytes / page) * page);
    return `${value} is not a whole number of ${formatAmount(name, page)} pages: give their total size, as in ${fix}`;
  }
  if (name === 'cpu' || isMeasuredInBytes(name) || parseMilli(value) % 1000n === 0n) return undefined;
  return `${name} is counted in whole units, so ${value} cannot be: write ${parseAmount(name, value)}`;
}

export const resourceList = checkedMap(
  quantity,
  (name, value) => resourceNameProblem(name) ?? wholeAmountProblem(name, value),
);
