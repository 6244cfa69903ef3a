// Installs the dependencies if they are missing or out of date, so that a fresh clone needs only one command.
import { execSync } from 'node:child_process';
import { existsSync, statSync, utimesSync } from 'node:fs';

const npm = {
  lockfile: 'package-lock.json',
  record: 'node_modules/.package-lock.json',
  install: 'npm install --include=dev',
};
const pnpm = { lockfile: 'pnpm-lock.yaml', record: 'node_modules/.modules.yaml', install: 'pnpm install --prod=false' };

// Neither can work on the other's tree, so what is there counts before who is asking.
const { lockfile, record, install } =
  [pnpm, npm].find((manager) => existsSync(manager.record)) ??
  [pnpm, npm].find((manager) => existsSync(manager.lockfile)) ??
  (process.env.npm_config_user_agent?.startsWith('pnpm/') ? pnpm : npm);

const [installed, ...wanted] = [record, 'package.json', lockfile].map(
  (file) => statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0,
);

if (installed < Math.max(...wanted)) {
  execSync(install, { stdio: 'inherit' });
  // An install that changes nothing leaves its record as it was.
  utimesSync(record, new Date(), new Date());
}
