// What a subscription's quotas, policies and capacity rule out.
import { describe, expect, test, vi } from 'vitest';
import { AzureConnection } from '../../../../lib/providers/azure/clients.ts';
import { faultOf } from '../../../../lib/providers/azure/faults.ts';
import { policyRefusalOf } from '../../../../lib/providers/azure/policy.ts';
import { cachedQuotas } from '../../../../lib/providers/azure/quota.ts';
import { azureRefusalOf } from '../../../../lib/providers/azure/refusals.ts';
import { HOUR } from '../../../../lib/runtime/clock.ts';
import { azureEnvironment } from '../../../fakes/azure/server.ts';
import { SUBSCRIPTION } from '../../../fakes/azure/subscription.ts';
import { azureClass, azureCloud, shippedActions } from '../../../support/azure.ts';
import { pod, pool } from '../../../support/builders.ts';
import { updraftWith } from '../../../support/clouds.ts';
import { size, sizes } from './fixtures.ts';

const offeringOf = ({ instanceTypes }, name, capacityType) =>
  instanceTypes
    .find((type) => type.name === `Standard_${name}`)
    .offerings.find((each) => each.capacityType === capacityType);
const withheld = (resolved, ...offerings) =>
  offerings.map((each) => Boolean(offeringOf(resolved, ...each.split(' ')).withheld));

// Microsoft Learn, "Check vCPU quotas" and "Increase spot vCPU quotas".
describe('quota', () => {
  test('that a family lacks withholds it on demand, with its price and revision unchanged', async () => {
    const { azure, resolve } = await azureCloud();
    const before = await resolve();
    azure.quotas.standardDSv5Family = 0;
    const after = await resolve();
    expect(withheld(after, 'D2s_v5 on-demand', 'D2s_v5 spot', 'F8s_v2 on-demand')).toEqual([
      true,
      false,
      false,
    ]);
    expect(offeringOf(after, 'D2s_v5', 'on-demand')).toMatchObject({
      price: 0.096,
      withheld: expect.stringContaining(
        'needs 2 vCPUs, and the subscription\'s quota "standardDSv5Family" allows 0',
      ),
    });
    expect([after.revision, after.bootProfile]).toEqual([before.revision, before.bootProfile]);
  });

  test('of the region and of spot counts what runs, and all the cores of a constrained size', async () => {
    const { azure, resolve, requests, launch } = await azureCloud();
    Object.assign(azure.quotas, { cores: 8, lowPriorityCores: 2 });
    await launch((await requests())());
    const offerings = ['D4s_v5 on-demand', 'E8-4s_v5 on-demand', 'D2s_v5 spot', 'D4s_v5 spot'];
    expect(withheld(await resolve(), ...offerings)).toEqual([false, true, false, true]);
  });

  test('is read by plan, which names another family, or says why there is none', async () => {
    const { azure } = await azureCloud();
    Object.assign(azure.quotas, { standardDSv5Family: 0, standardNCADSA100v4Family: 0 });
    const nodeClassRef = { kind: 'AzureNodeClass', name: 'azure' };
    const input = [
      azureClass(),
      pool('p', { nodeClassRef }),
      pod('web', { cpu: 1 }),
      pod('train', { 'nvidia.com/gpu': 1 }),
    ];
    const { stdout } = await updraftWith(
      azureEnvironment(azure.endpoint),
      ['plan', '-f', '-', '-o', 'json'],
      input,
    );
    expect(JSON.parse(stdout).nodes.map(({ instanceType }) => instanceType)).toEqual([
      expect.not.stringMatching(/^Standard_(D\d+s_v5|NC)/),
    ]);
    expect(stdout).toContain('Standard_NC24ads_A100_v4 needs 24 vCPUs');
  });

  test('that the role may not read is a warning, and withholds nothing', async () => {
    const { azure, clock } = await azureCloud();
    azure.quotas.cores = 0;
    azure.role = shippedActions().filter((action) => !action.includes('/usages/'));
    const warn = vi.fn();
    const read = cachedQuotas(new AzureConnection({ endpoint: azure.endpoint }, {}), { clock, warn });
    expect((await read(SUBSCRIPTION, 'westus2')).size).toBe(0);
    expect(warn.mock.calls).toEqual([[expect.stringContaining('Microsoft.Compute/locations/usages/read')]]);
  });
});

