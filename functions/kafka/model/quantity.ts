export const QUANTITY = /^(\d+\.?\d*|\.\d+)([KMGTPE]i|[mkMGTPE]|[eE]\d+)?$/;

/** The value of a Kubernetes quantity, such as `1.5Gi`. */
export function amountOf(quantity: string | number): number {
  const [, digits, unit = ''] = QUANTITY.exec(String(quantity)) ?? [];
  if (!unit || /\d/.test(unit)) return Number(quantity);
  const power = unit === 'm' ? -1 : 'KMGTPE'.indexOf(unit.charAt(0).toUpperCase()) + 1;
  return Number(digits) * (unit.endsWith('i') ? 1024 : 1000) ** power;
}
