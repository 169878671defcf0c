export interface Resource extends AsyncDisposable {
  /** Cancels running and waiting work with DISPOSED, waits for it to stop, then frees the memory. Safe to repeat. */
  dispose(): Promise<void>;
}
