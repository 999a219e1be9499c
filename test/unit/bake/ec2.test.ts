import { expect, onTestFinished, test } from 'vitest';
import { awsEnvironment } from '../../fakes/aws/server.ts';
import { startRegistry } from '../../fakes/registry.mjs';
import { updraftWith } from '../../support/clouds.ts';
import { ec2Class } from '../../support/ec2.ts';
import { account } from '../providers/ec2/bake/harness.ts';

test('a bake from an alias must be told the version of Kubernetes', async () => {
  const [aws, registry] = await Promise.all([account(), startRegistry()]);
  onTestFinished(registry.stop);
  registry.push('app:1');
  const args = ['bake', '-f', '-', '--images', `${registry.host}/app:1`, '--dry-run'];
  const bake = (...flags) => updraftWith(awsEnvironment(aws.endpoint), [...args, ...flags], [ec2Class()]);
  const [told, untold] = await Promise.all([bake('--kubernetes-version', '1.34'), bake()]);
  expect(told.stdout, told.stderr).toMatch(/^Base: ami-.*EC2 instance/s);
  expect(untold).toMatchObject({ code: 2, stderr: expect.stringContaining('give --kubernetes-version') });
});
