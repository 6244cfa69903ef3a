interface Memory<Key, Value> {
  get(key: Key): Value | undefined;
  set(key: Key, value: Value): unknown;
}

/** The value under this key, which is made first if there is none. */
export function remembered<Key, Value>(memory: Memory<Key, Value>, key: Key, make: () => NoInfer<Value>): Value {
  const known = memory.get(key);
  if (known !== undefined) return known;
  const value = make();
  memory.set(key, value);
  return value;
}
