// Images, snapshots and SSM Run Command, which only `updraft bake` calls. `allowBaking` readies an account for them.
import { generateKeyPairSync } from 'node:crypto';
import { OWNER, tagList, tagsOf } from './account.ts';
import { answer, describeActions, named } from './describe.ts';
import { tagsFor } from './instances.ts';
import { refuse } from './wire.ts';

let publicKey;

/** Stands for a builder's shell: it answers a script with its status and output, and notes a power-off. */
function usualShell(script, _instance) {
  if (!script.includes('genrsa')) return { output: '', powersOff: script.includes('updraft-bake-leave') };
  publicKey ??= generateKeyPairSync('rsa', { modulusLength: 2048 }).publicKey.export({
    type: 'spki',
    format: 'pem',
  });
  return { output: publicKey };
}

export function allowBaking(account, settings = {}) {
  const usual = {
    snapshots: [],
    commands: [],
    shell: usualShell,
    bootTime: 0,
    commandTime: 0,
    captureTime: 0,
  };
  Object.assign(account, usual, settings);
  account.addRole('updraft-bake');
  account.addProfile('updraft-bake', 'updraft-bake');
  account.on('launched', (instance) => {
    instance.shutdownBehavior = instance.settings.InstanceInitiatedShutdownBehavior ?? 'stop';
    instance.BlockDeviceMappings = Object.keys(instance.disks).map((DeviceName) => ({
      DeviceName,
      Ebs: { VolumeId: account.newId('vol') },
    }));
  });
  return account;
}

export const holderOf = (account, volumeId) =>
  account.alive().find((each) => each.BlockDeviceMappings?.some(({ Ebs }) => Ebs.VolumeId === volumeId));

const instanceNamed = (account, id) =>
  named(account.alive(), 'InstanceId', [id], 'InvalidInstanceID.NotFound')[0];

const isOnline = (account, { LaunchTime, IamInstanceProfile, stopped }) =>
  IamInstanceProfile && !stopped && account.clock.now() >= LaunchTime + account.bootTime;

/** The EC2 Developer Guide, "Eventual consistency in the Amazon EC2 API": a read may miss what is new, tags included. */
function seen(account, records) {
  const then = account.clock.now() - account.readLag;
  return records
    .filter(({ madeAt = -Infinity }) => madeAt <= then)
    .map((each) => ({ ...each, Tags: each.Tags.filter(({ at = -Infinity }) => at <= then) }));
}

/** A record whose state is pending until the capture's time is over. `account.capturesFail` makes it end badly. */
function capturing(account, [good, bad], fields) {
  const [madeAt, fails] = [account.clock.now(), account.capturesFail];
  const State = () => (account.clock.now() < madeAt + account.captureTime ? 'pending' : fails ? bad : good);
  return Object.defineProperty({ OwnerId: OWNER, madeAt, ...fields }, 'State', {
    get: State,
    enumerable: true,
  });
}

function addSnapshot(account, instance, device, input) {
  const { Encrypted = false } =
    instance.settings.BlockDeviceMappings?.find((each) => each.DeviceName === device)?.Ebs ?? {};
  const snapshot = capturing(account, ['completed', 'error'], {
    SnapshotId: account.newId('snap'),
    VolumeSize: instance.disks[device],
    Encrypted,
    Tags: tagList(tagsFor(input, 'snapshot')),
    device,
    wasStopped: instance.stopped === 'stopped',
  });
  account.snapshots.push(snapshot);
  return snapshot;
}

const remove = (records, record) => void records.splice(records.indexOf(record), 1);

