// From the figures of each round to a table of medians.

export const COLUMNS = {
  knative: 'Knative host',
  kubernetes: '`--target kubernetes`',
  'controller-runtime': 'controller-runtime',
};
export type Who = keyof typeof COLUMNS;
export type Figures = Partial<Record<Who, number>>;

/** One round's. */
export interface Line {
  measure: string;
  digits: number;
  figures: Figures;
  /** The most that each median should be. */
  targets?: Figures;
}

export const number = (value: number, digits = 0) =>
  value.toLocaleString('en-US', { minimumFractionDigits: digits, maximumFractionDigits: digits });

export const percentile = (values: number[], share: number) =>
  values.toSorted((a, b) => a - b)[Math.ceil(values.length * share) - 1];

export const median = (values: number[]) =>
  (percentile(values, 0.5) + values.toSorted((a, b) => b - a)[Math.ceil(values.length / 2) - 1]) / 2;

/** The median, and the lowest and the highest where they differ. */
export function spread(values: number[], digits: number) {
  if (values.length === 0) return '';
  const [low, middle, high] = [Math.min(...values), median(values), Math.max(...values)].map((value) =>
    number(value, digits),
  );
  return low === high ? middle : `${middle} (${low}–${high})`;
}

export function table(head: string[], body: string[][]) {
  const widths = head.map((title, column) => Math.max(title.length, ...body.map((row) => row[column].length)));
  const line = (cells: string[]) => `| ${cells.map((cell, column) => cell.padEnd(widths[column])).join(' | ')} |`;
  return [head, widths.map((width) => '-'.repeat(width)), ...body].map(line).join('\n');
}

/** @param rounds Each has the same lines, in the same order. */
export function report(rounds: Line[][], columns: Who[]) {
  const valuesOf = (index: number, who: Who) => rounds.flatMap((lines) => lines[index].figures[who] ?? []);
  const body = rounds[0]
    .map(({ measure, digits }, index) => [measure, ...columns.map((who) => spread(valuesOf(index, who), digits))])
    .filter((cells) => cells.slice(1).some(Boolean));
  const misses = rounds[0].flatMap(({ measure, digits, targets = {} }, index) =>
    columns.flatMap((who) => {
      const [value, target = Infinity] = [number(median(valuesOf(index, who)), digits), targets[who]];
      const name = measure.replace('The same', rounds[0][index - 1]?.measure);
      return Number(value.replaceAll(',', '')) > target ? `- ${name}, ${COLUMNS[who]}: ${value} > ${target}` : [];
    }),
  );
  const figures = table(['Measure', ...columns.map((who) => COLUMNS[who])], body);
  return misses.length > 0 ? `${figures}\n\nOver the target:\n\n${misses.join('\n')}` : figures;
}
