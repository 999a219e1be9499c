/** The cloud is about to take a machine away. It may be another cluster's, or long gone. */
export interface Notice {
  /** What follows the last slash of its provider id. */
  readonly machineId: string;
  readonly message: string;
  /** Others of its offering are likely to go too. */
  readonly reclaimsCapacity: boolean;
  /** The machine is only at a higher risk than usual, and is left running. */
  readonly isAdvisory?: boolean;
}

/** A notice that is known ahead, and is not to be acted on before `dueAt`. */
export type ScheduledNotice = Notice & { readonly dueAt: number };
