/** What a process was deployed as. */
export interface Release {
  id: string;
  /** The ServiceAccount that says which release is installed. */
  account: string;
}
