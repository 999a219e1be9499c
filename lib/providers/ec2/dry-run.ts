import { RunInstancesCommand, type EC2Client, type RunInstancesRequest } from '@aws-sdk/client-ec2';
import { LRUCache } from 'lru-cache';
import { digest } from '../../model/digest.ts';
import { MINUTE, type Clock } from '../../runtime/clock.ts';
import { Misconfiguration } from '../provider.ts';
import type { InstanceBlueprint } from './blueprints.ts';
import { errorCode, safeMessage } from './calls.ts';
import { clusterInstances } from './instances.ts';
import { needsDerivedTemplate } from './layout.ts';
import { isForbidden } from './permissions.ts';
import { runInput } from './run-input.ts';
import { inZone, type Ec2Settings } from './settings.ts';
import { standInOwner } from './tags.ts';

/** Dry runs draw on the account's bucket for RunInstances, which holds five. */
const FAMILIES_AT_ONCE = 3;
const TRUSTED_FOR = 30 * MINUTE;

/** What dry runs have shown of one class. */
interface Trial {
  /** Where in the list of families the next dry run starts. */
  next: number;
  /** When a dry run last showed no fault of the class, and what it left to note. */
  passed?: { readonly at: number; readonly note?: string };
}

/** The smallest type of each family, with the common families first. */
function probesOf(blueprints: readonly InstanceBlueprint[]): InstanceBlueprint[] {
  const isCommon = ({ hardware }: InstanceBlueprint): number => Number(/^[cmr][5-9]/.test(hardware.name));
  const sorted = blueprints
    .filter(
      ({ variant, offerings }) =>
        !variant && offerings.some(({ capacityType }) => capacityType !== 'reserved'),
    )
    .sort((a, b) => isCommon(b) - isCommon(a) || a.hardware.memory - b.hardware.memory);
  const familyOf = ({ hardware }: InstanceBlueprint): string | undefined => hardware.name.split('.')[0];
  const smallest = new Map<string | undefined, InstanceBlueprint>();
  for (const each of sorted) if (!smallest.has(familyOf(each))) smallest.set(familyOf(each), each);
  return [...smallest.values()];
}

function probeInput(
  settings: Ec2Settings,
  blueprint: InstanceBlueprint,
  cluster: string,
): RunInstancesRequest {
  const { zone = '', capacityType = 'on-demand' } =
    blueprint.offerings.find((each) => each.capacityType !== 'reserved') ?? {};
  const subnet = inZone(settings.subnets, zone)[0]?.id ?? '';
  const additionalSubnets = settings.additional.map(({ subnets }) => inZone(subnets, zone)[0]?.id ?? subnet);
  const input = runInput(settings, blueprint, {
    capacityType,
    owner: standInOwner(cluster),
    place: { subnet, additionalSubnets },
  });
  if (!needsDerivedTemplate(settings, blueprint.layout)) return { ...input, DryRun: true };
  // The copy of the template is not made until a launch needs it, so what a policy may ask about is sent in its place.
  const { IamInstanceProfile, BlockDeviceMappings } = settings.template?.data ?? {};
  return {
    ...input,
    LaunchTemplate: undefined,
    IamInstanceProfile: input.IamInstanceProfile ?? IamInstanceProfile,
    BlockDeviceMappings: input.BlockDeviceMappings ?? BlockDeviceMappings,
    DryRun: true,
  };
}

/** An organisation that forbids some types denies the instance, and does not say which condition it failed. */
const mayBeAboutType = (message: string): boolean => /:instance\/.*explicit deny/s.test(message);

/**
 * Asks EC2 whether it would let a class launch, so that a fault shows before a pod depends on it. A policy may allow
 * only some types, so the class passes as soon as one family does, and each failed round goes on to further families.
 */
export class DryRuns {
  readonly #client: EC2Client;
  readonly #cluster: string;
  readonly #clock: Clock;
  readonly #trials = new LRUCache<string, Trial>({ max: 200 });

  constructor(client: EC2Client, cluster: string, clock: Clock) {
    this.#client = client;
    this.#cluster = cluster;
    this.#clock = clock;
  }

  /** Throws a Misconfiguration for a fault, and returns a note for a denial that may concern only the types tried. */
  async check(settings: Ec2Settings, blueprints: readonly InstanceBlueprint[]): Promise<string | undefined> {
    const key = digest([settings.spec, settings.template?.ref]);
    const trial = this.#trials.get(key) ?? { next: 0 };
    this.#trials.set(key, trial);
    const now = this.#clock.now();
    if (trial.passed && now < trial.passed.at + TRUSTED_FOR) return trial.passed.note;

    const probes = probesOf(blueprints);
    const [tried, faults]: [string[], Misconfiguration[]] = [[], []];
    while (tried.length < Math.min(FAMILIES_AT_ONCE, probes.length)) {
      const probe = probes[trial.next % probes.length];
      const fault = probe && (await this.#faultOf(settings, probe));
      if (!fault) {
        trial.passed = { at: now };
        return undefined;
      }
      trial.next++;
      tried.push(probe.hardware.name);
      faults.push(fault);
    }
    const certain = faults.find(({ message }) => !mayBeAboutType(message));
    if (certain && (await this.#allowsRunningType(settings, blueprints))) {
      trial.passed = { at: now };
      return undefined;
    }
    const said = `EC2 refused dry runs of ${tried.join(', ')}`;
    if (certain) throw new Misconfiguration(certain.field, `${said}: ${certain.message}`);
    trial.passed = {
      at: now,
      note: faults[0] && `${said}, though it may allow other types: ${faults[0].message}`,
    };
    return trial.passed.note;
  }

  /** Otherwise each restart would stop a working class for as many rounds as it takes to reach an allowed family. */
  async #allowsRunningType(
    settings: Ec2Settings,
    blueprints: readonly InstanceBlueprint[],
  ): Promise<boolean> {
    const running = await clusterInstances(this.#client, this.#cluster, {
      'instance-state-name': ['running'],
    }).catch(() => []);
    const types = new Set<string | undefined>(running.map(({ InstanceType }) => InstanceType));
    const [probe] = probesOf(blueprints.filter(({ hardware }) => types.has(hardware.name)));
    return probe !== undefined && !(await this.#faultOf(settings, probe));
  }

  /** Any other answer, such as throttling or a type that is sold out, says nothing against the class. */
  async #faultOf(settings: Ec2Settings, blueprint: InstanceBlueprint): Promise<Misconfiguration | undefined> {
    const command = new RunInstancesCommand(probeInput(settings, blueprint, this.#cluster));
    const answer: unknown = await this.#client.send(command).catch((error: unknown) => error);
    const { role, instanceProfile } = settings.spec;
    const profileField =
      (role && 'spec.role') || (instanceProfile ? 'spec.instanceProfile' : 'spec.launchTemplate');
    if (isForbidden(answer)) {
      const message = safeMessage(answer);
      return new Misconfiguration(message.includes('iam:PassRole') ? profileField : 'spec', message);
    }
    // EC2 learns of a profile that Updraft has just made some seconds late.
    const isUnknownProfile =
      !role &&
      errorCode(answer) === 'InvalidParameterValue' &&
      /instance ?profile/i.test(safeMessage(answer));
    return isUnknownProfile ? new Misconfiguration(profileField, safeMessage(answer)) : undefined;
  }
}
