import { normalize } from '../../apply/normalize.ts';
import { isSecret } from '../../apply/secrets.ts';
import type { FunctionDefinition } from '../../definition/definition.ts';
import { withAdmitHook } from '../../files/as-created.ts';
import { throughWebhooks } from '../../files/intercepted.ts';
import { describeThrow, loadFunction } from '../../files/load-function.ts';
import type { Manifest } from '../../files/manifest.ts';
import { toYaml } from '../../files/to-yaml.ts';
import { UsageError } from '../../kube/errors.ts';
import { describe, type KubeObject, refOf } from '../../kube/objects.ts';
import { renderAlone } from '../../reconcile/preview.ts';
import type { Desired } from '../../reconcile/render/desired.ts';
import { Recording } from './exposure.ts';
import { readInputs } from './inputs.ts';
import { BLIND_NOTE, masked, maskedMessage, shown, withoutDecoys } from './mask.ts';
import { oneLine, toJson } from './terminal.ts';

export interface RenderOptions {
  filename: string[];
  namespace?: string;
  output: 'yaml' | 'json';
}

/** The children, and what the webhooks make of other objects, go to standard output, and what else the function said to standard error. */
export async function printChildren(file: string, { filename, namespace, output }: RenderOptions): Promise<void> {
  const { operator, sources } = await loadFunction(file);
  const { parents, others, intercepted } = await readInputs(operator, filename, {
    given: namespace,
    fallback: 'default',
  });
  const objects = [...new Set([...parents, ...others].map(({ object }) => object))];
  const given = objects.filter(isSecret).map((secret) => normalize(secret));
  const plain = { ...withoutDecoys(), secrets: given };
  const admitted = async ({ object, source }: Manifest): Promise<KubeObject> => {
    const subject = describe(refOf(object));
    const { after, warnings } = await throughWebhooks(operator.webhooks, object).catch((error: unknown) => {
      throw new UsageError(`${source}: ${subject}: ${maskedMessage(describeThrow(error, sources), plain)}`);
    });
    for (const warning of warnings) console.error(`warning: ${subject}: ${oneLine(warning)}`);
    return after;
  };
  const items: KubeObject[] = [];
  for (const manifest of intercepted)
    items.push(masked(await admitted(manifest), [], manifest.object, plain) as KubeObject);
  for (const { fn, object, source } of parents) {
    const parent = await withAdmitHook(fn, { object: await admitted({ object, source }), source });
    const subject = describe(refOf(parent));
    const recording = new Recording(fn);
    const render = (which: FunctionDefinition): Promise<Desired> => renderAlone(which, parent, objects, recording.now);
    const desired = await render(recording.fn).catch(async (error: unknown) => {
      const secrecy = { ...(await recording.exposure(render)), secrets: given };
      throw new UsageError(`${source}: ${subject}: ${maskedMessage(describeThrow(error, sources), secrecy)}`);
    });
    const children = desired.children.map(({ object }) => object);
    const secrecy = { ...(await recording.exposure(render)), secrets: [...given, ...children].filter(isSecret) };
    items.push(...children.map((child) => shown(child, secrecy)));
    const notes = [
      ...(fn.effect ? ['Its effect was not run.'] : []),
      ...notesOn(desired).map((note) => maskedMessage(note, secrecy)),
      ...(secrecy.isBlind ? [BLIND_NOTE] : []),
    ];
    for (const note of notes) console.error(`${subject}: ${oneLine(note)}`);
  }
  process.stdout.write(output === 'json' ? toJson({ apiVersion: 'v1', kind: 'List', items }) : toYaml(items));
}

function notesOn({ isComplete, message, deletions = [], children }: Desired): string[] {
  const hasSecrets = children.some(({ ref }) => isSecret(ref));
  return [
    !isComplete && `The function says "not yet"${message ? `: ${message}` : '.'}`,
    !isComplete && 'To let it find an object, add that with another -f.',
    isComplete && children.length === 0 && 'It has no children.',
    hasSecrets && 'The values of Secrets are masked.',
    ...deletions.map((live) => `It would delete ${describe(refOf(live))}.`),
  ].filter((note) => note !== false);
}