// Microsoft Learn, "Resolve errors for request disallowed by policy".
describe('a policy', () => {
  const message = `Resource 'vm' was disallowed by policy. Reasons: '${'Ask the platform team. '.repeat(20)}'. Policy identifiers: '[{"policyAssignment":{"name":"Allowed sizes","id":"/a"}}]'.`;
  const forbid = (azure, call, when?) =>
    azure.fail(call, 'RequestDisallowedByPolicy', { status: 403, message, when });
  const FAMILIES = ['D2s_v5', 'D4ds_v5', 'B4ms', 'E8-4s_v5', 'F8s_v2'].map((name) => ({
    instanceType: `Standard_${name}`,
  }));

  test('that forbids a size rests it for hours under its name, and the next size launches', async () => {
    const { azure, requests, launch } = await azureCloud();
    const request = await requests();
    forbid(
      azure,
      'PUT virtualMachines',
      ({ body }) => body.properties.hardwareProfile.vmSize !== 'Standard_D4s_v5',
    );
    expect(await launch(request())).toMatchObject({
      kind: 'unavailable',
      scope: { instanceType: 'Standard_D2s_v5' },
      retryAfter: 3 * HOUR,
      message: expect.stringContaining('"Allowed sizes"'),
    });
    expect((await launch(request({ instanceType: 'Standard_D4s_v5' }))).kind).toBe('launched');
    for (const other of FAMILIES) expect((await launch(request(other))).kind).toBe('unavailable');
  });

  test('that forbids every VM is blamed on the class at the fifth family, and one on interfaces at once', async () => {
    const { azure, requests, launch } = await azureCloud();
    const request = await requests();
    forbid(azure, 'PUT virtualMachines');
    const kinds = [];
    for (const each of FAMILIES) kinds.push((await launch(request(each))).kind);
    expect(kinds).toEqual([...Array(4).fill('unavailable'), 'misconfigured']);
    forbid(azure, 'PUT networkInterfaces');
    expect(await launch(request())).toMatchObject({
      kind: 'misconfigured',
      message: expect.stringContaining('"Allowed sizes"'),
    });
  });

  test.each([
    ['Microsoft.Compute/virtualMachines/sku.name', ['b'], { also: [{ instanceType: 'C' }] }],
    ['Microsoft.Compute/virtualMachines/sku.name', ['a', 'b'], { also: [{ instanceType: 'B' }] }],
    ['tags[owner]', 'false', { kind: 'misconfigured' }],
  ])('that says it compared %s with %j is understood from one denial', (expression, targetValue, outcome) => {
    const evaluatedExpressions = [
      { expression: 'type', operator: 'Equals', targetValue: 'vm' },
      { expression, operator: 'In', targetValue },
    ];
    const additionalInfo = [
      { type: 'PolicyViolation', info: { evaluationDetails: { evaluatedExpressions } } },
    ];
    const response = { headers: new Map(), bodyAsText: JSON.stringify({ error: { additionalInfo } }) };
    const fault = faultOf(Object.assign(new Error(message), { code: 'RequestDisallowedByPolicy', response }));
    expect(policyRefusalOf(fault, 'A', sizes(size('A'), size('B'), size('C')), () => false)).toMatchObject(
      outcome,
    );
  });
});

// Azure/karpenter-provider-azure, pkg/providers/instance/offerings/commonerrorhandlers.go.
test.each([
  ['ZonalAllocationFailed', ['D8 westus2-1']],
  ['AllocationFailed', ['D4 anywhere', 'D8 anywhere']],
])('%s also rests %j', (code, scopes) => {
  const list = sizes(
    ...[2, 4, 8].map((vCPUs) => size(`D${vCPUs}`, { vCPUs })),
    size('E8', { vCPUs: 8 }, { family: 'E' }),
  );
  const { also } = azureRefusalOf(
    { words: code },
    { instanceType: 'D4', zone: 'westus2-1', capacityType: 'spot' },
    list,
  );
  expect(also.map(({ instanceType, zone = 'anywhere' }) => `${instanceType} ${zone}`)).toEqual(scopes);
  expect(also.every(({ capacityType }) => capacityType === 'spot')).toBe(true);
});
