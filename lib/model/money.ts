/** Prices are dollars an hour. Rounding to a billionth hides binary fractions and no real price. */
export function roundPrice(price: number): number {
  return Math.round(price * 1e9) / 1e9;
}

export function formatPrice(price: number): string {
  return `$${price.toFixed(4).replace(/0{1,2}$/, '')}/h`;
}

/** An amount in all, to the cent, or to two more places where cents would hide it. */
export function formatDollars(amount: number): string {
  const places = amount !== 0 && Math.abs(amount) < 0.1 ? 4 : 2;
  return `$${amount.toLocaleString('en-US', { minimumFractionDigits: 2, maximumFractionDigits: places })}`;
}

/** Splits a whole number in proportion to `weights`, by largest remainder, so that the parts add up to it. */
export function apportion(whole: number, weights: readonly number[]): number[] {
  const total = weights.reduce((sum, weight) => sum + weight, 0);
  const exact = weights.map((weight) => (total > 0 ? whole * (weight / total) : 0));
  const parts = exact.map(Math.floor);
  const left = whole - parts.reduce((sum, part) => sum + part, 0);
  const byRemainder = exact
    .map((value, index) => ({ index, rest: value % 1 }))
    .sort((a, b) => b.rest - a.rest);
  const roundedUp = new Set(byRemainder.slice(0, left).map(({ index }) => index));
  return parts.map((part, index) => part + Number(roundedUp.has(index)));
}
