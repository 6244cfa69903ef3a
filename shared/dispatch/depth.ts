import { isDeeperThan, MAX_DEPTH } from '../kube/json.ts';

/** The API server stores objects so deep that a digest of one, or its text, overflows the stack. */
export const isTooDeep = (object: object): boolean => isDeeperThan(object, 2 * MAX_DEPTH);
