import { randomUUID } from 'node:crypto';
import { createConnection, type Socket } from 'node:net';
import { SECOND, sleep, type Clock } from '../../../runtime/clock.ts';
import { BakeError } from '../../baker.ts';

const MOST_OUTPUT = 4000;

/** Runs scripts through the root shell that a guest has on its second serial port. Every wait ends with the guest. */
export class SerialShell {
  readonly #socket: Socket;
  #heard = '';

  constructor(socketPath: string) {
    this.#socket = createConnection(socketPath).setEncoding('utf8');
    this.#socket.on('data', (text: string) => (this.#heard += text.replaceAll('\r', '')));
    // The socket closes after an error, and that is what a wait reports.
    this.#socket.on('error', () => {});
  }

  /** What is typed before the shell has started is lost, so this asks until it gets an answer. */
  async whenReady(clock: Clock): Promise<void> {
    const answered = new AbortController();
    const answer = this.#hear(/ready-\d+/).finally(() => answered.abort());
    const ask = async (): Promise<void> => {
      while (!answered.signal.aborted) {
        this.type('echo ready-$$');
        await sleep(clock, 2 * SECOND, answered.signal);
      }
    };
    await Promise.all([answer, ask()]);
  }

  type(line: string): void {
    this.#socket.write(`${line}\n`);
  }

  async run(script: string): Promise<string> {
    const mark = randomUUID();
    // A terminal acts on control characters and cuts long lines, so the script travels as short lines of base64.
    const encoded = Buffer.from(script).toString('base64').replaceAll(/.{76}/g, '$&\n');
    this.#heard = '';
    // The terminal echoes what is typed, in which the quotes keep the marks from matching.
    this.type(
      `script=$(echo '${encoded}' | base64 -d); echo begin''${mark}; sh -c "$script" </dev/null 2>&1; echo end''${mark} $?`,
    );
    const [, output = '', status] = await this.#hear(new RegExp(`begin${mark}(.*)end${mark} (\\d+)\n`, 's'));
    const said = output.trim().slice(-MOST_OUTPUT);
    if (status !== '0') throw new BakeError(`a script on the builder ended with status ${status}: ${said}`);
    return said;
  }

  #hear(pattern: RegExp): Promise<RegExpExecArray> {
    return new Promise((resolve, reject) => {
      const check = (): void => {
        const match = pattern.exec(this.#heard);
        if (!match && !this.#socket.destroyed) return;
        this.#socket.off('data', check).off('close', check);
        if (match) resolve(match);
        else reject(new BakeError('the builder has stopped'));
      };
      this.#socket.on('data', check).on('close', check);
      check();
    });
  }
}
