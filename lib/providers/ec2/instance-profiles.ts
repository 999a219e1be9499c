import {
  AddRoleToInstanceProfileCommand,
  CreateInstanceProfileCommand,
  DeleteInstanceProfileCommand,
  paginateListInstanceProfiles,
  RemoveRoleFromInstanceProfileCommand,
  type InstanceProfile,
} from '@aws-sdk/client-iam';
import { digest } from '../../model/digest.ts';
import { Misconfiguration } from '../provider.ts';
import { allPages, errorCode, safeMessage } from './calls.ts';
import type { AwsClients } from './clients.ts';
import { describeInstances } from './instances.ts';
import { isForbidden } from './permissions.ts';

/** There is one profile for each role, so a class that changes its role leaves running nodes with the one they have. */
export function managedProfileName(region: string, cluster: string, role: string): string {
  return `updraft_${role}_${digest([region, cluster, role])}`;
}

/** Another replica may have done the same a moment earlier. */
async function unlessDone(call: Promise<unknown>, code: string): Promise<void> {
  await call.catch((error: unknown) => {
    if (!errorCode(error).startsWith(code)) throw error;
  });
}

/** The instance profiles for classes that name a role. IAM is global, so their path holds the region and the cluster. */
export class InstanceProfiles {
  readonly #clients: AwsClients;
  readonly #cluster: string;
  readonly #path: string;

  constructor(clients: AwsClients, cluster: string) {
    this.#clients = clients;
    this.#cluster = cluster;
    this.#path = `/updraft/${clients.region}/${cluster}/`;
  }

  nameFor(role: string): string {
    return managedProfileName(this.#clients.region, this.#cluster, role);
  }

  async ensure(RoleName: string): Promise<void> {
    const { iam } = this.#clients;
    const InstanceProfileName = this.nameFor(RoleName);
    try {
      const found = (await this.#list()).find((each) => each.InstanceProfileName === InstanceProfileName);
      if (found?.Roles?.length) return;
      if (!found)
        await unlessDone(
          iam.send(new CreateInstanceProfileCommand({ InstanceProfileName, Path: this.#path })),
          'EntityAlreadyExists',
        );
      await unlessDone(
        iam.send(new AddRoleToInstanceProfileCommand({ InstanceProfileName, RoleName })),
        'LimitExceeded',
      );
    } catch (error) {
      if (!isForbidden(error) && !/^(NoSuchEntity|LimitExceeded)/.test(errorCode(error))) throw error;
      throw new Misconfiguration(
        'spec.role',
        `could not make an instance profile for ${RoleName}: ${safeMessage(error)}`,
      );
    }
  }

  /**
   * Deletes the profiles that are not named and that no instance has, and says whether any is left. A released instance
   * has lost its tags, but would lose its credentials with its profile.
   */
  async collect(wanted: ReadonlySet<string | undefined>): Promise<boolean> {
    const { ec2, iam } = this.#clients;
    let anyLeft = false;
    for (const { InstanceProfileName, Arn = '', Roles = [] } of await this.#list()) {
      const filters = {
        'iam-instance-profile.arn': [Arn],
        'instance-state-name': ['pending', 'running', 'stopping', 'stopped'],
      };
      if (wanted.has(InstanceProfileName) || (await describeInstances(ec2, filters)).length > 0) {
        anyLeft = true;
        continue;
      }
      for (const { RoleName } of Roles)
        await unlessDone(
          iam.send(new RemoveRoleFromInstanceProfileCommand({ InstanceProfileName, RoleName })),
          'NoSuchEntity',
        );
      await unlessDone(iam.send(new DeleteInstanceProfileCommand({ InstanceProfileName })), 'NoSuchEntity');
    }
    return anyLeft;
  }

  #list(): Promise<InstanceProfile[]> {
    const pages = paginateListInstanceProfiles({ client: this.#clients.iam }, { PathPrefix: this.#path });
    return allPages(pages, (page) => page.InstanceProfiles);
  }
}
