// An upgrade of the operator restarts no pod. So what a release adds to the pod template is a new revision, which a
// server takes only when an edit restarts its pods anyway.
import { hash } from 'node:crypto';
import type { Live, PodSpec } from 'stillpoint';
import type { Keycloak } from './spec.ts';

/** 2 has an empty database set up with the operator's own account, and 3 gives every server a hostname. */
export const LATEST_REVISION = 3;

const REVISION = 'keycloak.stillpoint.dev/template-revision';
const DIGEST = 'keycloak.stillpoint.dev/template-digest';

export interface Template {
  metadata: { labels: Record<string, string> };
  spec: PodSpec;
}

export interface ChosenTemplate {
  template: Template;
  /** For the StatefulSet, which remembers the choice. */
  annotations: Record<string, string>;
  /** The user has edited something that may be in it. */
  isEdited: boolean;
}

// The live template is no guide, since the API server and webhooks add to it.
const digestOf = (template: Template): string => hash('sha256', JSON.stringify(template), 'base64url').slice(0, 16);

export function chooseTemplate(
  { metadata, status }: Keycloak,
  set: Live<'StatefulSet'> | undefined,
  templateAt: (revision: number) => Template,
): ChosenTemplate {
  // The first release left no annotations.
  const { [REVISION]: running = '1', [DIGEST]: digest } = set?.metadata.annotations ?? {};
  const restartsAnyway = digest !== undefined && digest !== digestOf(templateAt(Number(running)));
  const revision = !set || restartsAnyway ? LATEST_REVISION : Number(running);
  const template = templateAt(revision);
  return {
    template,
    annotations: { [REVISION]: String(revision), [DIGEST]: digestOf(template) },
    isEdited: digest === undefined ? metadata.generation !== status?.observedGeneration : restartsAnyway,
  };
}
