// The end conditions. They know what tenant.ts should do, and nothing of how the engine does it.
import { RELEASE_ANNOTATION } from '../../shared/definition/names.ts';
import { sameJson } from '../../shared/kube/json.ts';
import { conditionOf, describe, type LiveObject, refOf } from '../../shared/kube/objects.ts';
import type { Audit, Create } from './audit.ts';
import { CHILD_KINDS, type Entry, type History, LOST, RESTORED, tenantOf } from './history.ts';
import { commandFor, commandOf } from './tenant.ts';

const label = (object: LiveObject) => describe(refOf(object));
const isChild = ({ kind }: LiveObject) => CHILD_KINDS.some((type) => type.kind === kind);
const ownerOf = (child: LiveObject) => child.metadata.ownerReferences?.[0]?.uid;

const installedBy = (account?: LiveObject) => account?.metadata.annotations?.[RELEASE_ANNOTATION];

/** It came from a backup, and no parent has taken it back. */
const isUnclaimed = ({ metadata: { annotations, managedFields = [] } }: LiveObject) =>
  !!annotations?.[RESTORED] && !managedFields.some(({ operation }) => operation === 'Apply');

const releaseOf = ({ kind, data, spec }: LiveObject) =>
  Number(kind === 'ConfigMap' ? data.release : spec.template.spec.containers[0].image.split(':')[1]);

/** The release of the function that it shows. */
const authorOf = (child: LiveObject) => (child.kind === 'Deployment' ? commandOf(child) : child.data?.by);

function wantedBy({ metadata: { namespace, name, deletionTimestamp }, spec }: LiveObject): string[] {
  if (deletionTimestamp) return [];
  const refs = [
    { kind: 'Secret', namespace, name },
    { kind: 'Deployment', namespace, name },
    ...spec.pages.map((page: string) => ({ kind: 'ConfigMap', namespace, name: `${name}-${page}` })),
    ...(spec.mirror ? [{ kind: 'ConfigMap', namespace: spec.mirror, name: `${name}-mirror` }] : []),
  ];
  return refs.map(describe);
}

/** The first of the versions up to this one that agree in `part`. */
function firstWithSame(entry: Entry, part: (object: LiveObject) => unknown) {
  let first = entry;
  while (first.previous && sameJson(part(first.previous.object), part(entry.object))) first = first.previous;
  return first;
}

