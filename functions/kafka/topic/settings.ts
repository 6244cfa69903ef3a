/** Kafka reads a setting by its type, and gives it back in its own spelling: `False` as `false`, a ratio of `1` as `1.0`. */
export const isSameSetting = (wanted = '', present?: string): boolean =>
  present !== undefined && canonical(wanted) === canonical(present);

/** Any value may be a list, of which Kafka keeps each item once. */
const canonical = (value: string): string => [...new Set(value.split(',').map(canonicalItem))].join(',');

function canonicalItem(item: string): string {
  const text = item.trim();
  if (/^(true|false)$/i.test(text)) return text.toLowerCase();
  // A long has more digits than a Number holds.
  if (/^[+-]?\d+$/.test(text)) return String(BigInt(text));
  return /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?[fd]?$/i.test(text) ? String(Number.parseFloat(text)) : text;
}
