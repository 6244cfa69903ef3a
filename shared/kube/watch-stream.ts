import type { IncomingMessage } from 'node:http';
import { KubeError, messageOf } from './errors.ts';
import type { LiveObject, TypeRef } from './objects.ts';

export interface WatchEvent {
  type: 'ADDED' | 'MODIFIED' | 'DELETED' | 'BOOKMARK';
  object: LiveObject;
}

/** The events in the answer to a watch. It ends when the server ends it; any other end is a `KubeError`. */
export async function* watchEvents(
  response: IncomingMessage,
  { apiVersion, kind }: TypeRef,
): AsyncGenerator<WatchEvent> {
  const failure = (code: number, cause: string, status?: unknown): KubeError =>
    new KubeError('GET', code, `Could not watch ${kind}: ${cause}`, status);
  let unfinished = '';
  try {
    for await (const chunk of response.setEncoding('utf8')) {
      const lines: string[] = chunk.split('\n');
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() ?? '';
      for (const line of lines.filter(Boolean)) {
        const { type, object } = JSON.parse(line);
        if (type === 'ERROR') throw failure(object.code, object.message, object);
        yield { type, object: Object.assign(object, { apiVersion, kind }) };
      }
    }
  } catch (error) {
    if (error instanceof KubeError) throw error;
    // A syntax error quotes the text, which may be a Secret's.
    throw failure(
      0,
      error instanceof SyntaxError ? 'the answer is not JSON' : `the connection broke (${messageOf(error)})`,
    );
  }
}
