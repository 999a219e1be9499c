// AWS's protocols, from the server's side. Names on the wire come from the service models in the SDK.
import * as ec2 from '@aws-sdk/client-ec2';
import * as eks from '@aws-sdk/client-eks';
import * as iam from '@aws-sdk/client-iam';
import { NormalizedSchema } from '@smithy/core/schema';

export class AwsError extends Error {
  constructor(code, message, status = 400) {
    super(message);
    this.code = code;
    this.status = status;
  }
}

export function refuse(code, message, status?): never {
  throw new AwsError(code, message, status);
}

function shapesOf(model, action) {
  const [input, output] = Reflect.get(model, `${action}$`).slice(4);
  return { input: NormalizedSchema.of(input), output: NormalizedSchema.of(output) };
}

function read(shape, node) {
  if (shape.isListSchema())
    return Object.values(node.member ?? node).map((item) => read(shape.getValueSchema(), item));
  if (shape.isBooleanSchema()) return node === 'true';
  if (shape.isNumericSchema()) return Number(node);
  if (shape.isTimestampSchema()) return new Date(node);
  if (!shape.isStructSchema()) return node;
  const value = {};
  for (const [name, member] of shape.structIterator()) {
    const { ec2QueryName, xmlName = name } = member.getMergedTraits();
    const child = node[ec2QueryName ?? xmlName[0].toUpperCase() + xmlName.slice(1)];
    if (child !== undefined) value[name] = read(member, child);
  }
  return value;
}

function decodeQuery(model, form: URLSearchParams) {
  const tree = {};
  for (const [key, value] of form) {
    const path = key.split('.');
    const leaf = path.pop();
    path.reduce((node, step) => (node[step] ??= {}), tree)[leaf] = value;
  }
  return read(shapesOf(model, tree.Action).input, tree);
}

const escape = (text) => String(text).replace(/[<>&]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const element = (name, content) => `<${name}>${content}</${name}>`;

function write(shape, value) {
  if (shape.isListSchema()) {
    const item = shape.getValueSchema();
    return value
      .map((each) => element(item.getMergedTraits().xmlName ?? 'member', write(item, each)))
      .join('');
  }
  if (shape.isTimestampSchema()) return new Date(value).toISOString();
  if (!shape.isStructSchema()) return escape(value);
  return [...shape.structIterator()]
    .filter(([name]) => value[name] !== undefined)
    .map(([name, member]) => element(member.getMergedTraits().xmlName ?? name, write(member, value[name])))
    .join('');
}

function copy(shape, value) {
  if (shape.isListSchema()) return value.map((each) => copy(shape.getValueSchema(), each));
  if (shape.isTimestampSchema()) return new Date(value);
  if (!shape.isStructSchema()) return value;
  const members = [...shape.structIterator()].filter(([name]) => value[name] !== undefined);
  return Object.fromEntries(members.map(([name, member]) => [name, copy(member, value[name])]));
}

/** An answer of EC2 or of a JSON service, as the SDK would hand it to its caller. */
export const received = (service, action, output) =>
  service === 'ec2' ? copy(shapesOf(ec2, action).output, output) : JSON.parse(JSON.stringify(output));

const errorElement = ({ code, message }) =>
  element('Error', element('Code', code) + element('Message', escape(message)));

// Fields that a model does not have are left out of XML, so records can carry the fake's own notes.
const EC2_QUERY = {
  type: 'text/xml',
  denial: 'UnauthorizedOperation',
  answer: (action, output) => element(`${action}Response`, write(shapesOf(ec2, action).output, output)),
  error: (error) =>
    element('Response', element('Errors', errorElement(error)) + element('RequestID', 'fake')),
};

const IAM_QUERY = {
  type: 'text/xml',
  denial: 'AccessDenied',
  answer: (action, output) =>
    element(
      `${action}Response`,
      element(`${action}Result`, output ? write(shapesOf(iam, action).output, output) : ''),
    ),
  error: (error) => element('ErrorResponse', errorElement(error)),
};

const JSON_BODY = {
  type: 'application/x-amz-json-1.1',
  denial: 'AccessDeniedException',
  answer: (_action, output) => JSON.stringify(output),
  error: ({ code, message }) => JSON.stringify({ __type: code, message }),
};

export const protocolOf = (service) => ({ ec2: EC2_QUERY, iam: IAM_QUERY })[service] ?? JSON_BODY;

const TARGETS = {
  AmazonSSM: 'ssm',
  AmazonSQS: 'sqs',
  AWSPriceListService: 'pricing',
  AWSEvents: 'events',
  ServiceQuotasV20190624: 'servicequotas',
};

/** EKS names an action by its path. Only reads are routed. */
const EKS_ROUTES = Object.values(eks).flatMap((schema) => {
  const [method, path] = (Array.isArray(schema) && schema[3]?.http) || [];
  return method === 'GET'
    ? [{ action: schema[2], path: new RegExp(`^${path.replace(/{(\w+)}/g, '(?<$1>[^/]+)')}$`) }]
    : [];
});

/** The call, with its input in the shape that the SDK's caller wrote it. */
export function decodeCall({ method, url, headers }, body) {
  const [target, action] = headers['x-amz-target']?.split('.') ?? [];
  if (target) return { service: TARGETS[target], action, input: JSON.parse(body) };
  if (method === 'GET') {
    const { pathname, searchParams } = new URL(url, 'http://localhost');
    const route = EKS_ROUTES.find(({ path }) => path.test(pathname));
    const named = Object.entries(route.path.exec(pathname).groups ?? {}).map(([key, value]) => [
      key,
      decodeURIComponent(value),
    ]);
    return { service: 'eks', action: route.action, input: Object.fromEntries([...named, ...searchParams]) };
  }
  const form = new URLSearchParams(body);
  const [service, model] = form.get('Version') === '2010-05-08' ? ['iam', iam] : ['ec2', ec2];
  return { service, action: form.get('Action'), input: decodeQuery(model, form) };
}
