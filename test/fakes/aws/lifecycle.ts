// An instance after its launch.
import { OWNER } from './account.ts';
import { answer, named } from './describe.ts';
import { refuse } from './wire.ts';

const TERMINATED_LISTED_FOR = 3_600_000;

/** Ends each new instance at once, as EC2 does after a launch that it accepted (the SDK, `StateReason`). */
export function dieAtLaunch(account, Message, when = (_instance) => true) {
  account.on('launched', (instance) => {
    if (!when(instance)) return;
    instance.StateReason = { Code: Message.split(':')[0], Message };
    account.terminate(instance);
  });
}

/** A test stops an instance by setting `stopped` to 'stopping' or 'stopped'. */
function stateOf(account, { endedAt, stopped }) {
  if (endedAt === undefined && stopped) return { Code: stopped === 'stopping' ? 64 : 80, Name: stopped };
  if (endedAt === undefined) return { Code: 16, Name: 'running' };
  const isOver = account.clock.now() >= endedAt + account.shutdownTime;
  return isOver ? { Code: 48, Name: 'terminated' } : { Code: 32, Name: 'shutting-down' };
}

function visibleInstances(account, ids?) {
  const now = account.clock.now();
  const visible = account.instances.filter(
    ({ LaunchTime, endedAt = now }) =>
      now >= LaunchTime + account.readLag && now < endedAt + TERMINATED_LISTED_FOR,
  );
  return named(visible, 'InstanceId', ids, 'InvalidInstanceID.NotFound');
}

export const lifecycleActions = {
  DescribeInstances(account, input) {
    if (input.InstanceIds && input.MaxResults) {
      refuse(
        'InvalidParameterCombination',
        'The parameter instancesSet cannot be used with the parameter maxResults',
      );
    }
    if (input.Filters?.flatMap(({ Values = [] }) => Values).length > 200)
      refuse('FilterLimitExceeded', 'The maximum number of filter values specified on a single call is 200');
    const instances = visibleInstances(account, input.InstanceIds).map((instance) => ({
      ...instance,
      State: stateOf(account, instance),
    }));
    const paths = {
      'instance-id': 'InstanceId',
      'instance-state-name': 'State.Name',
      'iam-instance-profile.arn': 'IamInstanceProfile.Arn',
      'client-token': 'ClientToken',
      'placement-group-name': 'Placement.GroupName',
    };
    const { found, NextToken } = answer(account, 'found', instances, input, paths);
    return { Reservations: found.map((instance) => ({ OwnerId: OWNER, Instances: [instance] })), NextToken };
  },

  DeleteTags(account, { Resources = [], Tags = [] }) {
    for (const instance of visibleInstances(account, Resources)) {
      instance.Tags = instance.Tags.filter(({ Key }) => !Tags.some((tag) => tag.Key === Key));
    }
    return {};
  },

  // One unknown or protected instance fails the call (the SDK, `TerminateInstancesCommand`).
  TerminateInstances(account, { InstanceIds = [] }) {
    const instances = visibleInstances(account, InstanceIds);
    if (instances.some(({ settings }) => settings.DisableApiTermination)) {
      refuse(
        'OperationNotPermitted',
        "The instance may not be terminated. Modify its 'disableApiTermination' attribute.",
      );
    }
    return {
      TerminatingInstances: instances.map((instance) => {
        const PreviousState = stateOf(account, instance);
        account.terminate(instance);
        instance.StateReason ??= {
          Code: 'Client.UserInitiatedShutdown',
          Message: 'Client.UserInitiatedShutdown: User initiated shutdown',
        };
        const CurrentState =
          PreviousState.Name === 'terminated' ? PreviousState : { Code: 32, Name: 'shutting-down' };
        return { InstanceId: instance.InstanceId, PreviousState, CurrentState };
      }),
    };
  },
};
