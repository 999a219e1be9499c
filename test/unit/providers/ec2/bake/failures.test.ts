import { describe, expect, test } from 'vitest';
import { dieAtLaunch } from '../../../../fakes/aws/lifecycle.ts';
import { account, bakeOn, partsOf, remains, siteOf } from './harness.ts';

/** Reads lag by more than one wait, and each step takes time. */
const SLOW = { readLag: 40_000, bootTime: 20_000, captureTime: 80_000, shutdownTime: 20_000 };
/** A sweep bakes again for each call, and the wire would be most of its cost. */
const SWEPT = { ...SLOW, isDirect: true };

function expectOnly(aws, { id }, when) {
  expect(remains(aws), when).toEqual(partsOf(aws, id));
  for (const snapshot of aws.snapshots)
    expect(snapshot, when).toMatchObject({ State: 'completed', wasStopped: true });
}

/** Empties the account of bakes, since a server for each case would be slow. */
function reset(aws) {
  aws.images = aws.images.filter(({ madeAt }) => !madeAt);
  Object.assign(aws, { instances: [], snapshots: [], calls: [] });
}

/** Runs `around` for each call, with its number from 1. */
function intercepting(around) {
  let count = 0;
  const middleware = (next) => (input) => around(++count, () => next(input));
  return ({ ec2, ssm }) =>
    [ec2, ssm].forEach((client) =>
      client.middlewareStack.add(middleware, { step: 'initialize', priority: 'high' }),
    );
}

/** An id takes fewer reads than an alias. */
const CLASSES = ['AL2023', 'Bottlerocket'].map((bootstrap) => [
  bootstrap,
  { bootstrap, amiSelectorTerms: [{ id: `ami-${bootstrap.toLowerCase()}x86` }] },
]);

describe.each(CLASSES)('%s', { timeout: 300_000 }, (_family, spec) => {
  /** The calls of a whole bake, by their numbers, from the first that follows the reading of the class. */
  async function steps(aws) {
    await siteOf(aws, spec);
    const reads = aws.calls.splice(0).length;
    await bakeOn(aws, spec);
    const all = aws.calls.map(({ action }, at) => ({ number: at + 1, action })).slice(reads);
    expect(all.map(({ action }) => action)).toContain('TerminateInstances');
    return all;
  }

  test('after a kill at any call, whose answer is never seen, the next run leaves one result and nothing else', async () => {
    const aws = await account(SWEPT);
    for (const { number, action } of await steps(aws)) {
      reset(aws);
      await new Promise((killed) => {
        const prepare = intercepting(async (count, call) => {
          if (count < number) return call();
          await call().catch(() => {});
          return new Promise(() => killed());
        });
        void bakeOn(aws, spec, { prepare });
      });
      expectOnly(aws, await bakeOn(aws, spec), `killed at call ${number}, ${action}`);
    }
  });

  test.each(['before', 'after'])(
    'a call that fails %s it takes effect leaves a whole result or nothing',
    async (when) => {
      const aws = await account(SWEPT);
      for (const { number, action } of await steps(aws)) {
        // A read has no effect to come before or after.
        if (when === 'after' && /^(Describe|Get)/.test(action)) continue;
        reset(aws);
        const prepare = intercepting(async (count, call) => {
          if (count !== number) return call();
          if (when === 'after') await call();
          throw new Error('socket hang up');
        });
        const baked = await bakeOn(aws, spec, { prepare }).catch(() => undefined);
        expect(remains(aws), `call ${number}, ${action}`).toEqual(baked ? partsOf(aws, baked.id) : []);
      }
    },
  );

  test('an action that is always refused fails the bake, and leaves nothing unless the error says so', async () => {
    const aws = await account(SWEPT);
    for (const action of new Set((await steps(aws)).map((each) => each.action))) {
      reset(aws);
      const mend = aws.fail(action, 'UnauthorizedOperation', { status: 403 });
      const error = await bakeOn(aws, spec).catch((thrown) => thrown);
      mend();
      expect(error.message, action).toContain('UnauthorizedOperation');
      expect([remains(aws).length > 0, /was made.*--clean-up/.test(error.message)], action).toEqual(
        Array(2).fill(action === 'TerminateInstances'),
      );
      expectOnly(aws, await bakeOn(aws, spec), action);
    }
  });

  test("the SDK's own retry of a call whose answer was lost makes nothing twice", async () => {
    const aws = await account(SLOW);
    for (const action of ['RunInstances', 'SendCommand', 'CreateImage', 'CreateSnapshot', 'CreateTags'])
      aws.loseAnswer(action, { reset: true });
    expectOnly(aws, await bakeOn(aws, spec));
    expect(aws.instances).toHaveLength(1);
  });

  test('a capture that fails is removed', async () => {
    const aws = await account({ ...SLOW, capturesFail: true });
    await expect(bakeOn(aws, spec)).rejects.toThrow(/failed/);
    expect(remains(aws)).toEqual([]);
  });

  test('an interrupt during the capture removes it', async () => {
    const aws = await account(SLOW);
    const stop = new AbortController();
    aws.permits = () => (aws.snapshots.length > 0 && stop.abort(), true);
    await expect(bakeOn(aws, spec, { signal: stop.signal })).rejects.toThrow(/stopped|abort/);
    expect(remains(aws)).toEqual([]);
  });
});

