import { resolveKubeBinaries } from '../../lib/sandbox/binaries/kubernetes.ts';
import { versionOf } from '../../lib/sandbox/binaries/search.ts';

/** The minor version of the control plane that the tests start, such as 34. */
export const KUBE_MINOR = Number(
  (await versionOf((await resolveKubeBinaries())['kube-apiserver'])).split('.')[1],
);

/** Before 1.33, the API server does not tell its service range, so users give `--service-cidr`. */
export const HAS_SERVICE_CIDRS = KUBE_MINOR >= 33;

/** resource.k8s.io/v1 came with 1.34. */
export const HAS_DRA = KUBE_MINOR >= 34;
