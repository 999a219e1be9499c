import { withFindings } from '../api/conditions.ts';
import type { Command } from '../decisions/command.ts';
import { isConflict, isNotFound } from '../kube/errors.ts';
import { ProvisioningRequests } from '../model/provisioning-request.ts';
import { timestamp } from '../runtime/clock.ts';
import type { Uses } from './services.ts';

/**
 * Writes a ProvisioningRequest's conditions, unless it has changed since it was read. It returns false if the write must
 * be tried again. It never throws, since another project's kind must not hold up the pods that share the pass.
 */
export async function answerRequest(
  { client, clock, cluster, logger }: Uses<'client' | 'clock' | 'cluster' | 'logger'>,
  { request, findings, details }: Extract<Command, { kind: 'answer' }>,
): Promise<boolean> {
  const conditions = withFindings(request.conditions, findings, { at: timestamp(clock.now()) });
  const patch = {
    metadata: { resourceVersion: request.resourceVersion },
    status: { conditions, provisioningClassDetails: details },
  };
  try {
    const written = await client.patch(ProvisioningRequests, request.target, patch, {
      subresource: 'status',
    });
    cluster.caches.provisioningRequests.observe(written);
    const { type, reason } = findings.at(-1) ?? {};
    logger.debug({ request: request.id, type, reason }, 'answered a ProvisioningRequest');
    return true;
  } catch (error) {
    // The watch brings the newer version, or the deletion, and with it another pass.
    if (isConflict(error) || isNotFound(error)) return true;
    logger.warn({ err: error, request: request.id }, 'could not write the status of a ProvisioningRequest');
    return false;
  }
}
