// `team In [a, b]`, on a label that nothing else sets, lets each pod pick the value. A pool keeps one shape for all
// the choices that overlays treat alike, and the shape for another choice is made when something tells them apart.
import { compareText } from '../model/digest.ts';
import { getOrInsert, pushTo } from '../model/grouped.ts';
import { Label, type Labels } from '../model/labels.ts';
import type { PodShape } from '../model/pod-shape.ts';
import { satisfies, type Selector } from '../model/selector.ts';
import type { NodeShape } from './node-shape.ts';

/** Groups the choices that meet the same `requirements` and have the same values for `topologyKeys`. */
export function alikeChoices(
  choices: readonly Labels[],
  requirements: Selector,
  topologyKeys: readonly string[] = [],
): Labels[][] {
  const [first = {}] = choices;
  const telling = requirements.filter(({ key }) => Object.hasOwn(first, key));
  const spread = Object.keys(first).filter((key) => topologyKeys.includes(key));
  const groups = new Map<string, Labels[]>();
  for (const choice of choices) {
    const met = telling.map((requirement) => Number(satisfies(requirement, choice)));
    pushTo(groups, [...met, ...spread.map((key) => choice[key])].join(), choice);
  }
  return [...groups.values()];
}

/** What follows the offering's id in a shape's. Claims store shape ids, so their form must stay as it is. */
export const choiceSuffix = (choice: Labels): string =>
  ['', ...Object.values(choice).filter(Boolean)].join('/');

const shapeId = (offeringId: string, choice: Labels): string => offeringId + choiceSuffix(choice);

function withChoice(shape: NodeShape, choices: readonly Labels[]): NodeShape {
  const [choice = {}] = choices;
  const id = shapeId(shape.offeringId, choice);
  return { ...shape, id, choices, labels: id === shape.id ? shape.labels : { ...shape.labels, ...choice } };
}

/** Lists every requirement that these pods have of a node's labels, including preferences. */
export function nodeRequirements(pods: readonly PodShape[]): Selector {
  return pods
    .flatMap(({ nodeTerms, preferredNodeTerms }) => [
      ...nodeTerms,
      ...preferredNodeTerms.map(({ term }) => term),
    ])
    .flatMap(({ labels }) => labels);
}

const choiceKeys = new WeakMap<readonly NodeShape[], readonly string[]>();

/** The labels whose values pods may choose. */
function keysToChoose(shapes: readonly NodeShape[]): readonly string[] {
  const keys =
    choiceKeys.get(shapes) ?? Object.keys(shapes.find(({ choices }) => choices.length > 1)?.choices[0] ?? {});
  choiceKeys.set(shapes, keys);
  return keys;
}

export const hasChoices = (shapes: readonly NodeShape[]): boolean => keysToChoose(shapes).length > 0;

/** The planner keeps what it knows of a list of shapes for as long as it is given the same list. */
const lastExpansions = new WeakMap<
  readonly NodeShape[],
  { question: string; shapes: readonly NodeShape[] }
>();

/** Repeats each shape once for every label choice that `requirements` or `topologyKeys` can tell from the others. */
export function expandChoices(
  shapes: readonly NodeShape[],
  requirements: Selector,
  topologyKeys: readonly string[] = [],
): readonly NodeShape[] {
  const keys = keysToChoose(shapes);
  const telling = new Set([
    ...requirements.filter(({ key }) => keys.includes(key)).map((each) => JSON.stringify(each)),
    ...topologyKeys.filter((key) => keys.includes(key)),
  ]);
  if (telling.size === 0) return shapes;
  const [question, last] = [[...telling].sort(compareText).join(), lastExpansions.get(shapes)];
  if (last?.question === question) return last.shapes;
  const known = new Map<readonly Labels[], Labels[][]>();
  const expanded = shapes.flatMap((shape) => {
    const groups = getOrInsert(known, shape.choices, () =>
      alikeChoices(shape.choices, requirements, topologyKeys),
    );
    return groups.length > 1 ? groups.map((group) => withChoice(shape, group)) : shape;
  });
  lastExpansions.set(shapes, { question, shapes: expanded });
  return expanded;
}

const indexes = new WeakMap<readonly NodeShape[], Map<string, NodeShape[]>>();
const typeOf = (id: string): string => id.slice(0, id.indexOf('/'));

/** The shape with this id, whichever choice it names. A reserved machine's id that names no reservation stands for any. */
export function findShape(shapes: readonly NodeShape[], id: string): NodeShape | undefined {
  let byType = indexes.get(shapes);
  if (!byType) {
    indexes.set(shapes, (byType = new Map<string, NodeShape[]>()));
    for (const shape of shapes) pushTo(byType, shape.instanceType, shape);
  }
  for (const shape of byType.get(typeOf(id)) ?? []) {
    if (shape.id === id) return shape;
    const reservation = shape.labels[Label.reservationId];
    const offeringId =
      reservation && !id.includes(reservation)
        ? shape.offeringId.replace(`/${reservation}`, '')
        : shape.offeringId;
    const choice =
      id.startsWith(offeringId) && shape.choices.find((each) => shapeId(offeringId, each) === id);
    if (choice) return withChoice(shape, [choice]);
  }
  return undefined;
}