/** @param count How many of the entries to judge. */
export function wrongWrites({ entries }: History, { deleters, creates }: Audit, count = Infinity): string[] {
  const named = (kind: string, child: LiveObject) =>
    entries.filter(({ object }) => object.kind === kind && object.metadata.name === tenantOf(child));

  /** Each state of the child's tenant between two versions. Undefined is "absent". */
  const statesDuring = (child: LiveObject, from: number, to: number) => {
    const timeline = named('Tenant', child).filter((entry) => entry.at <= to);
    const first = timeline.findLastIndex((entry) => entry.at <= from);
    return timeline.slice(Math.max(first, 0)).map((entry) => (entry.type === 'DELETED' ? undefined : entry.object));
  };

  const deletionHasCause = ({ object, at, previous }: Entry) => {
    const deleter = deleters.get(object.metadata.uid);
    // A password outlives its tenant.
    if (object.kind === 'Secret') return deleter === 'user';
    // A restored child must wait for its parent.
    const isUnwanted = (tenant?: LiveObject) =>
      tenant ? !wantedBy(tenant).includes(label(object)) : !isUnclaimed(object);
    if (deleter === 'user' || statesDuring(object, previous?.at ?? 0, at).some(isUnwanted)) return true;
    // The collector may act on an owner that the child had before a new tenant of the same name took it over, or on
    // the stale owner with which it was restored.
    const owners = entries
      .filter((one) => one.object.metadata.uid === object.metadata.uid)
      .map((one) => ownerOf(one.object));
    const ended = named('Tenant', object).filter(
      (one) => one.at <= at && (one.type === 'DELETED' || one.object.metadata.deletionTimestamp),
    );
    return !deleter && ended.some((one) => owners.includes(one.object.metadata.uid));
  };

  /**
   * Whether there has been more than one Secret since the edit that the workload shows. One that was restored counts
   * though its password is the same, since the digest in the template is salted with its uid.
   */
  const hasNewSecret = ({ object, at }: Entry) => {
    const edit = named('Tenant', object).find((one) => one.object.spec.release === releaseOf(object));
    const secrets = named('Secret', object).filter((one) => one.at < at);
    const first = secrets.findLastIndex((one) => one.at < (edit?.at ?? 0));
    return new Set(secrets.slice(Math.max(first, 0)).map((one) => one.object.metadata.uid)).size > 1;
  };

  /** Whether a release wrote over another's page or pods, though it has not been installed since that one wrote. */
  const undoesRelease = ({ object, previous, at }: Entry) => {
    const by = authorOf(object);
    if (by === authorOf(previous.object)) return false;
    const since = firstWithSame(previous, authorOf);
    const installs = entries.filter((one) => one.object.kind === 'ServiceAccount' && one.at < at);
    const first = installs.findLastIndex((one) => one.at < since.at);
    return !installs.slice(Math.max(first, 0)).some((one) => installedBy(one.object) === by);
  };

  const faultOf = (entry: Entry): string | false => {
    const { type, object, previous, at } = entry;
    if (type === 'DELETED') return !deletionHasCause(entry) && 'was deleted without cause';
    if (!previous) return false;
    if (undoesRelease(entry)) return `was taken back by release ${authorOf(object)}, which was not installed,`;
    if (object.kind === 'Secret') return !sameJson(object.data, previous.object.data) && 'had its password replaced';
    const [before, after] = [releaseOf(previous.object), releaseOf(object)];
    if (before !== after) {
      // The spec that wrote it must be no older than what it overwrote. A new status overwrites nothing.
      const written = firstWithSame(previous, ({ data, spec }) => data ?? spec);
      const wasWanted = statesDuring(object, written.at, at).some((tenant) => tenant?.spec.release === after);
      return !wasWanted && `went from release ${before} to the stale release ${after}`;
    }
    const hasRolled = object.kind === 'Deployment' && !sameJson(object.spec.template, previous.object.spec.template);
    // Whether a release may restart it yet is for `wrongWaves` to say.
    return (
      hasRolled && authorOf(object) === authorOf(previous.object) && !hasNewSecret(entry) && 'was rolled without cause'
    );
  };

  /**
   * No precondition ties a create to its parent, which may go while the request is on its way. But the parent must have
   * wanted the child at some time after that process found it missing.
   */
  const wasUnwanted = ({ object, lookedAt, sentAt }: Create) => {
    // A sweep looks too, so the last look may be no part of this reconcile.
    const went = entries.findLast(
      (one) => one.type === 'DELETED' && one.at <= sentAt && label(one.object) === label(object),
    );
    return !statesDuring(object, Math.min(lookedAt, went?.at ?? 0), Infinity).some(
      (tenant) =>
        tenant &&
        wantedBy(tenant).includes(label(object)) &&
        (object.kind === 'Secret' || tenant.spec.release === releaseOf(object)),
    );
  };

  const judged = entries.slice(0, Math.max(count, 0));
  const created = creates.filter(
    ({ object, request, sentAt }) => isChild(object) && request.code === 201 && sentAt <= (judged.at(-1)?.at ?? 0),
  );
  return [
    ...judged.flatMap((entry) => {
      const fault = isChild(entry.object)
        ? faultOf(entry)
        : (losesBeat(entry) && "lost another's status") || (showsSkew(entry) && "was dated by a process's own clock");
      return fault ? `${label(entry.object)} ${fault} at version ${entry.at}` : [];
    }),
    ...created
      .filter(wasUnwanted)
      .map(
        ({ object, sentAt }) =>
          `${label(object)} was created for a tenant that had gone or moved on, after version ${sentAt}`,
      ),
  ];
}

