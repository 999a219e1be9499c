import { errorCode } from './calls.ts';

/** Each service has its own word for a call that the caller's policies do not allow. */
export function isForbidden(error: unknown): boolean {
  return /^(UnauthorizedOperation|AccessDenied)/.test(errorCode(error));
}
