import { appendFile, chown, mkdir, realpath, writeFile } from 'node:fs/promises';
import path from 'node:path';
import { findProgram, run } from '../../shared/local/cluster/programs.ts';
import { until } from '../support/until.ts';
import { startProcess } from './support.ts';

const NOBODY = 65534;

/** Starts a PostgreSQL that asks for this password. */
export async function startPostgres(
  folder: string,
  address: string,
  user: string,
  password: string,
  programs?: string,
) {
  // PostgreSQL refuses to run as root.
  const account = process.getuid?.() === 0 ? { uid: NOBODY, gid: NOBODY } : undefined;
  await mkdir(folder);
  if (account) await chown(folder, NOBODY, NOBODY);
  const bin = programs ?? (await postgresPrograms(folder));
  const options = { cwd: folder, ...account };
  await writeFile(path.join(folder, 'password'), password);
  const init = ['--pgdata=data', `--username=${user}`, '--pwfile=password', '--auth=scram-sha-256', '--no-sync'];
  await run(path.join(bin, 'initdb'), [...init, '--encoding=UTF8', '--locale=C'], options);
  await appendFile(path.join(folder, 'data/pg_hba.conf'), 'host all all all scram-sha-256\n');
  const server = startProcess([path.join(bin, 'postgres'), '-D', 'data', '-h', address, '-k', '', '-F'], {}, options);
  await until(() => !server.isRunning || server.output.includes('ready to accept connections'));
  if (!server.isRunning) throw new Error(server.output);
  /** Returns a line for each row. */
  async function query(text: string) {
    const env = { PGHOST: address, PGUSER: user, PGPASSWORD: password, PGDATABASE: 'postgres' };
    const { stdout } = await run(path.join(bin, 'psql'), ['--tuples-only', '--no-align', '--command', text], { env });
    return stdout.trim().split('\n');
  }
  return { address, query, stop: () => server.stop('SIGINT') };
}

/** The one on PATH, or else conda-forge's, beside the data, where an account other than root can reach it. */
export async function postgresPrograms(folder: string) {
  const installed = findProgram('postgres', process.env.PATH);
  if (installed) return path.dirname(await realpath(installed));
  const prefix = path.join(folder, 'programs');
  const create = ['create', '--yes', '--quiet', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge'];
  await run(process.env.MAMBA_EXE ?? 'micromamba', [...create, 'postgresql']);
  return path.join(prefix, 'bin');
}
