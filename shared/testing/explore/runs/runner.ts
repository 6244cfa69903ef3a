// Plays stories side by side, or in turn where they would meet.
import { canonicalJson } from '../../../kube/json.ts';
import type { LiveObject } from '../../../kube/objects.ts';
import { remembered } from '../../../kube/remembered.ts';
import type { Lab } from './lab.ts';
import { Run } from './run.ts';
import type { Ending, Story } from './story.ts';

const TAKEN = /already allocated/;

export class Runner {
  readonly #lab: Lab;
  readonly #endings = new Map<string, Promise<Ending>>();
  readonly #running = new Set<Promise<unknown>>();
  #takesTurns: boolean;

  constructor(lab: Lab) {
    this.#lab = lab;
    this.#takesTurns = lab.isExclusive;
  }

  /** How it ended when it was first played. */
  recall(story: Story): Promise<Ending> {
    return remembered(this.#endings, canonicalJson(story), () => this.play(story));
  }

  async play(story: Story, inspect?: (parent: LiveObject) => Promise<void>): Promise<Ending> {
    const isAlone = this.#takesTurns;
    const running = Promise.allSettled(isAlone ? this.#running : []).then(() => {
      const run = new Run(this.#lab);
      return run.play(story, inspect).finally(() => run.clear());
    });
    this.#running.add(running);
    const ending = await running.finally(() => this.#running.delete(running));
    if (isAlone || !TAKEN.test(ending.message)) return ending;
    // The function asks for a node port or an address, which only one run can have.
    this.#takesTurns = true;
    return this.play(story, inspect);
  }
}
