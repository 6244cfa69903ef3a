interface Memory<Key, Value> {
  get(key: Key): Value | undefined;
  set(key: Key, value: Value): unknown;
}

/** The value under this key, which is made first if there is none. */
export function remembered<Key, Value>(memory: Memory<Key, Value>, key: Key, make: () => NoInfer<Value>): Value {
  const value = memory.get(key) ?? make();
  memory.set(key, value);
  return value;
}
