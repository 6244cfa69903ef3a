// The pods of one Keycloak, and what stands around them.
import { defineFunction } from 'stillpoint';
import { adminSecretName, labelsOf, operatorSecretName, WATCHED } from './names.ts';
import { discoveryService, ingress, networkPolicy, service, urlOf } from './network.ts';
import { envOf, optionsOf } from './options.ts';
import { chooseTemplate } from './revision.ts';
import { randomSecret, readInputs } from './secrets.ts';
import { resource } from './spec.ts';
import { imageFor, mustStopFirst } from './upgrade.ts';
import { disruptionBudget, podTemplate, statefulSet } from './workload.ts';

export const server = defineFunction({
  name: 'keycloak',
  resource,
  owns: [
    { apiVersion: 'apps/v1', kind: 'StatefulSet' },
    { apiVersion: 'v1', kind: 'Service' },
    { apiVersion: 'v1', kind: 'Secret' },
    { apiVersion: 'policy/v1', kind: 'PodDisruptionBudget' },
    { apiVersion: 'networking.k8s.io/v1', kind: 'Ingress' },
    { apiVersion: 'networking.k8s.io/v1', kind: 'NetworkPolicy' },
  ],
  reads: [
    { apiVersion: 'v1', kind: 'Secret', watch: WATCHED },
    { apiVersion: 'v1', kind: 'ConfigMap', watch: WATCHED },
  ],
  async reconcile({ parent, get, once }) {
    const [set, inputs] = await Promise.all([get('StatefulSet', parent.metadata.name), readInputs(parent, get)]);
    // The accounts are in the database, which outlives this resource, so their Secrets do too.
    const kept = { retain: true, labels: labelsOf(parent) };
    // The first administrator is meant to be removed, and its Secret may go with it.
    await once(adminSecretName(parent), () => ({ username: 'temp-admin', password: randomSecret() }), {
      ...kept,
      ifLost: 'regenerate',
    });
    await once(
      operatorSecretName(parent),
      () => ({ 'client-id': 'stillpoint-operator', 'client-secret': randomSecret() }),
      kept,
    );

    const image = imageFor(parent, set);
    const status = {
      url: urlOf(parent),
      adminSecret: adminSecretName(parent),
      image,
      instances: set?.status?.replicas ?? 0,
      readyInstances: set?.status?.readyReplicas ?? 0,
      selector: Object.entries(labelsOf(parent))
        .map((label) => label.join('='))
        .join(','),
    };
    // The arrival of one that lacks the label wakes nothing.
    if (inputs.missing.length > 0) return { status, message: inputs.missing.join('; '), requeueAfter: '15s' };

    const chosen = chooseTemplate(parent, set, (revision) =>
      podTemplate(parent, image, envOf(optionsOf(parent, revision), inputs.text)),
    );
    const isStopping = mustStopFirst(chosen, set);
    return {
      children: [
        statefulSet(parent, chosen, isStopping ? 0 : parent.spec.instances),
        service(parent),
        discoveryService(parent),
        disruptionBudget(parent),
        ingress(parent),
        networkPolicy(parent),
      ],
      status,
      ready: isStopping ? false : undefined,
      message: isStopping ? 'Waiting for the old pods to stop' : undefined,
    };
  },
});
