// The pods of one Keycloak, and what stands around them.
import { defineFunction, type PodSpec } from 'stillpoint';
import { areInherited, keepAccounts } from './accounts.ts';
import { checkHostname } from './hostname.ts';
import { imageFor, imageRecord } from './image.ts';
import { adminSecretName, labelsOf, operatorSecretName, recordName, WATCHED } from './names.ts';
import { discoveryService, ingress, networkPolicy, service, urlOf } from './network.ts';
import { envOf, optionsIn, optionsOf } from './options.ts';
import { chooseTemplate } from './revision.ts';
import { readInputs } from './secrets.ts';
import { resource } from './spec.ts';
import { mustStopFirst } from './upgrade.ts';
import { disruptionBudget, podTemplate, serverIn, statefulSet } from './workload.ts';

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
  async reconcile({ parent, get, once }) {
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
    const image = imageFor(parent, { set, record, hasPredecessor: areInherited(parent, accounts) });
    await keepAccounts(parent, accounts, once);

    const chosen = chooseTemplate(parent, set, (revision) =>
      podTemplate(parent, image, envOf(optionsOf(parent, revision), inputs.text)),
    );
    const optionsOn = (pod: PodSpec | undefined) => optionsIn(serverIn(pod)?.env);
    const conditions = checkHostname(
      parent,
      set && optionsOn(set.spec?.template.spec),
      optionsOn(chosen.template.spec),
    );
    const isStopping = mustStopFirst(chosen, set);
    return {
      children: [
        imageRecord(parent, image),
        statefulSet(parent, chosen, isStopping ? 0 : parent.spec.instances),
        service(parent),
        discoveryService(parent),
        disruptionBudget(parent),
        ingress(parent),
        networkPolicy(parent),
      ],
      status: { ...status, image },
      conditions,
      ready: isStopping ? false : undefined,
      message: isStopping ? 'Waiting for the old pods to stop' : undefined,
    };
  },
});
