// Nothing new is made in the place of lost data until a person says so.
import { digest } from '../../apply/digest.ts';
import { REGENERATE_ANNOTATION } from '../../definition/names.ts';
import { kubectl } from '../../kube/kubectl.ts';
import { type LiveObject, type ObjectRef, refOf } from '../../kube/objects.ts';

/**
 * The command that gives consent, unless it has been given. It is for one loss of one object of this very parent, so
 * that an annotation which is left behind, or kept in Git, allows no other.
 */
export function missingConsent(parent: LiveObject, lost: ObjectRef, loss: string | number): string | undefined {
  const consent = `${lost.name}/${digest([lost.kind, lost.namespace, loss], parent.metadata.uid)}`;
  if (parent.metadata.annotations?.[REGENERATE_ANNOTATION] === consent) return undefined;
  return kubectl('annotate', refOf(parent), '--overwrite', `${REGENERATE_ANNOTATION}=${consent}`);
}
