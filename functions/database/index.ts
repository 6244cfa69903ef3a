// A replicated database on Pods and claims of its own, with election, failover and one-by-one restarts.
//
// No real database has been run under it. Its members speak a small HTTP protocol that was made up for this example: they tell
// their state, and are told to fence, lead or follow. members.ts defines it, and the tests stand in for the members.

import { randomUUID } from 'node:crypto';
import { type Context, defineFunction } from 'stillpoint';
import { claimFor, hasEnded, isReady, membersOf, podFor, secretOf, servicesFor } from './children.ts';
import { declaration } from './declaration.ts';
import { elect, follow, isWell, mustHandOver, nextToRestart, primaryOf } from './election.ts';
import { connect, type Member } from './members.ts';

const login = ({ parent, once }: Context<typeof declaration>) =>
  once(secretOf(parent), () => ({ password: randomUUID() }));

export default defineFunction({
  name: 'database',
  ...declaration,

  // Runs whenever a Pod changes. It asks the members and remembers nothing, so it can be cut off at any line.
  async effect(context) {
    const { parent, live, wouldRestart, signal, emit } = context;
    const { password } = await login(context);
    const pods = await live('Pod');
    const found = await Promise.all(
      membersOf(parent).map(async (name): Promise<Member> => {
        const pod = pods.find(({ metadata }) => metadata.name === name);
        const ask = connect({ name, ip: pod?.status?.podIP, port: parent.spec.port, password, signal });
        const isOutdated = await wouldRestart(podFor(parent, name));
        return { name, uid: pod?.metadata.uid, isReady: isReady(pod), isOutdated, ask, state: await ask('state') };
      }),
    );

    const isRunning = pods.some((pod) => pod.status?.podIP);
    const before = await follow(found);
    const needsElection = isRunning && (!primaryOf(before) || mustHandOver(before));
    const { members, failed } = needsElection ? await elect(before) : { members: before };

    // While nobody can be elected, clients stay with the last primary: the fault may be in our own network.
    const primary = primaryOf(members)?.name ?? parent.status?.primary;
    if (primary !== parent.status?.primary) await emit({ reason: 'Promoted', message: `${primary} is the primary.` });
    const waitingFor = members.filter((member) => !isWell(member, members)).map(({ name }) => name);
    const isAtRest = waitingFor.length === 0 && !members.some(({ isOutdated }) => isOutdated);
    return {
      status: { primary, waitingFor, mayRestart: nextToRestart(members)?.uid },
      // A throw would hold back the new spec, and with it the Pod that an election may be waiting for.
      failed,
      requeueAfter: isRunning && !isAtRest ? '5s' : '1m',
    };
  },

  async reconcile(context) {
    const { parent, live, wouldRestart } = context;
    const { primary, waitingFor = [], mayRestart } = parent.status ?? {};
    await login(context);
    const pods = await live('Pod');
    const names = membersOf(parent);
    const wanted = names.flatMap((name) => {
      const pod = pods.find(({ metadata }) => metadata.name === name);
      // Nothing starts an evicted Pod again. Left out, it is pruned, and the next reconcile makes another.
      if (hasEnded(pod)) return [];
      return [podFor(parent, name, { hold: !pod || pod.metadata.uid !== mayRestart })];
    });
    const children = [...names.map((name) => claimFor(parent, name)), ...wanted, ...servicesFor(parent, primary)];

    if (waitingFor.length > 0) return { children, ready: false, message: `Waiting for ${waitingFor.join(', ')}.` };
    const isUpdating = (await Promise.all(wanted.map(wouldRestart))).includes(true);
    return isUpdating ? { children, ready: false, message: 'Restarting the members one by one.' } : { children };
  },
});