test.each([
  [
    'a pull fails',
    (aws) => (aws.shell = (script) => ({ status: +script.includes('pull'), output: 'no space left' })),
    /no space left/,
  ],
  ['the wipe never powers off', (aws) => (aws.shell = () => ({ output: '' })), /nothing was captured/],
  ['the agent never registers', (aws) => (aws.bootTime = Infinity), /15 minutes.*builder's policy/],
  ['the profile is missing', (aws) => (aws.profiles = []), /Make the instance profile updraft-bake/],
  [
    'the key cannot be used',
    (aws) => ((aws.bootTime = 1e5), dieAtLaunch(aws, 'Client.InvalidKMSKey.InvalidState: no')),
    /has ended.*InvalidKMSKey/,
  ],
])('when %s, the error names the cause and nothing is left', async (_what, arrange, message) => {
  const aws = await account();
  arrange(aws);
  await expect(bakeOn(aws)).rejects.toThrow(message);
  expect(remains(aws)).toEqual([]);
});

test('a zone without capacity is passed over', async () => {
  const aws = await account({ soldOut: [{ zone: 'us-east-1a' }] });
  await bakeOn(aws);
  expect(aws.instances.map(({ SubnetId }) => SubnetId)).toEqual(['subnet-b']);
});

test("a clean-up leaves alone another class's builder, and another architecture's", async () => {
  const aws = await account();
  const run = { fingerprint: 'f', progress() {}, signal: new AbortController().signal };
  for (const options of [{ name: 'other' }, { arch: 'arm64' }, {}])
    await (await siteOf(aws, {}, options)).start(run);
  await (await siteOf(aws)).cleanUp(() => {});
  expect(aws.alive()).toEqual(aws.instances.slice(0, 2));
});

test("a clean-up leaves alone the builder of another cluster's class of the same name, with no --cluster-name", async () => {
  const aws = await account();
  const run = { fingerprint: 'f', progress() {}, signal: new AbortController().signal };
  await (await siteOf(aws, { securityGroupSelectorTerms: [{ id: 'sg-efa' }] })).start(run);
  await (await siteOf(aws)).cleanUp(() => {});
  expect(aws.alive()).toHaveLength(1);
});

test.each(CLASSES)(
  '%s: a repeat at once keeps the result, though reads lag behind its last tag',
  async (_, spec) => {
    const aws = await account({ readLag: 55_000, captureTime: 80_000, isDirect: true });
    const first = await bakeOn(aws, spec);
    expect(await bakeOn(aws, spec)).toEqual(first);
  },
);
