import { parseAllDocuments } from 'yaml';
import { rawObjects } from '../../../lib/manifests/objects.ts';
import { describeRemarks, importAll, importedYaml } from '../../../lib/tools/import/import.ts';

const SELECTORS = {
  subnetSelectorTerms: [{ tags: { tier: 'private' } }],
  securityGroupSelectorTerms: [{ tags: { tier: 'nodes' } }],
};

export const AUTO_MODE_REF = { group: 'eks.amazonaws.com', kind: 'NodeClass', name: 'main' };

export const karpenterClass = (spec = {}) => ({
  apiVersion: 'karpenter.k8s.aws/v1',
  kind: 'EC2NodeClass',
  metadata: { name: 'main' },
  spec: { role: 'workers', amiSelectorTerms: [{ alias: 'al2023@latest' }], ...SELECTORS, ...spec },
});

export const autoModeClass = (spec = {}) => ({
  apiVersion: 'eks.amazonaws.com/v1',
  kind: 'NodeClass',
  metadata: { name: 'main' },
  spec: { role: 'auto', ...SELECTORS, ...spec },
});

/** Each requirement is `[key, operator, ...values]`. */
export const karpenterPool = (
  requirements = [],
  { node = {}, labels = {}, name = 'apps', ...spec } = {},
) => ({
  apiVersion: 'karpenter.sh/v1',
  kind: 'NodePool',
  metadata: { name },
  spec: {
    template: {
      metadata: { labels },
      spec: {
        nodeClassRef: { group: 'karpenter.k8s.aws', kind: 'EC2NodeClass', name: 'main' },
        requirements: requirements.map(([key, operator, ...values]) => ({ key, operator, values })),
        ...node,
      },
    },
    ...spec,
  },
});

/** What `import` prints. It exits 0 when `needs` is empty. */
export function translated(objects, nodeRole?) {
  const source = { name: 'in.json', text: JSON.stringify(objects), discovered: false };
  const all = importAll(
    rawObjects(source, () => {}),
    { nodeRole },
  );
  const remarks = all.flatMap(describeRemarks);
  return {
    objects: parseAllDocuments(importedYaml(all), { version: '1.1' }).map((each) => each.toJS()),
    needs: remarks.filter((line) => line.includes(': needs ')),
    notes: remarks.filter((line) => line.includes(': note ')).join('\n'),
  };
}
