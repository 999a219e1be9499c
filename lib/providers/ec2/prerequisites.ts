import type { Ec2NodeClass } from '../../api/ec2-node-class.ts';
import type { Environment } from '../environment.ts';
import type { ListScope } from '../provider.ts';
import { ec2AttemptOf } from './attempt.ts';
import type { InstanceBlueprint } from './blueprints.ts';
import type { AwsClients } from './clients.ts';
import { DerivedTemplates } from './derived-templates.ts';
import { DryRuns } from './dry-run.ts';
import { InstanceProfiles } from './instance-profiles.ts';
import { needsDerivedTemplate } from './layout.ts';
import type { ClassSettings, Ec2Settings } from './settings.ts';
import { hasOuterGroups } from './template.ts';

/** Makes what a class needs in the account before it can launch, checks that it may launch, and collects what is left. */
export class Prerequisites {
  readonly #profiles: InstanceProfiles;
  readonly #templates: DerivedTemplates;
  readonly #dryRuns: DryRuns;
  /** Whether the account holds any of each. It is unknown until the first sweep. */
  readonly #held: { profiles?: boolean; templates?: boolean } = {};

  constructor(clients: AwsClients, { clusterName, clock }: Environment) {
    this.#profiles = new InstanceProfiles(clients, clusterName);
    this.#templates = new DerivedTemplates(clients.ec2, clusterName, clock);
    this.#dryRuns = new DryRuns(clients.ec2Once, clusterName, clock);
  }

  /** The profile is made now, and not at a launch, since EC2 learns of a new one some seconds late. */
  async provide(settings: ClassSettings): Promise<Pick<ClassSettings, 'cannotDerive'>> {
    const { spec, template } = settings;
    if (spec.role) {
      await this.#profiles.ensure(spec.role);
      this.#held.profiles = true;
    }
    return { cannotDerive: hasOuterGroups(template) ? await this.#templates.problem(settings) : undefined };
  }

  dryRun(settings: Ec2Settings, blueprints: readonly InstanceBlueprint[]): Promise<string | undefined> {
    return this.#dryRuns.check(settings, blueprints);
  }

  async beforeLaunch(settings: Ec2Settings, { layout }: InstanceBlueprint): Promise<void> {
    if (!needsDerivedTemplate(settings, layout)) return;
    await this.#templates.ensure(settings);
    this.#held.templates = true;
  }

  /** A template is kept while a claim was launched from it, and a profile also while a class names its role. */
  async collect({ nodeClasses, parameters }: ListScope<Ec2NodeClass>): Promise<void> {
    const inputs = parameters.flatMap((each) => ec2AttemptOf(each)?.input ?? []);
    const templates = new Set(inputs.map(({ LaunchTemplate }) => LaunchTemplate?.LaunchTemplateName));
    const profiles = new Set([
      ...inputs.map(({ IamInstanceProfile }) => IamInstanceProfile?.Name),
      ...nodeClasses.map(({ spec: { role } }) => role && this.#profiles.nameFor(role)),
    ]);
    await this.#sweep('templates', () => this.#templates.collect(templates));
    await this.#sweep('profiles', () => this.#profiles.collect(profiles));
  }

  /**
   * An account is looked at once for what an earlier leader left, and then only while it holds something. A cluster
   * that uses neither kind may lack the permission, or any route to IAM, so that first look fails in silence.
   */
  async #sweep(kind: 'profiles' | 'templates', collect: () => Promise<boolean>): Promise<void> {
    const before = this.#held[kind];
    if (before === false) return;
    this.#held[kind] = false;
    const isAnyLeft = await collect().catch((error: unknown) => {
      if (!before) return false;
      this.#held[kind] = true;
      throw error;
    });
    if (isAnyLeft) this.#held[kind] = true;
  }
}
