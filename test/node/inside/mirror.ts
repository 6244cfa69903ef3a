import type { KubeClient } from '../../../shared/kube/client.ts';
import { type LiveObject, qualifiedName, type TypeRef } from '../../../shared/kube/objects.ts';
import { reflect } from '../../../shared/kube/reflector.ts';

type OnChange = (object: LiveObject, isGone: boolean) => Promise<void>;

/** Every object of a kind by `namespace/name`, kept current for as long as the process lives. */
export function mirror(client: KubeClient, type: TypeRef, onChange?: OnChange) {
  const objects = new Map<string, LiveObject>();
  const onError = (error: unknown) => console.error(`${type.kind}: ${error}`);
  const handlers = {
    onListStart: () => objects.clear(),
    onObject(operation, object) {
      if (operation === 'delete') objects.delete(qualifiedName(object.metadata));
      else objects.set(qualifiedName(object.metadata), object);
      return onChange?.(object, operation === 'delete').catch(onError);
    },
    onSynced() {},
    onError,
  };
  void reflect(client, type, { signal: new AbortController().signal }, handlers);
  return objects;
}
