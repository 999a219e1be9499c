import {
  CreateLaunchTemplateCommand,
  DeleteLaunchTemplateCommand,
  paginateDescribeLaunchTemplates,
  type CreateLaunchTemplateRequest,
  type EC2Client,
  type LaunchTemplate,
} from '@aws-sdk/client-ec2';
import { LRUCache } from 'lru-cache';
import { bootstrapOf } from '../../api/ec2-node-class.ts';
import { digest } from '../../model/digest.ts';
import { MINUTE, SECOND, type Clock } from '../../runtime/clock.ts';
import { Misconfiguration, Tag } from '../provider.ts';
import { allPages, errorCode, safeMessage, unlessMissing } from './calls.ts';
import { isForbidden } from './permissions.ts';
import type { ClassSettings } from './settings.ts';

const PREFIX = 'updraft-';
const SOURCE_TAG = 'updraft.dev/derived-from';
/** Long enough for a burst of launches to share one look. */
const KNOWN_FOR = 10 * SECOND;
const PERMITTED_FOR = 30 * MINUTE;

/** Each launch sends the first four itself. A template with requirements is refused, and AWS has retired the last two. */
const LEFT_OUT = {
  SecurityGroupIds: undefined,
  SecurityGroups: undefined,
  NetworkInterfaces: undefined,
  ImageId: undefined,
  InstanceRequirements: undefined,
  ElasticGpuSpecifications: undefined,
  ElasticInferenceAccelerators: undefined,
};

type Source = Pick<ClassSettings, 'spec' | 'template'>;

/** A version of a template never changes, so every replica arrives at the same name for the same copy. */
export function derivedTemplateName({ spec, template }: Source, cluster: string): string {
  return (
    PREFIX +
    digest([cluster, template?.ref.LaunchTemplateId, template?.ref.Version, bootstrapOf(spec) === 'None'])
  );
}

function cannotCopy(error: unknown): string {
  return `the template has security groups outside an interface, and Updraft may not make a copy without them (${safeMessage(error)})`;
}

/**
 * EC2 refuses a template's own security groups beside any interface, and a request cannot take them back. A launch
 * that needs interfaces therefore uses a copy of the template without them, and puts them on its interfaces.
 */
export class DerivedTemplates {
  readonly #client: EC2Client;
  readonly #cluster: string;
  readonly #clock: Clock;
  readonly #made: LRUCache<string, true, Source>;
  #permittedAt = -Infinity;

  constructor(client: EC2Client, cluster: string, clock: Clock) {
    this.#client = client;
    this.#cluster = cluster;
    this.#clock = clock;
    this.#made = new LRUCache({
      max: 200,
      ttl: KNOWN_FOR,
      ttlResolution: 0,
      perf: clock,
      ignoreFetchAbort: true,
      fetchMethod: (name, _stale, { context }) => this.#make(name, context),
    });
  }

  /** Why a copy could not be made, as far as a dry run shows. */
  async problem(source: Source): Promise<string | undefined> {
    if (this.#clock.now() < this.#permittedAt + PERMITTED_FOR) return undefined;
    const command = new CreateLaunchTemplateCommand({ ...this.#request(source), DryRun: true });
    const answer: unknown = await this.#client.send(command).catch((error: unknown) => error);
    if (errorCode(answer) === 'DryRunOperation') this.#permittedAt = this.#clock.now();
    return isForbidden(answer) ? cannotCopy(answer) : undefined;
  }

  async ensure(source: Source): Promise<void> {
    await this.#made.fetch(derivedTemplateName(source, this.#cluster), { context: source });
  }

  /** Deletes this cluster's copies that are not named, and says whether any is left. */
  async collect(wanted: ReadonlySet<string | undefined>): Promise<boolean> {
    const all = await this.#list(`${PREFIX}*`);
    const unwanted = all.filter(({ LaunchTemplateName }) => !wanted.has(LaunchTemplateName));
    for (const { LaunchTemplateId, LaunchTemplateName = '' } of unwanted) {
      this.#made.delete(LaunchTemplateName);
      await unlessMissing(this.#client.send(new DeleteLaunchTemplateCommand({ LaunchTemplateId })));
    }
    return all.length > unwanted.length;
  }

  #request(source: Source): CreateLaunchTemplateRequest {
    const { spec, template } = source;
    const data = template?.data ?? {};
    const Tags = [
      { Key: Tag.cluster, Value: this.#cluster },
      { Key: SOURCE_TAG, Value: `${template?.ref.LaunchTemplateId}/${template?.ref.Version}` },
    ];
    return {
      LaunchTemplateName: derivedTemplateName(source, this.#cluster),
      LaunchTemplateData: {
        ...data,
        ...LEFT_OUT,
        CreditSpecification: data.CreditSpecification && { CpuCredits: data.CreditSpecification.CpuCredits },
        // User data may hold a token, so it is copied only where a launch does not send its own.
        UserData: bootstrapOf(spec) === 'None' ? data.UserData : undefined,
        // EC2 refuses a template with no data at all. No template with this protection gets this far.
        DisableApiTermination: false,
      },
      TagSpecifications: [{ ResourceType: 'launch-template', Tags }],
    };
  }

  async #make(name: string, source: Source): Promise<true> {
    try {
      if ((await this.#list(name)).length === 0)
        await this.#client.send(new CreateLaunchTemplateCommand(this.#request(source)));
    } catch (error) {
      const code = errorCode(error);
      if (code.includes('AlreadyExists')) return true;
      if (isForbidden(error) || /^Invalid|LaunchTemplate.*LimitExceeded/.test(code))
        throw new Misconfiguration('spec.launchTemplate', cannotCopy(error));
      throw error;
    }
    return true;
  }

  async #list(name: string): Promise<LaunchTemplate[]> {
    const Filters = [
      { Name: 'launch-template-name', Values: [name] },
      { Name: `tag:${Tag.cluster}`, Values: [this.#cluster] },
      { Name: 'tag-key', Values: [SOURCE_TAG] },
    ];
    return allPages(
      paginateDescribeLaunchTemplates({ client: this.#client }, { Filters }),
      (page) => page.LaunchTemplates,
    );
  }
}
