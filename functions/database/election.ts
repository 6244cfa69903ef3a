import type { Member, State } from './members.ts';

type Voter = Member & { state: State };

const answers = (member: Member): member is Voter => member.state !== undefined;

const latestTerm = (members: Member[]): number => Math.max(0, ...members.map(({ state }) => state?.term ?? 0));

const hasMajority = (members: Member[]): boolean => members.filter(answers).length * 2 > members.length;

/** One that leads may have been deposed without hearing of it. Only a majority is sure to know of the later term. */
export const primaryOf = (members: Member[]): Member | undefined =>
  members.find(
    ({ name, state }) => state?.primary === name && state.term === latestTerm(members) && hasMajority(members),
  );

export const isWell = ({ isReady, state }: Member, members: Member[]): boolean =>
  isReady && !!state?.isInStep && state.term === primaryOf(members)?.state?.term;

const areAllWell = (members: Member[]): boolean => members.every((member) => isWell(member, members));

/** The primary is updated last, and not while it leads. */
export const mustHandOver = (members: Member[]): boolean =>
  areAllWell(members) && members.every((member) => member.isOutdated === (member === primaryOf(members)));

/** One that is down costs nothing to restart, which is the way back from a bad image. Any other needs all to be well. */
export function nextToRestart(members: Member[]): Member | undefined {
  const outdated = members.filter((member) => member.isOutdated && member !== primaryOf(members));
  return areAllWell(members) ? outdated[0] : outdated.find((member) => !member.isReady && !answers(member));
}

function objectionTo(members: Member[]): string | undefined {
  const silent = members.filter((member) => !answers(member));
  const ready = silent.find(({ isReady }) => isReady);
  if (ready) return `No primary is elected: ${ready.name} is ready but does not answer, and it may be ahead.`;
  if (hasMajority(members)) return undefined;
  return `No primary is elected: there is no majority without ${silent.map(({ name }) => name).join(', ')}.`;
}

const byMerit = (a: Voter, b: Voter): number =>
  b.state.last.term - a.state.last.term ||
  b.state.last.index - a.state.last.index ||
  Number(b.isReady) - Number(a.isReady) ||
  Number(a.isOutdated) - Number(b.isOutdated);

/** A failover and a switchover are the same: fence the members, so that their logs stand still, and promote the longest. */
export async function elect(members: Member[]): Promise<{ members: Member[]; failed?: string }> {
  const hopeless = objectionTo(members);
  if (hopeless) return { members, failed: hopeless };

  const term = latestTerm(members) + 1;
  const fence = async (member: Member): Promise<Member> => ({
    ...member,
    state: member.state && (await member.ask('fence', { term })),
  });
  const primary = primaryOf(members);
  const deposed = primary && (await fence(primary));
  const fenced = await Promise.all(members.map((member) => (deposed && member === primary ? deposed : fence(member))));
  const failed = objectionTo(fenced);
  const [winner] = fenced.filter(answers).sort(byMerit);
  if (failed || !winner) return { members: fenced, failed };

  const state = await winner.ask('lead', { term });
  return {
    members: await follow(fenced.map((member) => (member === winner ? { ...winner, state } : member))),
    failed: state ? undefined : `${winner.name} was elected, but did not answer.`,
  };
}

/** Tells each member that answers, and does not know it yet, who the primary is. */
export async function follow(members: Member[]): Promise<Member[]> {
  const leader = primaryOf(members)?.state;
  if (!leader) return members;
  const { term, primary } = leader;
  const isLost = ({ state }: Member): boolean => !!state && (state.term !== term || state.primary !== primary);
  return Promise.all(
    members.map(async (member) =>
      isLost(member) ? { ...member, state: await member.ask('follow', { term, primary }) } : member,
    ),
  );
}
