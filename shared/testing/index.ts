export { checkFunction, startCluster, type TestCluster, type TestClusterOptions } from './cluster.ts';
export { type Rendered, render } from './render-offline.ts';
export { readObjects, type TestObject } from './test-objects.ts';
