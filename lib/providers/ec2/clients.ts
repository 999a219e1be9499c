import { EC2Client } from '@aws-sdk/client-ec2';
import { EKSClient } from '@aws-sdk/client-eks';
import { IAMClient } from '@aws-sdk/client-iam';
import { PricingClient } from '@aws-sdk/client-pricing';
import { SQSClient } from '@aws-sdk/client-sqs';
import { SSMClient } from '@aws-sdk/client-ssm';
import { z } from 'zod';
import { TokenBucket } from '../../kube/token-bucket.ts';
import { SECOND, type Clock } from '../../runtime/clock.ts';

export interface AwsClients {
  readonly region: string;
  readonly ec2: EC2Client;
  /** Neither waits nor retries, so that whoever launches knows of every call that went out. */
  readonly ec2Once: EC2Client;
  readonly eks: EKSClient;
  readonly iam: IAMClient;
  readonly ssm: SSMClient;
  readonly sqs: SQSClient;
  readonly pricing: PricingClient;
}

export interface AwsSettings {
  readonly region: string;
  /** One address for every service. */
  readonly endpoint?: string;
  /** The default is the SDK's own chain. */
  readonly credentials?: { readonly accessKeyId: string; readonly secretAccessKey: string };
  readonly requestTimeout?: number;
}

/** Undefined when no region is set, and then nothing may be dialled. */
export function awsSettings(variables: NodeJS.ProcessEnv): AwsSettings | undefined {
  const region = variables.AWS_REGION || variables.AWS_DEFAULT_REGION;
  return region ? { region, endpoint: variables.AWS_ENDPOINT_URL || undefined } : undefined;
}

const CONNECTION_TIMEOUT = 5 * SECOND;
/** Longer than the 20 seconds for which SQS holds a poll. */
const REQUEST_TIMEOUT = 30 * SECOND;

/** AWS keeps a bucket for each action, which the whole account shares. These leave some of it to others. */
const READ_RATE = { qps: 10, burst: 50 };
const WRITE_RATE = { qps: 4, burst: 50 };

type Handler<Input, Output> = (input: Input) => Promise<Output>;
type Middleware = <Input, Output>(
  next: Handler<Input, Output>,
  context: { commandName?: string },
) => Handler<Input, Output>;

/** Makes each call wait its turn among the calls of its action. */
function pacing(clock: Clock): Middleware {
  const buckets = new Map<string, TokenBucket>();
  return (next, { commandName = '' }) =>
    async (input) => {
      const rate = /^(Describe|Get)/.test(commandName) ? READ_RATE : WRITE_RATE;
      const bucket = buckets.get(commandName) ?? new TokenBucket({ clock, ...rate });
      buckets.set(commandName, bucket);
      await bucket.take();
      return next(input);
    };
}

/** The SDK gives `$fault` to every error that it could read. */
const unreadable = z.object({
  $fault: z.never().optional(),
  $response: z.object({ statusCode: z.number() }),
});

/** A proxy's error page makes the SDK throw a parser's error, which names neither the call nor the status. */
const namingUnreadable: Middleware =
  (next, { commandName = '' }) =>
  (input) =>
    next(input).catch((error: unknown) => {
      const status = unreadable.safeParse(error).data?.$response.statusCode;
      if (!status) throw error;
      throw new Error(`${commandName.replace(/Command$/, '')} got HTTP ${status}, with an unreadable answer`);
    });

/** The price list is served from a few regions only. */
function pricingRegion(region: string): string {
  if (region.startsWith('cn-')) return 'cn-northwest-1';
  if (region.startsWith('ap-')) return 'ap-south-1';
  return region.startsWith('eu-') ? 'eu-central-1' : 'us-east-1';
}

export function createAwsClients(settings: AwsSettings, clock: Clock): AwsClients {
  const { region, endpoint, credentials, requestTimeout = REQUEST_TIMEOUT } = settings;
  const config = {
    region,
    endpoint,
    credentials,
    requestHandler: {
      connectionTimeout: CONNECTION_TIMEOUT,
      requestTimeout,
      throwOnRequestTimeout: true,
      socketTimeout: requestTimeout,
    },
  };
  const [ec2, ssm] = [new EC2Client(config), new SSMClient(config)];
  const pricing = new PricingClient({ ...config, region: pricingRegion(region) });
  ec2.middlewareStack.add(pacing(clock), { step: 'initialize' });
  ssm.middlewareStack.add(pacing(clock), { step: 'initialize' });
  ec2.middlewareStack.add(namingUnreadable, { step: 'initialize' });
  ssm.middlewareStack.add(namingUnreadable, { step: 'initialize' });
  pricing.middlewareStack.add(namingUnreadable, { step: 'initialize' });
  const ec2Once = new EC2Client({ ...config, maxAttempts: 1 });
  const [eks, iam] = [new EKSClient(config), new IAMClient(config)];
  return { region, ec2, ec2Once, eks, iam, ssm, sqs: new SQSClient(config), pricing };
}
