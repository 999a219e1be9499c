import type { ObjectRef, ResourceType } from '../kube/resource-type.ts';
import { keyReaders, type ClusterFacts, type Environment } from '../providers/environment.ts';
import { fieldAt, isMapping, Spelled } from './document.ts';
import type { RawObject } from './objects.ts';

export interface FileSettings extends Pick<Environment, 'clusterName' | 'clock' | 'logger'> {
  /** Updraft's own. */
  readonly namespace: string;
  readonly given: ClusterFacts;
}

const ASSUMED_VERSION = '1.34';
const TEXT_MAPS = ['data', 'stringData', 'binaryData'];

/** As the API server would send it. In a Secret or ConfigMap, `007` is text. */
function plain(value: unknown, isText: boolean): unknown {
  if (value instanceof Spelled) return isText ? value.text : value.value;
  if (Array.isArray(value)) return value.map((item) => plain(item, false));
  if (!isMapping(value)) return isText ? String(value) : value;
  const fields = Object.entries(value).filter(([, field]) => field !== null);
  return Object.fromEntries(fields.map(([key, field]) => [key, plain(field, isText)]));
}

function served({ kind, value }: RawObject): unknown {
  const holdsText = kind === 'Secret' || kind === 'ConfigMap';
  const fields = Object.entries(value).filter(([, field]) => field !== null);
  return Object.fromEntries(
    fields.map(([key, field]) => [key, plain(field, holdsText && TEXT_MAPS.includes(key))]),
  );
}

/** Any version of the kind will do, and an object that names no namespace is in whichever is asked for. */
function ofType(
  objects: readonly RawObject[],
  type: ResourceType,
  namespace: string | undefined,
): RawObject[] {
  const wanted = type.apiVersion.slice(0, Math.max(0, type.apiVersion.indexOf('/')));
  return objects.filter(
    ({ kind, group = wanted, value }) =>
      kind === type.kind &&
      group === wanted &&
      (!type.namespaced || (fieldAt(value, 'metadata', 'namespace') ?? namespace) === namespace),
  );
}

const nameOf = ({ value }: RawObject): string => String(plain(fieldAt(value, 'metadata', 'name'), true));

/** What a provider sees when there is no cluster: the objects of the input, and the flags. */
export function fileEnvironment(
  input: readonly RawObject[],
  { namespace, given, ...settings }: FileSettings,
  warn: (message: string) => void,
): Environment {
  const objects: Environment['objects'] = {
    get<T>(type: ResourceType<T>, ref: ObjectRef) {
      const found = ofType(input, type, ref.namespace).findLast((each) => nameOf(each) === ref.name);
      // As with the API server's answers, the caller checks what it relies on.
      return Promise.resolve(found && (served(found) as T));
    },
    // Selectors are left to the caller.
    list<T>(type: ResourceType<T>, options: { namespace?: string } = {}) {
      const byName = new Map(ofType(input, type, options.namespace).map((each) => [nameOf(each), each]));
      return Promise.resolve([...byName.values()].map((each) => served(each) as T));
    },
  };
  const facts: ClusterFacts = {
    endpoint: given.endpoint ?? 'https://CLUSTER-ENDPOINT',
    certificateAuthority: given.certificateAuthority ?? 'CLUSTER-CA',
    serviceCidr: given.serviceCidr ?? 'SERVICE-CIDR',
    // An image is looked up by it, so no placeholder would do.
    get version() {
      if (!given.version)
        warn(`Kubernetes is taken to be ${ASSUMED_VERSION}: give --kubernetes-version if not`);
      return given.version ?? ASSUMED_VERSION;
    },
  };
  return {
    ...settings,
    ...keyReaders(objects, namespace),
    client: undefined,
    objects,
    clusterFacts: () => Promise.resolve(facts),
    warn,
  };
}
