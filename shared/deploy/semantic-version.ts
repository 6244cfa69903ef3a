const SEMANTIC_VERSION = /^v?((0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)(-[\dA-Za-z-]+(\.[\dA-Za-z-]+)*)?)$/;

/** Of a chart or a bundle whose tag is no version. */
export const FIRST_VERSION = '0.1.0';

/** The version that an image's tag stands for, such as 1.2.0 for v1.2.0. */
export const versionIn = (tag: string): string | undefined => SEMANTIC_VERSION.exec(tag)?.[1];

/** By their three numbers alone, so neither of 1.2.0-rc.1 and 1.2.0 is above the other. */
export function isAbove(version: string, other: string): boolean {
  const numbersOf = (text: string): string => text.replace(/-.*/, '');
  return numbersOf(version).localeCompare(numbersOf(other), 'en', { numeric: true }) > 0;
}