// Far more than a write can take, and far less than the clocks are off by.
const TOLERANCE_MS = 600_000;

const timesIn = (object?: LiveObject): string[] => [
  ...(object?.status?.conditions ?? []).flatMap(({ lastTransitionTime }) => lastTransitionTime ?? []),
  // The soak itself expires a Lease by dating it 1970.
  ...(Date.parse(object?.spec?.renewTime) > 0 ? [object.spec.renewTime] : []),
];

const showsSkew = ({ object, previous, time }: Entry) =>
  timesIn(object).some(
    (text) => !timesIn(previous?.object).includes(text) && Math.abs(Date.parse(text) - time) > TOLERANCE_MS,
  );

const losesBeat = ({ object, previous }: Entry) => (object.status?.beat ?? 0) < (previous?.object.status?.beat ?? 0);

export function wrongState(history: History, accounts: Map<string, number>): string[] {
  const problems: string[] = [];
  const rest = new Map(
    history
      .live()
      .flatMap((object) => (isChild(object) || object.kind === 'Lease' ? [[label(object), object] as const] : [])),
  );
  const tenants = history.live('Tenant');
  const installed = installedBy(history.live('ServiceAccount')[0]);
  for (const tenant of tenants) {
    const { metadata, spec, status } = tenant;
    const synced = conditionOf(tenant, 'Synced');
    if (metadata.deletionTimestamp) problems.push(`${label(tenant)} is stuck on ${metadata.finalizers}`);
    else if (synced?.status !== 'True' || status.observedGeneration !== metadata.generation)
      problems.push(`${label(tenant)} is not Synced at its generation: ${synced?.message}`);
    else if (accounts.get(metadata.uid) !== spec.release || status.account !== metadata.uid)
      problems.push(`${label(tenant)} has an account at release ${accounts.get(metadata.uid)}, not ${spec.release}`);
    for (const name of wantedBy(tenant)) {
      const child = rest.get(name);
      rest.delete(name);
      if (!child) problems.push(`${name} is missing`);
      else if (!isAsDesired(child, tenant)) problems.push(`${name} is not as its tenant wants it`);
      else if (child.kind !== 'Secret' && authorOf(child) !== (child.data ? installed : commandFor(installed)))
        problems.push(`${name} is of release ${authorOf(child)}, not the installed one`);
    }
  }
  // Known limits: nobody closes the account of a tenant that vanished, nor removes a backup's child that has no tenant.
  const lost = history.entries.map(({ object }) => object).filter(({ metadata }) => metadata.annotations?.[LOST]);
  const closed = [...accounts.keys()].filter(
    (uid) => ![...tenants, ...lost].some(({ metadata }) => metadata.uid === uid),
  );
  const isLeftOnPurpose = (child: LiveObject) =>
    (child.kind === 'Secret' || isUnclaimed(child)) &&
    !tenants.some(({ metadata }) => metadata.name === tenantOf(child));
  const left = [...rest.values()].filter((child) => !isLeftOnPurpose(child)).map(label);
  return [...problems, ...[...left, ...closed.map((uid) => `Account ${uid}`)].map((name) => `${name} is an orphan`)];
}

function isAsDesired(child: LiveObject, tenant: LiveObject) {
  const { kind, metadata, data } = child;
  const isCollected = kind !== 'Secret' && metadata.namespace === tenant.metadata.namespace;
  const owner = isCollected ? tenant.metadata.uid : undefined;
  if (ownerOf(child) !== owner || metadata.deletionTimestamp) return false;
  if (kind === 'Secret') return !!data.password;
  return releaseOf(child) === tenant.spec.release && (kind === 'Deployment' || data.text === metadata.name);
}
