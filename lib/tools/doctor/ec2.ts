// AWS's SDK is loaded only if there is a class to check.
import { Ec2NodeClasses, type Ec2NodeClass } from '../../api/ec2-node-class.ts';
import { cloudInstallation, type CloudInstallation } from './cloud-installation.ts';
import type { CheckResult, Examined } from './finding.ts';

export type Ec2Installation = CloudInstallation<Ec2NodeClass>;

export async function checkEc2(examined: Examined): Promise<CheckResult[]> {
  const installation = await cloudInstallation(examined, Ec2NodeClasses);
  return installation ? (await import('./aws/checks.ts')).checkAws(installation) : [];
}
