// Requests that the client library lacks, or whose answers it does not read in full. The layouts are those of Kafka's protocol guide.
import { apiVersionsV4, createAPI, type Reader, ResponseError, Writer } from '@platformatic/kafka';

export interface Broker {
  id: number;
  rack: string | null;
  /** It is registered, and not running. */
  isFenced: boolean;
}

const BROKER_ENDPOINTS = 1;

/** DescribeCluster in version 2, the first that lists fenced brokers. */
export const describeCluster = createAPI<[], { clusterId: string; brokers: Broker[] }>(
  60,
  2,
  () => Writer.create().appendBoolean(false).appendInt8(BROKER_ENDPOINTS).appendBoolean(true).appendTaggedFields(),
  (_correlation, key, version, reader) => {
    const [_throttle, code, message] = [reader.readInt32(), reader.readInt16(), reader.readNullableString()];
    if (code !== 0) throw new ResponseError(key, version, { '/': [code, message] }, undefined);
    const [_endpoints, clusterId, _controller] = [reader.readInt8(), reader.readString(), reader.readInt32()];
    const brokers = reader.readArray((entry) => {
      const [id, _host, _port] = [entry.readInt32(), entry.readString(), entry.readInt32()];
      return { id, rack: entry.readNullableString(), isFenced: entry.readBoolean() };
    });
    return { clusterId, brokers };
  },
);

const PREFERRED = 0;

/** ElectLeaders. The answers for single partitions say only that one has its leader already, or cannot have it yet. */
export const electLeaders = createAPI<[topics: { name: string; indexes: number[] }[], timeoutMs: number], void>(
  43,
  2,
  (topics: { name: string; indexes: number[] }[], timeoutMs: number) =>
    Writer.create()
      .appendInt8(PREFERRED)
      .appendArray(topics, (entry, { name, indexes }) => {
        entry.appendString(name).appendArray(indexes, (item, index) => item.appendInt32(index), true, false);
      })
      .appendInt32(timeoutMs)
      .appendTaggedFields(),
  (_correlation, key, version, reader) => {
    const [_throttle, code] = [reader.readInt32(), reader.readInt16()];
    if (code !== 0) throw new ResponseError(key, version, { '/': [code, null] }, undefined);
  },
  true,
  false,
);

/** Of each feature: the highest level that the broker can run, and the level that the cluster is at. */
type Features = Record<'supported' | 'finalized', Map<string, number>>;

const TAGS = { supported: 0, finalized: 2 };

/** ApiVersions, for the features in its tagged fields. */
export const describeFeatures = createAPI<[], Features>(
  18,
  4,
  () => apiVersionsV4.createRequest('stillpoint', '1'),
  (correlation, key, version, reader) => {
    apiVersionsV4.parseResponse(correlation, key, version, reader);
    const features: Features = { supported: new Map(), finalized: new Map() };
    for (let left = reader.readUnsignedVarInt(); left > 0; left--) {
      const [tag, size] = [reader.readUnsignedVarInt(), reader.readUnsignedVarInt()];
      if (tag === TAGS.supported) features.supported = reader.readMap(highestLevel);
      else if (tag === TAGS.finalized) features.finalized = reader.readMap(highestLevel);
      else reader.skip(size);
    }
    return features;
  },
  true,
  false,
);

const highestLevel = (entry: Reader): [string, number] => [
  entry.readString(),
  Math.max(entry.readInt16(), entry.readInt16()),
];
