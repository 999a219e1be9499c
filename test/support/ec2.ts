import { readFileSync } from 'node:fs';
import { createAwsClients } from '../../lib/providers/ec2/clients.ts';
import { Ec2Provider } from '../../lib/providers/ec2/provider.ts';
import { systemClock } from '../../lib/runtime/clock.ts';
import { createLogger } from '../../lib/runtime/logger.ts';
import { OWNER, REGION } from '../fakes/aws/account.ts';
import { judge } from '../fakes/aws/iam.ts';
import { awsEnvironment } from '../fakes/aws/server.ts';
import { launchRequests, updraftWith } from './clouds.ts';

/** For a class that takes all of these from its launch template. */
export const NO_TERMS = { amiSelectorTerms: [], subnetSelectorTerms: [], securityGroupSelectorTerms: [] };

/** A class for what a new fake account holds. */
export function ec2Class(spec = {}, name = 'ec2') {
  const prod = [{ tags: { cluster: 'prod' } }];
  const usual = {
    amiSelectorTerms: [{ alias: 'al2023@latest' }],
    subnetSelectorTerms: prod,
    securityGroupSelectorTerms: prod,
    instanceProfile: 'nodes',
  };
  return {
    apiVersion: 'updraft.dev/v1',
    kind: 'EC2NodeClass',
    metadata: { name },
    spec: { ...usual, ...spec },
  };
}

export function ec2Provider({ settings, clock = systemClock }, clusterName = 'ours', role = {}, facts = {}) {
  const environment = {
    clusterName,
    clock,
    logger: createLogger('silent'),
    clusterFacts: async () => ({
      endpoint: 'https://cluster.example',
      certificateAuthority: 'a certificate',
      serviceCidr: '10.100.0.0/16',
      version: '1.34',
      ...facts,
    }),
    warn() {},
    ...role,
  };
  return new Ec2Provider(environment, {
    clients: createAwsClients(settings, clock),
    interruptionQueue: 'notices',
  });
}

export const requestsFor = (provider, spec = {}) => launchRequests(provider, ec2Class(spec), 'm5.large');

/** The shipped IAM policy, filled in for the fake account. */
export function shippedPolicy(CLUSTER_NAME) {
  const values = {
    PARTITION: 'aws',
    REGION,
    ACCOUNT: OWNER,
    CLUSTER_NAME,
    NODE_ROLE: 'nodes',
    QUEUE: 'notices',
    PARAMETER_PATH: 'nodes',
  };
  const text = readFileSync(new URL('../../deploy/iam/ec2-policy.json', import.meta.url), 'utf8');
  return JSON.parse(text.replace(/\$\{(\w+)\}/g, (_, name) => values[name]));
}

/** `without` names actions that the policy is to lack. */
export function enforcePolicy(aws, cluster, without = []) {
  const Statement = shippedPolicy(cluster).Statement.map((each) => ({
    ...each,
    Action: [each.Action].flat().filter((action) => !without.includes(action)),
  }));
  aws.permits = (call) => judge(aws, { Statement }, call);
}

/** Runs the built command against `endpoint`. */
export const updraftAt = (endpoint, args, input = '', variables = {}) =>
  updraftWith({ ...awsEnvironment(endpoint), ...variables }, args, input);
