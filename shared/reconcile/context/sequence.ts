let count = 0;

/** Orders this process's reads, which a clock cannot: two may fall in one of its ticks. */
export const nextInSequence = (): number => ++count;
