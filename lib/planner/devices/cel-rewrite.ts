// The CEL library has no limit on cost, and differs from Kubernetes in a few places. So a selector is printed again,
// with calls to the functions of cel-environment.ts wherever work can multiply or the two differ.
import type { ASTNode } from '@marcbachmann/cel-js';

/** Reading so many characters costs one step. */
export const CHARACTERS_A_STEP = 8;

const COMPREHENSIONS = new Set(['all', 'exists', 'exists_one', 'map', 'filter']);
/** The library's versions use JavaScript's regular expressions, build a text of any length, or go beyond ASCII. */
const REPLACED = new Set(['matches', 'join', 'lowerAscii', 'upperAscii']);
/** At worst, these take time that grows with the square of the text's length. */
const SEARCHES = new Set(['contains', 'indexOf', 'lastIndexOf', 'split', 'replace']);
/** A timestamp's getter loads the time zone that it is given. */
const TIME_ZONE_STEPS = 200;
const GLOBALS = new Set(['device', 'cel', 'optional']);

/** The same selector with its work metered, and the steps that it takes outside any loop. */
export function metered(root: ASTNode, source: string): { text: string; steps: number } {
  let steps = 0;
  const list = (nodes: readonly ASTNode[]): string => nodes.map(print).join(', ');
  /** Logical operators and loops go on after an error, which is far dearer than a step. So each is paid for. */
  const absorbing = (node: ASTNode): string =>
    node.op === '||' || node.op === '&&' ? print(node) : `(_deposit() ? _refund(${print(node)}) : false)`;

  function method(name: string, receiver: ASTNode, args: readonly ASTNode[]): string {
    const target = print(receiver);
    const [variable, ...rest] = args;
    if (variable?.op === 'id' && GLOBALS.has(variable.args) && (name === 'bind' || COMPREHENSIONS.has(name)))
      throw new Error(`${variable.args} cannot be the name of a variable`);
    if (variable?.op === 'id' && name === 'bind') return `${target}.bind(${variable.args}, ${list(rest)})`;
    if (variable?.op === 'id' && COMPREHENSIONS.has(name)) {
      const before = steps;
      const body = rest.map(absorbing).join(', ');
      return `_loop(${target}, ${steps - before}).${name}(${variable.args}, ${body})`;
    }
    if (name.startsWith('get') && variable) steps += TIME_ZONE_STEPS;
    const subject = SEARCHES.has(name) ? `_searched(${target})` : target;
    return `_sized(${subject}.${REPLACED.has(name) ? '_' : ''}${name}(${list(args)}))`;
  }

  function print(node: ASTNode): string {
    steps++;
    switch (node.op) {
      case 'value': {
        const text = source.slice(node.start, node.end);
        steps += Math.floor(text.length / CHARACTERS_A_STEP);
        return text;
      }
      case 'id':
        return GLOBALS.has(node.args) ? node.args : `_sized(${node.args})`;
      case '.':
      case '.?':
        return `${print(node.args[0])}${node.op}${node.args[1]}`;
      case '[]':
        return `${print(node.args[0])}[${print(node.args[1])}]`;
      case '[?]':
        return `${print(node.args[0])}[?${print(node.args[1])}]`;
      case 'call': {
        const [name, args] = node.args;
        const [first, ...rest] = args;
        if (name.startsWith('_')) throw new Error(`there is no function ${name}`);
        if (name === 'has' && first?.op === '.') return `('${first.args[1]}' in ${print(first.args[0])})`;
        if (name === 'duration') return `duration(_durationText(${list(args)}))`;
        return name === 'matches' && first ? method(name, first, rest) : `${name}(${list(args)})`;
      }
      case 'rcall':
        return method(...node.args);
      case 'list':
        return `[${list(node.args)}]`;
      case 'map':
        return `{${node.args.map(([key, value]) => `${print(key)}: ${print(value)}`).join(', ')}}`;
      case '?:':
        return `(${print(node.args[0])} ? ${print(node.args[1])} : ${print(node.args[2])})`;
      case 'in':
        return `(${print(node.args[0])} in _members(${print(node.args[1])}))`;
      case '||':
      case '&&':
        return `(${node.args.map(absorbing).join(` ${node.op} `)})`;
      case '!_':
      case '-_':
        return `(${node.op[0]}${print(node.args)})`;
      default:
        return `(${print(node.args[0])} ${node.op} ${print(node.args[1])})`;
    }
  }
  const text = print(root);
  return { text, steps };
}