export const bakeActions = {
  ec2: {
    DescribeImages: (account, input) =>
      describeActions.DescribeImages(
        { pageSize: account.pageSize, images: seen(account, account.images) },
        input,
      ),

    DescribeSnapshots: (account, input) =>
      answer(account, 'Snapshots', seen(account, account.snapshots), input, {}),

    ModifyInstanceAttribute(account, { InstanceId, InstanceInitiatedShutdownBehavior }) {
      instanceNamed(account, InstanceId).shutdownBehavior = InstanceInitiatedShutdownBehavior.Value;
      return {};
    },

    // The SDK's comment on `CreateImageRequest.Name` gives the rule for names.
    CreateImage(account, input) {
      const instance = instanceNamed(account, input.InstanceId);
      if (!/^[\w()[\] ./'@-]{3,128}$/.test(input.Name))
        refuse('InvalidAMIName.Malformed', 'The name is not valid.');
      if (account.images.some(({ Name }) => Name === input.Name))
        refuse('InvalidAMIName.Duplicate', `AMI name ${input.Name} is already in use`);
      const Tags = tagList(tagsFor(input, 'image'));
      if (Tags.some(({ Value }) => Value.length > 256))
        refuse('InvalidParameterValue', 'A tag value is too long.');
      const image = capturing(account, ['available', 'failed'], {
        ImageId: account.newId('ami'),
        Name: input.Name,
        Architecture: instance.Architecture,
        CreationDate: new Date(account.clock.now()).toISOString(),
        RootDeviceName: '/dev/xvda',
        BlockDeviceMappings: Object.keys(instance.disks).map((DeviceName) => {
          const { SnapshotId, VolumeSize, Encrypted } = addSnapshot(account, instance, DeviceName, input);
          return { DeviceName, Ebs: { SnapshotId, VolumeSize, Encrypted, VolumeType: 'gp3' } };
        }),
        Tags,
      });
      account.images.push(image);
      return image;
    },

    CreateSnapshot(account, input) {
      const instance =
        holderOf(account, input.VolumeId) ?? refuse('InvalidVolume.NotFound', 'No such volume.');
      const { DeviceName } = instance.BlockDeviceMappings.find(({ Ebs }) => Ebs.VolumeId === input.VolumeId);
      return addSnapshot(account, instance, DeviceName, input);
    },

    CreateTags(account, { Resources, Tags }) {
      const all = [...account.images, ...account.snapshots];
      const records = Resources.map(
        (id) =>
          all.find((each) => (each.SnapshotId ?? each.ImageId) === id) ?? refuse('InvalidID', `No ${id}.`),
      );
      for (const record of records) {
        const added = Tags.filter(({ Key, Value }) => tagsOf(record)[Key] !== Value);
        record.Tags.push(...added.map((tag) => ({ ...tag, at: account.clock.now() })));
      }
      return {};
    },

    // The SDK's comment on `DeregisterImageRequest.DeleteAssociatedSnapshots`: by default, the snapshots stay.
    DeregisterImage(account, { ImageId }) {
      remove(account.images, named(account.images, 'ImageId', [ImageId], 'InvalidAMIID.NotFound')[0]);
      return {};
    },

    // The SDK's comment on `DeleteSnapshotCommand`: not while a registered image uses it.
    DeleteSnapshot(account, { SnapshotId }) {
      const [snapshot] = named(account.snapshots, 'SnapshotId', [SnapshotId], 'InvalidSnapshot.NotFound');
      if (
        account.images.some((each) =>
          each.BlockDeviceMappings.some(({ Ebs }) => Ebs?.SnapshotId === SnapshotId),
        )
      )
        refuse('InvalidSnapshot.InUse', `The snapshot ${SnapshotId} is currently in use`);
      remove(account.snapshots, snapshot);
      return {};
    },
  },

  ssm: {
    DescribeInstanceInformation: (account, { Filters: [{ Values }] }) => ({
      InstanceInformationList: account
        .alive()
        .filter((each) => Values.includes(each.InstanceId) && isOnline(account, each))
        .map(({ InstanceId }) => ({ InstanceId, PingStatus: 'Online' })),
    }),

    SendCommand(account, { InstanceIds: [id], Parameters }) {
      const instance =
        account.alive().find((each) => each.InstanceId === id && isOnline(account, each)) ??
        refuse('InvalidInstanceId', 'Instances not in a valid state');
      const script = Parameters.commands.join('\n');
      const command = { CommandId: account.newId('command'), script, at: account.clock.now() };
      const { powersOff, ...result } = account.shell(script, instance);
      account.commands.push({ ...command, ...result });
      if (powersOff && instance.shutdownBehavior === 'stop') instance.stopped = 'stopped';
      else if (powersOff) account.terminate(instance);
      return { Command: { CommandId: command.CommandId } };
    },

    // The SDK's comment on `GetCommandInvocationCommand` says that it is eventually consistent. Output is cut at 24,000.
    GetCommandInvocation(account, { CommandId }) {
      const { at, status = 0, output } = account.commands.find((each) => each.CommandId === CommandId);
      if (account.clock.now() < at + account.readLag) refuse('InvocationDoesNotExist', '');
      if (account.clock.now() < at + account.commandTime) return { Status: 'InProgress' };
      return { Status: status === 0 ? 'Success' : 'Failed', StandardOutputContent: output.slice(0, 24_000) };
    },
  },
};
