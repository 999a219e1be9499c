/** What the cluster says of a gang that another project's marker implies. */
export interface GangTerms {
  /** How many members get nodes together or not at all. Any others get them as they fit. */
  readonly minimum: number;
  /** How many members must be there before any is planned. */
  readonly awaited: number;
  /** How many have succeeded. They count towards both numbers. */
  readonly finished: number;
  /** The project's own setting. */
  readonly topologyKey: string | undefined;
  /** The ids of the members that are known only from a template. */
  readonly absent: ReadonlySet<string>;
  /** Why nothing may be launched, in words that follow the gang's name. */
  readonly objection: string | undefined;
}
