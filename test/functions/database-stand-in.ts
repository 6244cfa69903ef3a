// The members of a Database, all on one port of loopback. They follow functions/database/members.ts.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';

export async function startMembers(names: string[]) {
  const members = Object.fromEntries(names.map((name) => [name, { name, term: 0, log: [], isUp: false }]));
  const all = Object.values(members);
  const confirmed = [];
  const violations = [];
  const reachable = () => all.filter(({ isUp, isCutOff }) => isUp && !isCutOff);
  const leads = ({ name, primary, isUp }) => isUp && primary === name;
  const hasMajority = (some) => some.length * 2 > all.length;
  const canConfirm = (member) => leads(member) && hasMajority(all.filter(({ term }) => term <= member.term));

  const verbs = {
    state: () => true,
    fence: (member, { term }) => term > member.term && Object.assign(member, { term, primary: undefined }),
    lead(member, { term }) {
      if (term !== member.term) return false;
      member.primary = member.name;
      if (all.filter(canConfirm).length > 1) violations.push(`${member.name} is a second primary`);
      if (reachable().some(({ log }) => log.length > member.log.length)) violations.push(`${member.name} is behind`);
      return true;
    },
    follow: (member, { term, primary }) =>
      term >= member.term && Object.assign(member, { term, primary, log: [...members[primary].log] }),
  };
  const server = createServer(async (request, response) => {
    const [, name, verb] = request.url.split('/');
    const [member, body] = [members[name], await json(request)];
    if (!reachable().includes(member)) return response.destroy();
    if (request.headers.authorization !== `Bearer ${member.password}`) return response.writeHead(401).end();
    if (!verbs[verb](member, body)) return response.writeHead(409).end();
    const { term, primary, log } = member;
    const last = { term: log.at(-1)?.term ?? 0, index: log.length };
    response.end(JSON.stringify({ term, primary, last, isInStep: !!primary }));
  }).listen(0, '127.0.0.1');
  await once(server, 'listening');

  return {
    port: server.address().port,
    members,
    confirmed,
    violations,
    boot: (name, password) => Object.assign(members[name], { password, primary: undefined, isUp: true }),
    /** Whether the member confirmed it. */
    write(name, value) {
      const { term, isCutOff } = members[name];
      if (!leads(members[name])) return false;
      const copies = isCutOff ? [members[name]] : reachable().filter((one) => one.term === term && one.primary);
      for (const { log } of copies) log.push({ term, value });
      if (hasMajority(copies)) confirmed.push(value);
      return hasMajority(copies);
    },
    stop: () => server.close().closeAllConnections(),
  };
}
