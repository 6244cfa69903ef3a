import { AuthenticationV1Api } from '@kubernetes/client-node';
import { defineFunction } from 'stillpoint';
import * as z from 'zod';

/** Runs a script in a Deployment. Its effect asks the API server who is calling, with the official client. */
export default defineFunction({
  name: 'worker',
  resource: {
    group: 'story.stillpoint.dev',
    version: 'v1',
    kind: 'Worker',
    spec: z.object({ image: z.string(), script: z.string(), cpu: z.string().default('1m') }),
    status: z.object({ caller: z.string() }),
  },
  owns: [{ apiVersion: 'apps/v1', kind: 'Deployment' }],
  async effect({ kubeConfig }) {
    const review = await (await kubeConfig()).makeApiClient(AuthenticationV1Api).createSelfSubjectReview({ body: {} });
    return { status: { caller: review.status.userInfo.username } };
  },
  reconcile({ parent: { metadata, spec } }) {
    const labels = { worker: metadata.name };
    const resources = { requests: { cpu: spec.cpu } };
    const containers = [{ name: 'main', image: spec.image, args: ['-e', spec.script], resources }];
    const template = { metadata: { labels }, spec: { containers, terminationGracePeriodSeconds: 1 } };
    return {
      children: [
        {
          apiVersion: 'apps/v1',
          kind: 'Deployment',
          metadata: { name: metadata.name },
          spec: { selector: { matchLabels: labels }, template },
        },
      ],
    };
  },
});
