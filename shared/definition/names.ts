// Names that are stored in users' clusters or travel between releases. None of them may ever change.

/** On every child: the name of the function that made it. Sources and the sweep select by it. */
export const FUNCTION_LABEL = 'stillpoint.dev/function';
/** On every child: a digest of its parent's namespace and name, which may be too long for a label themselves. */
export const PARENT_LABEL = 'stillpoint.dev/parent-id';
/** On a child: a digest of its own kind, namespace and name, which a copy under another name does not fit. */
export const CHILD_LABEL = 'stillpoint.dev/child-id';
/** On a child that has no owner reference: its parent, as `namespace/name`. */
export const PARENT_ANNOTATION = 'stillpoint.dev/parent';
/** On a child that is never pruned: `retained`, or `generated` for a value made by `once`. */
export const KEEP_ANNOTATION = 'stillpoint.dev/keep';
/** Set by a user on an existing object, to the `namespace/name` of the parent that may adopt it. */
export const ADOPT_ANNOTATION = 'stillpoint.dev/adopt';
/** Set by a user on a parent, to `true`. */
export const PAUSED_ANNOTATION = 'stillpoint.dev/paused';
/** Set by a user on a parent, to the value that a `SecretLost` message gives. It holds for that one loss. */
export const REGENERATE_ANNOTATION = 'stillpoint.dev/regenerate';
/** Set by a user on a parent. Each new value runs the effect once more. */
export const RERUN_ANNOTATION = 'stillpoint.dev/rerun';
/** Set by a user on a parent, to `hold` or `now`. */
export const ROLLOUT_ANNOTATION = 'stillpoint.dev/rollout';
/** Set by a user on a parent: the days and hours in which it may take a new release. */
export const WINDOW_ANNOTATION = 'stillpoint.dev/window';
/** On a pod template: a digest of the ConfigMaps and Secrets that it mounts. */
export const MOUNTS_ANNOTATION = 'stillpoint.dev/mounts';
/** On a function's ServiceAccount: what is installed, as the kind of its workload or as a `STILLPOINT_RELEASE`. */
export const RELEASE_ANNOTATION = 'stillpoint.dev/release';

/** On a function's own pods, and on all else that Knative makes for them. Their changes wake no function. */
export const SERVERLESS_LABEL = 'stillpoint.dev/serverless';

export const fieldManagerOf = (functionName: string): string => `stillpoint-${functionName}`;
export const finalizerOf = (functionName: string): string => `stillpoint.dev/${functionName}`;
/** Holds the bookkeeping of a parent of someone else's kind, whose status is not ours. */
export const ledgerAnnotationOf = (functionName: string): string => `ledger.stillpoint.dev/${functionName}`;
/** On a parent of the function's own kind: the part of its ledger that must outlast a restore. */
export const historyAnnotationOf = (functionName: string): string => `history.stillpoint.dev/${functionName}`;
/** On a parent. A rollout changes it to wake the parent, and nothing reads it. */
export const rolloutAnnotationOf = (functionName: string): string => `rollout.stillpoint.dev/${functionName}`;
/** The ConfigMap beside the function that holds the state of its rollout. */
export const rolloutStateOf = (functionName: string): string => `${functionName}-rollout`;
/** On a parent that is seen in one version: what only the version `version` can express. */
export const unconvertedAnnotationOf = (version: string): string => `unconverted.stillpoint.dev/${version}`;
/** Of the Deployment that serves an operator's webhooks, and of its Service, ServiceAccount and Secret. */
export const webhooksNameOf = (operatorName: string): string => `${operatorName}-webhooks`;

export const EVENT_TYPE_PREFIX = 'dev.stillpoint.';
/** The CloudEvent extension that names the function for which a re-enqueued event is meant. */
export const FUNCTION_EXTENSION = 'stillpointfunction';

/** How Knative begins the name of an ApiServerSource's Deployment. */
export const ADAPTER_PREFIX = 'apiserversource-';

export const sweepSourceOf = (functionName: string): string => `${functionName}-sweep`;
/** The PingSource whose schedule the function sets to its earliest long wait. */
export const alarmSourceOf = (functionName: string): string => `${functionName}-alarm`;
export const ALARM_DATA = '{"alarm":true}';
/** 30 February: a valid schedule that never fires. */
export const ALARM_OFF = '0 0 30 2 *';
/** What Knative gives an alarm whose manifest leaves the schedule to the function. Its first ring starts a sweep. */
export const ALARM_NEW = '* * * * *';
/** Set by `deploy`. That the function replaces it shows that events arrive. */
export const ALARM_TEST = '*/2 * * * * *';
