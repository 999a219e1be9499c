import { setImmediate } from 'node:timers/promises';
import { TerminateInstancesCommand, type EC2Client, type Instance } from '@aws-sdk/client-ec2';
import DataLoader from 'dataloader';
import pLimit from 'p-limit';
import { Tag } from '../provider.ts';
import { errorCode } from './calls.ts';
import { clusterInstances, describeInstances, tagsOf } from './instances.ts';

/** EC2 takes 200 filter values in a call, and the cluster's tag is one of them. */
const MOST_KEYS = 199;
/** The errors that a single instance can bring on a call for many. */
const ABOUT_AN_INSTANCE =
  /^(InvalidInstanceID\.|OperationNotPermitted|UnauthorizedOperation|IncorrectInstanceState)/;

/**
 * Makes one call at a time, for all the keys that came while the last was under way. So a lone key waits for nothing,
 * and batches grow with the load. A call begins after its keys were asked for, so no answer is older than its question.
 */
function batched<Value>(
  call: (keys: readonly string[]) => Promise<(Value | Error)[]>,
): (key: string) => Promise<Value> {
  const inTurn = pLimit(1);
  const loader = new DataLoader<string, Value>((keys) => inTurn(call, keys), {
    cache: false,
    maxBatchSize: MOST_KEYS,
    batchScheduleFn: (dispatch) => void inTurn(() => setImmediate()).then(dispatch),
  });
  return (key) => loader.load(key);
}

/** Halves a refused batch until the instances that caused the refusal stand alone, so that all the others end. */
async function terminateAll(ec2: EC2Client, ids: readonly string[]): Promise<(Error | undefined)[]> {
  try {
    await ec2.send(new TerminateInstancesCommand({ InstanceIds: [...new Set(ids)] }));
    return ids.map(() => undefined);
  } catch (error) {
    if (!(error instanceof Error)) throw error;
    const code = errorCode(error);
    if (ids.length === 1 || !ABOUT_AN_INSTANCE.test(code))
      return ids.map(() => (code.startsWith('InvalidInstanceID.') ? undefined : error));
    const half = Math.ceil(ids.length / 2);
    return [...(await terminateAll(ec2, ids.slice(0, half))), ...(await terminateAll(ec2, ids.slice(half)))];
  }
}

/** Calls about single instances, which are joined across claims. Reads go by filter, where an unknown id is no error. */
export interface InstanceBatches {
  /** Finds an instance of any cluster. */
  readonly byId: (id: string) => Promise<Instance | undefined>;
  /** Finds this cluster's instances for a claim's uid. */
  readonly byClaim: (uid: string) => Promise<Instance[]>;
  /** An instance that EC2 does not know is no error. */
  readonly terminate: (id: string) => Promise<undefined>;
}

export function instanceBatches(ec2: EC2Client, cluster: string): InstanceBatches {
  return {
    byId: batched(async (ids) => {
      const found = await describeInstances(ec2, { 'instance-id': [...ids] });
      return ids.map((id) => found.find(({ InstanceId }) => InstanceId === id));
    }),
    byClaim: batched(async (uids) => {
      const found = await clusterInstances(ec2, cluster, { [`tag:${Tag.claimUid}`]: [...uids] });
      const owners = found.map((instance) => tagsOf(instance)[Tag.claimUid]);
      return uids.map((uid) => found.filter((_, index) => owners[index] === uid));
    }),
    terminate: batched<undefined>((ids) => terminateAll(ec2, ids)),
  };
}
