import { bootstrapOf, type Ec2NodeClass } from '../../api/ec2-node-class.ts';
import type { InstanceType } from '../../capacity/instance-type.ts';
import type { Environment } from '../environment.ts';
import type {
  LaunchOutcome,
  LaunchParameters,
  LaunchRequest,
  ListScope,
  Machine,
  MachineRef,
  Preparation,
  Provider,
  Resolution,
  Termination,
  Unavailable,
} from '../provider.ts';
import { ec2AttemptOf, type Ec2Attempt } from './attempt.ts';
import { Ec2Classes, NO_REGION } from './classes.ts';
import { awsSettings, createAwsClients, type AwsClients } from './clients.ts';
import { Ec2Instances } from './fleet.ts';
import { Ec2Market } from './market.ts';

export interface Ec2Options {
  /** The name or URL of the SQS queue that gets EC2's notices. */
  readonly interruptionQueue?: string;
  /** `off` where the Price List API cannot be reached. */
  readonly priceApi?: 'on' | 'off';
  /** The default follows AWS_REGION and AWS_ENDPOINT_URL. */
  readonly clients?: AwsClients;
}

type Request = LaunchRequest<Ec2NodeClass>;

function storedAttempt(parameters: LaunchParameters): Ec2Attempt {
  const attempt = ec2AttemptOf(parameters);
  if (!attempt) throw new Error('an EC2 launch needs the parameters that prepare gave');
  return attempt;
}

export class Ec2Provider implements Provider<Ec2NodeClass> {
  readonly hasLoadBalancers = true;
  readonly batchesCalls = true;
  readonly receiveNotices: Provider['receiveNotices'];
  readonly scheduledNotices: Provider['scheduledNotices'];
  readonly #classes: Ec2Classes;
  readonly #market: Ec2Market;
  /** Absent when there is no region. */
  readonly #instances: Ec2Instances | undefined;

  constructor(environment: Environment, options: Ec2Options = {}) {
    const { clock, clusterName } = environment;
    const settings = awsSettings(process.env);
    const clients = options.clients ?? (settings && createAwsClients(settings, clock));
    this.#market = new Ec2Market(environment, clients, options.interruptionQueue);
    this.#classes = new Ec2Classes(environment, clients, this.#market, options.priceApi);
    this.#instances = clients && new Ec2Instances(clients, clusterName, clock, this.#market.room);
    this.receiveNotices = this.#market.receiveNotices;
    this.scheduledNotices = this.#market.scheduledNotices;
  }

  resolve(nodeClass: Ec2NodeClass, catalog: readonly InstanceType[] | undefined): Promise<Resolution> {
    return this.#classes.resolve(nodeClass, catalog);
  }

  async prepare(request: Request): Promise<Preparation> {
    const preparation = await this.#classes.prepare(request);
    if (preparation.kind === 'prepared') this.#instances?.expect(request.token);
    return preparation;
  }

  preview({ nodeClass }: Request, parameters: LaunchParameters): Promise<unknown> {
    const { input } = storedAttempt(parameters);
    return Promise.resolve(
      bootstrapOf(nodeClass.spec) === 'None' ? input : { ...input, UserData: '<masked>' },
    );
  }

  async launch(request: Request, parameters: LaunchParameters): Promise<LaunchOutcome> {
    return this.#fleet().launch(request, storedAttempt(parameters), () => this.#classes.rest(request));
  }

  async bootFailure(
    _nodeClass: Ec2NodeClass,
    _parameters: LaunchParameters,
    providerId: string,
  ): Promise<Unavailable | undefined> {
    return this.#fleet().bootFailure(providerId);
  }

  sweep(scope: ListScope<Ec2NodeClass>): Promise<string[]> {
    return this.#classes.sweep(scope);
  }

  async list(): Promise<Machine[]> {
    return this.#fleet().list();
  }

  async terminate(machine: MachineRef): Promise<Termination> {
    return this.#fleet().terminate(machine);
  }

  async release({ providerId }: Machine): Promise<void> {
    return this.#fleet().release(providerId);
  }

  #fleet(): Ec2Instances {
    if (!this.#instances) throw new Error(NO_REGION);
    return this.#instances;
  }
}
