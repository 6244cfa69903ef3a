import { CloudEvent, HTTP } from 'cloudevents';
import { FUNCTION_EXTENSION } from '../definition/names.ts';
import type { ObjectChange } from '../dispatch/routing/object-change.ts';
import type { Encoded, Sender } from './encode.ts';

/** The event that an ApiServerSource would send, in Resource mode if `isWhole`, and with the function that it is for. */
export function encodeChange(
  { functionName, extensions }: Sender,
  { operation, ref, object }: ObjectChange,
  isWhole: boolean,
  server: string,
): Encoded {
  const { apiVersion, kind, namespace = '' } = ref;
  // A header holds only ASCII, and some kinds' names need not.
  const name = ref.name.replace(/[^ -~]+/gu, encodeURIComponent);
  const attributes = {
    type: `dev.knative.apiserver.${isWhole ? 'resource' : 'ref'}.${operation}`,
    source: server,
    subject: `/apis/${apiVersion}/namespaces/${namespace}/${guessedPlural(kind)}/${name}`,
    datacontenttype: 'application/json',
    data: isWhole ? object : ref,
    apiversion: apiVersion,
    kind,
    namespace,
    name,
    ...extensions,
    [FUNCTION_EXTENSION]: functionName,
  };
  const { headers, body } = HTTP.binary(new CloudEvent(attributes, false));
  return { headers: headers as Record<string, string>, body: String(body) };
}

/** An ApiServerSource cannot be told a plural. It guesses, by this rule. */
export function guessedPlural(kind: string): string {
  const word = kind.toLowerCase();
  if (word.endsWith('endpoints')) return word;
  if (word.endsWith('s')) return `${word}es`;
  return word.endsWith('y') ? `${word.slice(0, -1)}ies` : `${word}s`;
}
