import { styleText } from 'node:util';

export type Colour = 'green' | 'red' | 'yellow' | 'dim' | 'bold';

/** Node leaves the colour out unless standard output is a terminal, and honours NO_COLOR and FORCE_COLOR. */
export const paint = (colour: Colour, text: string): string => styleText(colour, text, { stream: process.stdout });

/** For text from the cluster, whose author could otherwise move the reader's cursor. */
export const oneLine = (text: unknown): string => String(text).replace(/\p{Cc}+/gu, ' ');

export const indented = (lines: string[], spaces = 2): string[] => lines.map((line) => ' '.repeat(spaces) + line);

export const toJson = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;

const FEW = 8;

/** The first of many names, and the number of the rest. */
export const few = (names: readonly string[]): string =>
  names.slice(0, FEW).join(', ') + (names.length > FEW ? ` and ${names.length - FEW} more` : '');
