/** A seeded stream of numbers from 0 up to 1: a Weyl sequence through an integer mixer. */
export function seeded(seed) {
  let state = Math.imul(seed, 0x2545f491);
  const random = () => {
    let value = (state = (state + 0x9e3779b9) | 0);
    for (let round = 0; round < 2; round++) value = Math.imul(value ^ (value >>> 16), 0x45d9f3b);
    return ((value ^ (value >>> 16)) >>> 0) / 2 ** 32;
  };
  random.below = (limit) => Math.floor(random() * limit);
  random.pick = (items) => items[random.below(items.length)];
  return random;
}
