import { useEffect, useMemo, useState } from "preact/hooks";
import { asFailure, request, type Failure } from "../data/api.ts";
import { loadReply, saveReply } from "../data/store/copies.ts";
import { Job } from "../data/job.ts";
import { state } from "../data/state.ts";

export interface Remote<T> {
  data?: T;
  /** When the data arrived. */
  at?: number;
  failure?: Failure;
}

/** Shows the kept copy of a reply at once, and fetches it again whenever `tick` changes. With `keep` false, it has no copy. */
export function useRemote<T>(path: string, expect: keyof T & string, tick: number, keep = true): Remote<T> {
  const [remote, setRemote] = useState<Remote<T>>({});
  const job = useMemo(
    () =>
      new Job(async () => {
        const userId = state.account?.userId ?? 0;
        try {
          const fresh = { data: await request<T>(path, { expect }), at: Date.now() };
          setRemote(fresh);
          if (keep) await saveReply(userId, path, fresh);
        } catch (error) {
          const failure = asFailure(error);
          // What the leader may no longer read is not left on the screen.
          setRemote((old) => (failure.code === "forbidden" ? { data: undefined, at: undefined, failure } : { ...old, failure }));
        }
      }),
    [path, expect, keep],
  );
  useEffect(() => {
    if (keep) loadReply(path).then((kept) => setRemote((old) => ({ ...(kept as Remote<T> | undefined), ...old })), asFailure);
  }, [path, keep]);
  useEffect(() => void job.run(), [job, tick]);
  return remote;
}
