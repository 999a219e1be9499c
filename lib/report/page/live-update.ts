// What `status --web` answers when its page asks for news. Both import these types, so this file imports nothing.

/** The bill in equal steps of time. */
export interface BillSteps {
  /** When each step begins, and when the last ends, in seconds since the epoch. */
  readonly times: readonly number[];
  /** The mean dollars an hour in each step, and then the latest. Null where that is not known. */
  readonly costs: readonly (number | null)[];
}

export interface LiveUpdate {
  /** When the cluster was as this shows it, in milliseconds since the epoch. */
  readonly time: number;
  /** The API server is lost, so nothing newer can be had. */
  readonly stale: boolean;
  readonly title: string;
  /** HTML, by the id of the element that it fills. */
  readonly regions: Readonly<Record<string, string>>;
  readonly bill: BillSteps;
}
