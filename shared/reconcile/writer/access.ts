import type { Deadline } from '../context/deadline.ts';
import type { ClusterReader } from '../observe/cluster-reader.ts';
import { ChildWriter } from './child-writer.ts';
import type { ParentWriter } from './parent-writer.ts';

/** What one pass reads and writes through. */
export interface Access {
  reader: ClusterReader;
  /** It has no deadline, so that a timeout can still be recorded. */
  parentWriter: ParentWriter;
  deadline: Deadline;
}

/** @param lookedUp The keys of the objects from which the function decided on these writes. */
export function childWriterFor({ reader, parentWriter, deadline }: Access, lookedUp?: Iterable<string>): ChildWriter {
  const { client, store } = parentWriter.controller;
  const bounded = client.within({ signal: deadline.signal });
  return new ChildWriter({ client: bounded, reader, store, fence: parentWriter, lookedUp });
}
