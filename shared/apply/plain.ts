import { PermanentError } from '../definition/permanent-error.ts';
import { formatPath, type JsonPath, MAX_DEPTH } from '../kube/json.ts';
import { looksRounded, TOO_LARGE } from './integers.ts';

/** A JSON copy of what an author returned. What JSON would silently change, such as NaN or a Map, is refused. */
export function toPlain(value: unknown, subject: string): unknown {
  const path: (string | number)[] = [];
  const refuse = (problem: string, at: JsonPath = path): never => {
    throw new PermanentError(`${subject}: ${formatPath(at) || 'the value'} ${problem}.`, { reason: 'InvalidResult' });
  };
  const member = (step: string | number, inner: unknown): unknown => {
    path.push(step);
    const copied = copy(inner);
    path.pop();
    return copied;
  };
  const copy = (node: unknown): unknown => {
    if (node === null || node === undefined || typeof node === 'string' || typeof node === 'boolean') return node;
    if (typeof node === 'number' && looksRounded(node)) refuse(TOO_LARGE);
    if (typeof node === 'number') return Number.isFinite(node) ? node : refuse(`is ${node}, which JSON cannot hold`);
    if (typeof node !== 'object') return refuse(`is a ${typeof node}, which JSON cannot hold`);
    if (path.length >= MAX_DEPTH) refuse(`is nested more than ${MAX_DEPTH} levels deep`, path.slice(0, 4));
    if (node instanceof Date) return node.toJSON();
    if (Array.isArray(node)) return node.map((item, index) => member(index, item)).filter((item) => item !== undefined);
    const type = Object.prototype.toString.call(node).slice(8, -1);
    if (type !== 'Object') refuse(type === 'Promise' ? 'is a Promise; await it' : `is a ${type}; give plain JSON`);
    const defined = Object.entries(node).filter(([, inner]) => inner !== undefined);
    return Object.fromEntries(defined.map(([key, inner]) => [key, member(key, inner)]));
  };
  return copy(value);
}
