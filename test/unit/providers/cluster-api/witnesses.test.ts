import { expect, test } from 'vitest';
import { changedParts, renewedParts, revisionOf } from '../../../../lib/capacity/revision.ts';
import { templateWitnesses } from '../../../../lib/providers/cluster-api/witnesses.ts';

const WRITTEN = { ami: 'one', disk: { size: 40 } };
const DEFAULTED = { ami: 'one', disk: { size: 40, type: 'gp3' }, tenancy: 'default' };
const OWNED = { 'f:ami': {}, 'f:disk': { '.': {}, 'f:size': {} } };

const writer = (owned, { apiVersion = 'v1', isCreator = true } = {}) => ({
  apiVersion,
  operation: 'Update',
  fieldsV1: { 'f:spec': { ...(isCreator && { '.': {} }), 'f:template': { 'f:spec': owned } } },
});

function revision({ spec = WRITTEN, apiVersion = 'v1', compared = (fields) => fields, ...stored } = {}) {
  const template = {
    apiVersion,
    spec,
    stored: { uid: 'a', generation: 1, managedFields: [writer(OWNED)], ...stored },
  };
  return {
    ...revisionOf({ template: compared(spec) }),
    ...templateWitnesses('template', template, compared),
  };
}

test.each([
  ['its CRD gains defaults', { spec: DEFAULTED }],
  ['a webhook stores defaults at its next write', { spec: DEFAULTED, generation: 2 }],
  ['a new API version renames its fields', { spec: { image: 'one' }, apiVersion: 'v2' }],
  ['it is moved to another management cluster', { uid: 'b' }],
  ['an edit is taken back', { generation: 3 }],
])('a template is unchanged when %s', (_, after) => {
  expect(changedParts(revision(), revision(after))).toEqual([]);
});

test.each([
  ['a field is edited', {}, { spec: { ...WRITTEN, ami: 'two' }, generation: 2 }],
  ['a field is removed', {}, { spec: { ami: 'one' }, generation: 2 }],
  [
    'someone sets a new field',
    {},
    { spec: DEFAULTED, generation: 2, managedFields: [writer(OWNED), writer({ 'f:tenancy': {} })] },
  ],
  ['another takes its place', {}, { spec: DEFAULTED, uid: 'b' }],
  ['the class compares it differently', {}, { compared: (fields) => ({ ...fields, flavor: '' }) }],
  [
    'it is edited through an API version with other names',
    { spec: { image: 'one' }, apiVersion: 'v2' },
    { spec: { image: 'two' }, apiVersion: 'v2', generation: 2 },
  ],
  [
    'a field is removed whose manager has been forgotten',
    { managedFields: [writer({ 'f:ami': {} }, { isCreator: false })] },
    { managedFields: [writer({ 'f:ami': {} }, { isCreator: false })], spec: { ami: 'one' }, generation: 2 },
  ],
  ['it comes from a file and differs', { uid: undefined }, { uid: undefined, spec: DEFAULTED }],
])('a template has changed when %s', (_, before, after) => {
  expect(changedParts(revision(before), revision(after))).toEqual(['template']);
});

test('a claim with no witnesses gains them, and then outlasts an upgrade and a move', () => {
  let stored = revisionOf({ template: WRITTEN });
  for (const present of [{}, { spec: DEFAULTED }, { spec: DEFAULTED, uid: 'b' }].map(revision)) {
    expect(changedParts(stored, present)).toEqual([]);
    stored = { ...stored, ...renewedParts(stored, present) };
    expect(renewedParts(stored, present)).toEqual({});
  }
});

test('a claim that has drifted is not renewed', () => {
  expect(renewedParts(revision(), revision({ spec: { ami: 'two' }, generation: 2 }))).toEqual({});
});
