// An instance after its launch.
import { OWNER } from './account.ts';
import { answer, named } from './describe.ts';
import { refuse } from './wire.ts';

const TERMINATED_LISTED_FOR = 3_600_000;

export function stateOf(account, { endedAt }) {
  if (endedAt === undefined) return { Code: 16, Name: 'running' };
  const isOver = account.clock.now() >= endedAt + account.shutdownTime;
  return isOver ? { Code: 48, Name: 'terminated' } : { Code: 32, Name: 'shutting-down' };
}

export function visibleInstances(account, ids?) {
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
    const instances = visibleInstances(account, input.InstanceIds).map((instance) => ({
      ...instance,
      State: stateOf(account, instance),
    }));
    const paths = {
      'instance-id': 'InstanceId',
      'instance-state-name': 'State.Name',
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
        const CurrentState =
          PreviousState.Name === 'running' ? { Code: 32, Name: 'shutting-down' } : PreviousState;
        return { InstanceId: instance.InstanceId, PreviousState, CurrentState };
      }),
    };
  },
};
