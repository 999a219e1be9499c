import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { slug } from 'github-slugger';
import { marked, type Token } from 'marked';
import { parse } from 'shell-quote';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));

/** The simple commands of a script, each as its words, without leading variables and what is redirected. */
function simpleCommands(script: string) {
  const lines = script.replaceAll('\\\n', ' ').split('\n');
  return lines.flatMap((line) => {
    const commands: string[][] = [[]];
    for (const word of parse(line, (name) => `$${name}`)) {
      const words = commands[commands.length - 1];
      if (typeof word !== 'string') {
        if ('pattern' in word) words.push(word.pattern);
        else commands.push([]);
      } else if (words.length > 0 || !/^(\w+=|\$$)/.test(word)) words.push(word);
    }
    return commands.filter((words) => words.length > 0);
  });
}

export function readPage(path: string) {
  const tokens: Token[] = [];
  void marked.walkTokens(marked.lexer(readFileSync(join(ROOT, path), 'utf8')), (token) => {
    tokens.push(token);
  });
  const blocks = (language: RegExp): string[] =>
    tokens.flatMap((token) => (token.type === 'code' && language.test(token.lang ?? '') ? [token.text] : []));
  return {
    path,
    yaml: blocks(/^ya?ml$/),
    json: blocks(/^json$/),
    /** Blocks with no language, which show what a command prints. */
    outputs: blocks(/^$/),
    commands: blocks(/^(sh|bash|shell|console)$/).flatMap(simpleCommands),
    /** Commands that are named in a sentence, which may leave out flags and values. */
    mentions: tokens
      .filter((token) => token.type === 'codespan' && /^(updraft|npm) /.test(token.text))
      .flatMap((token) => simpleCommands(token.text)),
    /** The text of each code span, which may be a file's path or an exported name. */
    spans: tokens.flatMap((token): string[] => (token.type === 'codespan' ? [token.text] : [])),
    anchors: tokens.flatMap((token) => (token.type === 'heading' ? [slug(token.text)] : [])),
    links: tokens.flatMap((token): string[] => {
      if (token.type === 'link' || token.type === 'image') return [token.href];
      if (token.type !== 'html') return [];
      return [...token.raw.matchAll(/(?:src|href)="([^"]+)"/g)].map(([, target]) => target);
    }),
  };
}

export function readPages() {
  const pages = readdirSync(join(ROOT, 'docs')).filter((name) => name.endsWith('.md'));
  return ['README.md', 'CHANGELOG.md', 'CONTRIBUTING.md', ...pages.map((name) => `docs/${name}`)].map(
    readPage,
  );
}
