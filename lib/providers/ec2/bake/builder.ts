import { randomUUID } from 'node:crypto';
import {
  ModifyInstanceAttributeCommand,
  RunInstancesCommand,
  type Instance,
  type RunInstancesRequest,
} from '@aws-sdk/client-ec2';
import {
  DescribeInstanceInformationCommand,
  GetCommandInvocationCommand,
  SendCommandCommand,
} from '@aws-sdk/client-ssm';
import { z } from 'zod';
import { HOUR, MINUTE, SECOND, type Clock } from '../../../runtime/clock.ts';
import { BakeError, type BakeRun } from '../../baker.ts';
import { shellWord } from '../../bootstrap/quoting.ts';
import type { Subnet } from '../account.ts';
import { errorCode, safeMessage } from '../calls.ts';
import type { AwsClients } from '../clients.ts';
import { describeInstances } from '../instances.ts';
import { isClusterTag } from '../tags.ts';
import { isPrimary, sendsNoMetadataOptions } from '../template.ts';
import type { BuilderBlueprint } from './blueprint.ts';
import { BakeTag, type Inventory } from './inventory.ts';
import type { Ec2System } from './systems.ts';
import { waitFor, type Wait } from './waiting.ts';

/** Less than the hours for which a builder may be idle. */
const COMMAND_LIMIT = 3 * HOUR;
const UNFINISHED = ['Pending', 'InProgress', 'Delayed', 'Cancelling'];
const TRY_ANOTHER_SUBNET = /^(Insufficient(InstanceCapacity|FreeAddressesInSubnet)|Unsupported$)/;

export interface BakeContext {
  readonly clients: AwsClients;
  readonly clock: Clock;
  readonly blueprint: BuilderBlueprint;
  readonly inventory: Inventory;
}

/** The class's template is read but never launched, since its user data and role would join the cluster. */
function builderInput(
  { blueprint, inventory }: BakeContext,
  subnet: Subnet,
  imageBytes?: number,
): RunInstancesRequest {
  const { spec, template, system, hardware, groups, profile, base, disk, volumes } = blueprint;
  const isIpv6Only = subnet.freeAddresses === Infinity;
  const ofClass = Object.entries(spec.tags).filter(([key]) => !isClusterTag(key));
  const tags = {
    ...Object.fromEntries(ofClass),
    Name: `updraft-bake-${inventory.owner}`,
    [BakeTag.owner]: inventory.owner,
  };
  const tenancy = spec.tenancy ?? template?.data.Placement?.Tenancy;
  return {
    MinCount: 1,
    MaxCount: 1,
    ImageId: base.ImageId,
    InstanceType: z.custom<RunInstancesRequest['InstanceType']>().parse(hardware.name),
    IamInstanceProfile: { [profile.startsWith('arn:') ? 'Arn' : 'Name']: profile },
    UserData: Buffer.from(system.userData).toString('base64'),
    BlockDeviceMappings: volumes.map((each) =>
      each.DeviceName === disk.device
        ? { ...each, Ebs: { ...each.Ebs, VolumeSize: disk.sizeFor(imageBytes) } }
        : each,
    ),
    InstanceInitiatedShutdownBehavior: 'terminate',
    Placement: tenancy === 'dedicated' ? { Tenancy: tenancy } : undefined,
    NetworkInterfaces: [
      {
        DeviceIndex: 0,
        SubnetId: subnet.id,
        Groups: groups.length > 0 ? [...groups] : undefined,
        AssociatePublicIpAddress:
          spec.associatePublicIPAddress ??
          template?.data.NetworkInterfaces?.find(isPrimary)?.AssociatePublicIpAddress,
        DeleteOnTermination: true,
      },
    ],
    MetadataOptions: sendsNoMetadataOptions(spec)
      ? undefined
      : {
          HttpEndpoint: 'enabled',
          HttpTokens: 'required',
          HttpPutResponseHopLimit: 1,
          HttpProtocolIpv6: isIpv6Only ? 'enabled' : undefined,
          InstanceMetadataTags: 'disabled',
        },
    TagSpecifications: (['instance', 'volume', 'network-interface'] as const).map((ResourceType) => ({
      ResourceType,
      Tags: Object.entries(tags).map(([Key, Value]) => ({ Key, Value })),
    })),
  };
}

async function launch(context: BakeContext, { signal, imageBytes }: BakeRun): Promise<string> {
  const { clients, blueprint, inventory } = context;
  let refusal: unknown;
  for (const subnet of blueprint.subnets) {
    signal.throwIfAborted();
    try {
      // The SDK gives the call a token, so that its retries launch no second builder.
      const command = new RunInstancesCommand(builderInput(context, subnet, imageBytes));
      return (await inventory.making(clients.ec2.send(command))).Instances?.[0]?.InstanceId ?? '';
    } catch (error) {
      refusal = error;
      if (!TRY_ANOTHER_SUBNET.test(errorCode(error))) break;
    }
  }
  const words = safeMessage(refusal);
  const advice = /instance ?profile/i.test(words)
    ? `. Make the instance profile ${blueprint.profile} (docs/bake.md), or name another with --builder-identity`
    : '';
  throw new BakeError(`could not launch the builder: ${words}${advice}`);
}

