import { describe, expect, it } from 'vitest';
import { DeviceSelectors } from '../../../lib/planner/devices/selectors.ts';

const a100 = () => ({
  driver: 'gpu.nvidia.com',
  attributes: {
    productName: { string: 'NVIDIA A100-SXM4-40GB' },
    index: { int: 3 },
    healthy: { bool: false },
    cudaComputeCapability: { version: '8.0.0' },
    long: { string: `${'a'.repeat(60)}!` },
    'resource.kubernetes.io/pcieRoot': { string: 'pci0000:00' },
  },
  capacity: { memory: '40Gi' },
});
const GPU = "device.attributes['gpu.nvidia.com']";
const MEMORY = "device.capacity['gpu.nvidia.com'].memory";
const verdictOf = (expression) => new DeviceSelectors().test(expression, a100(), 'default');
const TEN = '[0,1,2,3,4,5,6,7,8,9]';
const nested = (depth, body) => (depth === 0 ? body : `${TEN}.all(v${depth}, ${nested(depth - 1, body)})`);
const doubled = (times, first, twice) =>
  `cel.bind(v, ${first}, ${`cel.bind(v, ${twice}, `.repeat(times)}v == v${')'.repeat(times + 1)}`;

describe('a selector', () => {
  it.each([
    "device.driver == 'gpu.nvidia.com' && !device.allowMultipleAllocations",
    `${GPU}.index in [1, 3] && ${GPU}.index % 2 == 1 && -${GPU}.index < 0 && !${GPU}.healthy`,
    `has(${GPU}.index) && !has(${GPU}.profile) && !has(device.attributes['other.io'].index)`,
    `${GPU}.?profile.orValue('none') == 'none'`,
    "!('other.io' in device.attributes) && device.capacity['other.io'].size() == 0",
    "device.attributes['resource.kubernetes.io'].pcieRoot.startsWith('pci')",
    `${MEMORY} == quantity('40960Mi') && ${MEMORY} != quantity('40G')`,
    `${MEMORY}.compareTo(quantity('80Gi')) < 0 && ${MEMORY}.add(1).isGreaterThan(quantity('40Gi'))`,
    `${GPU}.cudaComputeCapability.isLessThan(semver('10.0.0')) && ${GPU}.cudaComputeCapability.major() == 8`,
    `${GPU}.cudaComputeCapability == semver('v8', true) && !isSemver('v8.0.0')`,
    `${GPU}.productName.matches('(?i)^nvidia a[[:digit:]]{3}') && !${GPU}.productName.matches('\\\\AA100')`,
    `${GPU}.productName.lowerAscii().replace('-', ' ').split(' ').join('_').find('a1.0_') == 'a100_'`,
    `cel.bind(gpu, ${GPU}, ['A100', 'H100'].exists(name, gpu.productName.contains(name)))`,
    `${GPU}.exists(name, name == 'index') && [1, 2].map(n, n * 2).filter(n, n > 2) == [4]`,
    `${GPU}.missing == 1 || (${GPU}.index > 2 ? true : false)`,
    `!${GPU}.long.matches('^(a+)+$')`,
    nested(2, 'v1 + v2 >= 0'),
    Array.from({ length: 150 }, (_, n) => `${GPU}.index == ${150 - n}`).join(' || '),
    "cel.bind(all, device.attributes, !has(all['other.io'].index)) && !has(device.attributes.other.index)",
    `1e21 > 1.0 && -1 < (0x10) && '\u{1e942}'.size() == 1 && r'\\n' == """\\\\n""" && b'a' == bytes(('a'))`,
    "'ÉA'.lowerAscii() == 'Éa' && 'éa'.upperAscii() == 'éA'",
    "duration('1h30m') > duration('90s') && timestamp(0).getHours('UTC') == 0",
    `${GPU}.productName.matches(r'(?i)^\\pL+ [a-z]')`,
  ])('passes: %s', (expression) => {
    expect(verdictOf(expression)).toBe(true);
    expect(verdictOf(`!(${expression})`)).toBe(false);
  });

  it.each([
    [`${GPU}.profile == '1g.5gb'`, 'No such key: profile', false],
    [`${GPU}.productName`, 'neither true nor false', false],
    [`${GPU}.productName.matches('(?=N)')`, 'fails on a device of gpu.nvidia.com', false],
    ['device.driver ==', 'cannot be evaluated', true],
    ['_loop([1], -100000).size() == 1', 'no function _loop', true],
    [`'${'x'.repeat(11_000)}' == ''`, 'longer than', true],
  ])('is at fault (%#)', (expression, reason, isFatal) => {
    expect(verdictOf(expression)).toEqual({ reason: expect.stringContaining(reason), isFatal });
  });

  it.each([
    ['nested loops', nested(12, 'true')],
    ['nested loops whose error is absorbed', `${nested(12, 'true')} || true`],
    ['a text that doubles', doubled(40, "'ab'", 'v + v')],
    ['a list that doubles', doubled(40, '[1]', '[v, v]')],
    ['a huge pattern', `device.driver.matches('(${'ab?'.repeat(300)}){1000}')`],
    ['a long duration', `duration('${'1'.repeat(1500)}') == duration('1s')`],
    ['errors that a loop absorbs', `${TEN}.exists(a, ${TEN}.exists(b, ${TEN}.exists(c, device.missing)))`],
    ['errors that an operator absorbs', `${'device.missing || '.repeat(300)}true`],
    ['time zones', nested(2, "timestamp(0).getHours('Asia/Tokyo') >= 0")],
    ['many Unicode classes', `'a'.matches(r'(?i)[${'\\pL'.repeat(300)}]')`],
    ['wide ranges in either case', `'a'.matches('(?i)${'[B-\u{1e942}]'.repeat(20)}')`],
    [
      'a search that nearly matches everywhere',
      `cel.bind(s, '${'a'.repeat(4000)}', (s + s + s + s).lastIndexOf(s + s + 'b') < 0)`,
    ],
    ['a huge join', `'${'a'.repeat(1000)}'.replace('', '${'b'.repeat(4000)}') == ''`],
  ])('is stopped: %s', (_, expression) => {
    expect(verdictOf(expression)).toEqual({ reason: expect.stringContaining('10000 steps'), isFatal: true });
  });

  it('is stopped when it is dear on many devices, and leaves its namespace room for others', () => {
    const selectors = new DeviceSelectors();
    const verdicts = Array.from({ length: 100 }, () => selectors.test(nested(3, 'v1 >= 0'), a100(), 'a'));
    expect([verdicts[0], verdicts[99].isFatal]).toEqual([true, true]);
    expect(selectors.test(`${GPU}.index == 3`, a100(), 'a')).toBe(true);
  });

  it('is not compiled once its namespace has had twenty of the longest', () => {
    const [selectors, device] = [new DeviceSelectors(), a100()];
    const verdicts = Array.from({ length: 22 }, (_, n) =>
      selectors.test(`${n} >= 0`.padEnd(10_240), device, 'a'),
    );
    expect([verdicts[18], verdicts[21].isFatal]).toEqual([true, true]);
  });

  it('is not evaluated once its namespace has had its share, which no other namespace feels', () => {
    const [selectors, device] = [new DeviceSelectors(), a100()];
    for (let n = 0; n < 250; n++) selectors.test(nested(5, `${n} >= 0`), device, 'a');
    expect(selectors.test('true', device, 'a').reason).toContain('fewer or simpler selectors');
    expect(selectors.test('true', device, 'b')).toBe(true);
  });
});
