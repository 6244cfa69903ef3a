// The pods of one Keycloak, and what stands around them.
import { defineFunction } from 'stillpoint';
import { areInherited, keepAccounts } from './accounts.ts';
import { anyHostWarning } from './hostname.ts';
import { adminSecretName, labelsOf, operatorSecretName, recordName, WATCHED } from './names.ts';
import { discoveryService, ingress, networkPolicy, service, urlOf } from './network.ts';
import { envOf, optionsOf } from './options.ts';
import { keptBy, recordOf } from './record.ts';
import { readInputs } from './secrets.ts';
import { resource } from './spec.ts';
import { mustStopFirst } from './upgrade.ts';
import { disruptionBudget, podSpec, statefulSet } from './workload.ts';

export const server = defineFunction({
  name: 'keycloak',
  resource,
  owns: [
    { apiVersion: 'apps/v1', kind: 'StatefulSet' },
    { apiVersion: 'v1', kind: 'Service' },
    { apiVersion: 'v1', kind: 'Secret' },
    { apiVersion: 'v1', kind: 'ConfigMap' },
    { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget' },
    { apiVersion: 'networking.k8s.io/v1', kind: 'Ingress' },
    { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy' },
  ],
  reads: [
    { apiVersion: 'v1', kind: 'Secret', watch: WATCHED },
    { apiVersion: 'v1', kind: 'ConfigMap', watch: WATCHED },
  ],
  // A restart takes a lone pod's logins down, so a person picks the moment. One pod may take twenty minutes to start.
  settings: { rollout: { paused: true, deadline: '30m' } },
  async reconcile({ parent, get, once, wouldRestart }) {
    const [set, record, admin, operator, inputs] = await Promise.all([
      get('StatefulSet', parent.metadata.name),
      get('ConfigMap', recordName(parent)),
      get('Secret', adminSecretName(parent)),
      get('Secret', operatorSecretName(parent)),
      readInputs(parent, get),
    ]);
    const status = {
      url: urlOf(parent),
      adminSecret: adminSecretName(parent),
      image: parent.status?.image,
      instances: set?.status?.replicas ?? 0,
      readyInstances: set?.status?.readyReplicas ?? 0,
      selector: Object.entries(labelsOf(parent))
        .map((label) => label.join('='))
        .join(','),
    };
    // The arrival of one that lacks the label wakes nothing.
    if (inputs.missing.length > 0) return { status, message: inputs.missing.join('; '), requeueAfter: '15s' };

    const accounts = { admin, operator };
    const kept = keptBy(parent, { set, record, hasPredecessor: areInherited(parent, accounts) });
    await keepAccounts(parent, accounts, once);

    const pod = podSpec(parent, kept.image, envOf(optionsOf(parent, kept.keepsAnyHost), inputs.text));
    const isStopping = mustStopFirst(set, pod, await wouldRestart(statefulSet(parent, pod)));
    return {
      children: [
        recordOf(parent, kept),
        statefulSet(parent, pod, { isStopping }),
        service(parent),
        discoveryService(parent),
        disruptionBudget(parent),
        ingress(parent),
        networkPolicy(parent),
      ],
      status: { ...status, image: kept.image },
      conditions: kept.keepsAnyHost ? [anyHostWarning(parent)] : [],
      ready: isStopping ? false : undefined,
      message: isStopping ? 'Waiting for the old pods to stop' : undefined,
    };
  },
});
