export { checkFunction, startCluster, type TestCluster, type TestClusterOptions } from './cluster.ts';
export type { Explored } from './explore/exploration.ts';
export { type ExploreOptions, exploreFunction } from './explore/explore.ts';
export { ExplorationError } from './explore/report.ts';
export { type Rendered, render } from './render-offline.ts';
export { readObjects, type TestObject } from './test-objects.ts';
