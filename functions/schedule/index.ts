// Runs a Job on a schedule, as a CronJob does, with admission and two versions.
import { Cron } from 'croner';
import { type Child, defineFunction, type Live, PermanentError } from 'stillpoint';
import { jobTemplate } from 'stillpoint/schemas';
import * as z from 'zod';

const cron = z
  .string()
  .refine(
    (text) => text.trim().split(/\s+/).length === 5 && works(() => new Cron(text)),
    'Give five fields, such as "0 3 * * *"',
  );

const spec = z.object({
  schedule: cron,
  timeZone: z
    .string()
    .refine((timeZone) => works(() => new Intl.DateTimeFormat('en', { timeZone })), 'Give a zone such as Europe/Oslo')
    .optional(),
  suspend: z.boolean().default(false),
  deadlineSeconds: z.int().min(60).default(3600).describe('A run that could not start within this time is skipped.'),
  history: z.int().min(1).max(100).default(3).describe('How many Jobs are kept.'),
  jobTemplate,
});

const firstSpec = z.object({ cron, paused: z.boolean().default(false), jobTemplate });

function works(attempt: () => unknown): boolean {
  try {
    return !!attempt();
  } catch {
    return false;
  }
}

const isActive = ({ status }: Live<'Job'>): boolean =>
  !status?.conditions?.some(({ type, status }) => status === 'True' && (type === 'Complete' || type === 'Failed'));

/** A Job is named after the minute of its run. */
const timeOf = ({ metadata }: Live<'Job'>): number => Number(metadata.name.split('-').at(-1)) * 60_000;

export default defineFunction({
  name: 'schedule',
  resource: {
    group: 'schedule.stillpoint.dev',
    version: 'v1',
    kind: 'ScheduledJob',
    spec,
    status: z.object({ active: z.int(), lastRun: z.string().optional(), nextRun: z.string().optional() }),
    // A Job's name has 63 characters, and ends in the minute of its run.
    nameSchema: z.string().max(52),
    columns: [{ name: 'Next', jsonPath: '.status.nextRun' }],
    versions: {
      v1alpha1: {
        spec: firstSpec,
        up: ({ cron, paused, jobTemplate }) => ({ schedule: cron, suspend: paused, jobTemplate }),
        down: ({ schedule, suspend, jobTemplate }) => ({ cron: schedule, paused: suspend, jobTemplate }),
      },
    },
  },
  owns: [{ apiVersion: 'batch/v1', kind: 'Job' }],

  admit({ parent: { spec } }) {
    const timeZone = spec.timeZone ?? 'UTC';
    if (!new Cron(spec.schedule, { timezone: timeZone }).nextRun())
      throw new PermanentError('spec.schedule never comes.');
    return { spec: { ...spec, timeZone } };
  },

  async reconcile({ parent: { metadata, spec, status }, live, now }) {
    const schedule = new Cron(spec.schedule, { timezone: spec.timeZone ?? 'UTC' });
    const jobs = await live('Job');
    const active = jobs.filter(isActive).length;
    const [last] = schedule.previousRuns(1, new Date(now.getTime() + 1));
    const earliest = Math.max(Date.parse(metadata.creationTimestamp), now.getTime() - spec.deadlineSeconds * 1000);
    // Kept in status, so that deleting a Job to stop it does not start it again.
    const started = Math.max(0, ...[Date.parse(status?.lastRun ?? ''), ...jobs.map(timeOf)].filter(Number.isFinite));
    const isDue = last && last.getTime() >= earliest && last.getTime() > started && !spec.suspend && active === 0;
    // Named after its minute, so that each run is one Job however often this is asked.
    const names = [
      ...jobs.map((job) => job.metadata.name),
      ...(isDue ? [`${metadata.name}-${last.getTime() / 60_000}`] : []),
    ];
    const job = (name: string): Child<'Job'> => ({
      apiVersion: 'batch/v1',
      kind: 'Job',
      metadata: { ...spec.jobTemplate.metadata, name },
      spec: spec.jobTemplate.spec,
      stillpoint: { runOnce: true },
    });
    const next = (!spec.suspend && schedule.nextRun(now)) || undefined;
    return {
      children: [...new Set(names)].sort().slice(-spec.history).map(job),
      status: { active, lastRun: started ? new Date(started).toISOString() : undefined, nextRun: next?.toISOString() },
      // A run that fails is no fault of the schedule.
      ready: true,
      requeueAt: next,
    };
  },
});