/**
 * SendCommand takes no token, so a call that is repeated delivers its script twice: the second waits for the first and
 * gives its answer. SSM keeps only the start of a long output, and the cause of a failure is at the end.
 */
export function commandText({ stayAlive, enter }: Ec2System, script: string): string {
  return enter(`answer=/dev/shm/updraft-bake-${randomUUID()}
exec 9>"$answer.lock"
flock 9
if [ ! -e "$answer.status" ]; then
  # shellcheck disable=SC2016
  { { ${stayAlive}; } && sh -c ${shellWord(script)}; } >"$answer" 2>&1 9>&-
  echo "$?" >"$answer.status"
fi
tail -c 4000 "$answer"
exit "$(cat "$answer.status")"`);
}

/** An instance that is driven through SSM Run Command, so that it needs no key and no open port. */
export class BuilderInstance {
  readonly id: string;
  readonly #context: BakeContext;
  readonly #signal: AbortSignal;

  private constructor(context: BakeContext, id: string, signal: AbortSignal) {
    this.#context = context;
    this.id = id;
    this.#signal = signal;
  }

  static async start(context: BakeContext, run: BakeRun): Promise<BuilderInstance> {
    const { progress, signal } = run;
    const { hardware, base, profile } = context.blueprint;
    progress(`Launching a builder of type ${hardware.name} from ${base.ImageId}`);
    const builder = new BuilderInstance(context, await launch(context, run), signal);
    progress(`Waiting for ${builder.id} to register with SSM`);
    const advice = `the instance profile ${profile} needs the builder's policy, and the subnet a way to SSM`;
    await builder.#wait({ what: "the builder's SSM agent", limit: 15 * MINUTE, advice }, async () => {
      const Filters = [{ Key: 'InstanceIds', Values: [builder.id] }];
      const known = await context.clients.ssm.send(new DescribeInstanceInformationCommand({ Filters }));
      if (known.InstanceInformationList?.[0]?.PingStatus === 'Online') return true;
      await builder.#describe();
      return false;
    });
    // A Bottlerocket builder learns only from a command when to end by itself.
    await builder.run('true');
    return builder;
  }

  #wait<T>(wait: Wait, look: () => Promise<T | undefined | false>): Promise<T> {
    return waitFor(this.#context.clock, { ...wait, signal: this.#signal }, look);
  }

  /** Undefined while reads lag. It throws once the instance has ended. */
  async #describe(): Promise<Instance | undefined> {
    const [instance] = await describeInstances(this.#context.clients.ec2, { 'instance-id': [this.id] });
    if (!['shutting-down', 'terminated'].includes(instance?.State?.Name ?? '')) return instance;
    throw new BakeError(
      `the builder ${this.id} has ended: ${instance?.StateReason?.Message ?? 'EC2 gives no reason'}`,
    );
  }

  async run(script: string): Promise<string> {
    const { clients, blueprint } = this.#context;
    const input = {
      InstanceIds: [this.id],
      DocumentName: 'AWS-RunShellScript',
      Parameters: {
        commands: [commandText(blueprint.system, script)],
        executionTimeout: [String(COMMAND_LIMIT / SECOND)],
      },
    };
    const { Command } = await this.#wait({ what: 'SSM to take a command', limit: 5 * MINUTE }, () =>
      clients.ssm.send(new SendCommandCommand(input)),
    );
    const invocation = { CommandId: Command?.CommandId, InstanceId: this.id };
    const ended = await this.#wait({ what: 'a command on the builder', limit: COMMAND_LIMIT }, async () => {
      const answer = await clients.ssm.send(new GetCommandInvocationCommand(invocation));
      if (!UNFINISHED.includes(answer.Status ?? 'Pending')) return answer;
      await this.#describe();
      return false;
    });
    const output = `${ended.StandardOutputContent ?? ''}${ended.StandardErrorContent ?? ''}`;
    if (ended.Status === 'Success') return output;
    throw new BakeError(
      `a command on the builder ended as ${ended.StatusDetails ?? ended.Status}: ${output.trim()}`,
    );
  }

  /** The wipe ends by powering off, which from here on must keep the volumes. */
  async wipeAndStop(wipe: string): Promise<Instance> {
    const input = { InstanceId: this.id, InstanceInitiatedShutdownBehavior: { Value: 'stop' } };
    await this.#wait({ what: "a change of the builder's shutdown behavior", limit: 5 * MINUTE }, () =>
      this.#context.clients.ec2.send(new ModifyInstanceAttributeCommand(input)),
    );
    await this.run(wipe);
    const advice = "it could not remove its SSM agent's records, so nothing was captured";
    return this.#wait({ what: 'the builder to power off', limit: 20 * MINUTE, advice }, async () => {
      const instance = await this.#describe();
      return instance?.State?.Name === 'stopped' && instance;
    });
  }
}
